"""Finds the messages that matter in a block of log text.

Most lines of a verbose log are of no interest, and Python is too slow to look at each. So one
regular expression searches the whole block for known messages, and only then is the header read,
backwards from the message. That also makes whatever precedes the header irrelevant.
"""

import json
import re
from collections.abc import Iterator
from enum import IntEnum, auto

from exporter.analysis.logs.clock import LogClock
from exporter.readings.identity import MAX_LABEL_LENGTH

MAX_REASON_LENGTH = 500
_HEADER_REACH = 128


class Kind(IntEnum):  # which hashes faster than a plain Enum
    EXECUTING = auto()
    RUNNING = auto()  # repeats EXECUTING, except in the TensorRT backend up to 21.08
    RELEASED = auto()
    RESPONSE = auto()
    REQUEST = auto()
    WARMUP = auto()
    PRELUDE = auto()  # a process's first lines in old releases, and later lines in new ones
    BOOT = auto()  # written once, before any model loads
    LOADING = auto()
    MODEL_SETUP = auto()
    INSTANCE_SETUP = auto()
    LOADED = auto()
    FAILED = auto()
    UNREADABLE = auto()
    UNLOADED = auto()
    READY = auto()
    STOPPING = auto()
    VERSION = auto()


_NAME = rf"([^\n]{{1,{MAX_LABEL_LENGTH}}}?)"
_NUMBER = r"(\d{1,18})"
_QUOTE = r'\\{0,7}+"{1,4}+'  # escaped once by Triton, and maybe again by whatever carried the line
_REASON = rf"([^\n]{{0,{MAX_REASON_LENGTH + _HEADER_REACH}}})"

_PREPARED = (
    rf"prepared: (?>[^\n]{{0,400}}?, model: )(?>{_NAME}, requested version: )"
    rf"(?>[^\n]{{0,400}}?, batch size: ){_NUMBER}"
)

# The commonest come first. Each begins with a literal, which lets the search skip it cheaply.
# Where one has two open-ended fields, an atomic group keeps their costs from multiplying.
_MESSAGES = (
    (Kind.RESPONSE, r"add response output: "),
    (Kind.REQUEST, rf"\[request id: [^\]\n]{{0,256}}+\] {_PREPARED}"),
    (Kind.REQUEST, _PREPARED),
    (Kind.WARMUP, rf"model '(?>{_NAME}' instance ){_NAME} is running warmup sample"),
    (
        Kind.EXECUTING,
        rf"model {_QUOTE}(?>{_NAME}{_QUOTE}, instance ){_QUOTE}{_NAME}{_QUOTE}, "
        rf"executing {_NUMBER} r",
    ),
    (Kind.EXECUTING, rf"model (?>{_NAME}, instance ){_NAME}, executing {_NUMBER} r"),
    (Kind.RELEASED, rf"TRITONBACKEND_ModelInstanceExecute: model instance name {_NAME} released"),
    (Kind.RELEASED, rf"TRITONBACKEND_ModelExecute: model {_NAME} released"),
    (
        Kind.RUNNING,
        rf"TRITONBACKEND_ModelExecute: Running model {_QUOTE}{_NAME}{_QUOTE} with {_NUMBER} r",
    ),
    (Kind.RUNNING, rf"TRITONBACKEND_ModelExecute: Running {_NAME} with {_NUMBER} r"),
    (Kind.RUNNING, rf"Running {_NAME} with {_NUMBER} r"),
    (Kind.LOADING, rf"loading: {_NAME}:{_NUMBER}(?![\d:])"),
    (Kind.LOADING, rf"re-loading: {_NAME}:{_NUMBER}(?![\d:])"),
    (Kind.MODEL_SETUP, rf"TRITONBACKEND_ModelInitialize: {_NAME} \(version {_NUMBER}\)"),
    (
        Kind.INSTANCE_SETUP,
        rf"TRITONBACKEND_ModelInstanceInitialize: (?!instance initialization successful){_NAME}"
        r'(?= \(|\\{0,7}"|\n|[IWE]\d{4} \d\d:)',
    ),
    (Kind.LOADED, rf"successfully loaded '{_NAME}'(?: version {_NUMBER})?"),
    (Kind.UNLOADED, rf"successfully unloaded '{_NAME}' version {_NUMBER}"),
    (Kind.FAILED, rf"failed to load '{_NAME}'(?: version {_NUMBER}: (?={_REASON}))?"),
    (Kind.UNREADABLE, rf"Poll failed for model directory '{_NAME}': (?={_REASON})"),
    (Kind.UNREADABLE, rf"failed to load model '{_NAME}': (?={_REASON})"),
    (Kind.READY, r"Started [\w ]{1,40}Service at "),
    (Kind.STOPPING, r"Waiting for in-flight (?:requests|inferences) to complete"),
    (Kind.PRELUDE, r"TRITONBACKEND_Initialize: "),
    (Kind.PRELUDE, r"Collecting metrics for GPU"),
    (Kind.BOOT, r"Create (CacheManager) with"),
    (Kind.BOOT, r"Pinned memory (pool) (?:is created|disabled)"),
    (Kind.BOOT, r"Unable to allocate pinned system memory, pinned memory (pool)"),
    (Kind.BOOT, r"CUDA (memory) pool (?:is created|disabled)"),
)


def _compile() -> tuple[re.Pattern[str], dict[int | None, tuple[Kind, slice | None]]]:
    """One pattern, in which an empty group at the end of each message tells which it was."""
    kinds: dict[int | None, tuple[Kind, slice | None]] = {}
    groups = 0
    for kind, pattern in _MESSAGES:
        fields = slice(groups, groups + re.compile(pattern).groups)
        groups = fields.stop + 1
        kinds[groups] = kind, fields if fields.stop > fields.start else None
    choices = "|".join(f"{pattern}()" for _, pattern in _MESSAGES)
    return re.compile(rf'\] [\\"]*+(?:{choices})', re.ASCII), kinds


_MESSAGE, _KINDS = _compile()
_PLACE = r" {1,8}+(\d{1,10}+) {1,8}+[^\s:]{1,80}+:\d{1,9}+"
_DEFAULT_TIME = r"[IWE](\d{4} \d\d:\d\d:\d\d)(\.\d{1,9})"
_ISO_TIME = r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d{1,9})?Z [IWE]"
_DEFAULT_HEADER = re.compile(rf"{_DEFAULT_TIME}{_PLACE}\Z", re.ASCII)
_ISO_HEADER = re.compile(rf"{_ISO_TIME}{_PLACE}\Z", re.ASCII)
# Go programs write the same header, and the file's ending tells them apart.
_HEADER_END = re.compile(r"\.(?:cc|cpp|h|hpp|py):\d{1,9}(?=\])", re.ASCII)
_VERSION = re.compile(r"\| server_version +\| (\d[\w.-]{0,31})", re.ASCII)
# What `kubectl logs --prefix` and Compose put first, to tell one container from another.
_ORIGIN = re.compile(r"\[pod/([^\]\s]{1,320})\] |([\w.-]{1,128}) +\| ", re.ASCII)

# Kind, time, container (mostly ""), process id, and the message's fields. A plain tuple, for speed.
Entry = tuple[Kind, float, str, str, tuple[str, ...]]


class Scanner:
    def __init__(self, now: float) -> None:
        self._clock = LogClock(now)
        self.whole_seconds = False  # some header was of the ISO 8601 format

    def entries(self, text: str) -> Iterator[Entry]:
        """`text` holds whole lines. A VERSION is a row of a table, with no time or process id."""
        position = 0
        for row in _VERSION.finditer(text):
            yield from self._messages(text, position, row.start())
            yield Kind.VERSION, 0.0, _origin(text, row.start()), "", row.groups()
            position = row.end()
        yield from self._messages(text, position, len(text))

    def _messages(self, text: str, start: int, end: int) -> Iterator[Entry]:
        seconds = self._clock.seconds
        for message in _MESSAGE.finditer(text, start, end):
            bracket = message.start()
            # Mostly the header opens the line, and need not be searched for.
            line = text.rfind("\n", 0, bracket) + 1
            origin = ""
            if not (header := _DEFAULT_HEADER.match(text, line, bracket)):
                if not (header := _header(text, bracket, line)):
                    continue
                origin = _origin(text, header.start())
            stamp, fraction, process = header.groups()
            if (at := seconds(stamp)) is None:
                continue
            if fraction:
                at += float(fraction)
            else:
                self.whole_seconds = True
            kind, fields = _KINDS[message.lastindex]
            yield kind, at, origin, process, message.groups("")[fields] if fields else ()


def _header(text: str, bracket: int, line: int = 0) -> re.Match[str] | None:
    reach = max(bracket - _HEADER_REACH, line)
    return _DEFAULT_HEADER.search(text, reach, bracket) or _ISO_HEADER.search(text, reach, bracket)


def headers(text: str) -> Iterator[re.Match[str]]:
    """Of every Triton line, whatever it says. Their groups sort by time."""
    return filter(None, (_header(text, end.end()) for end in _HEADER_END.finditer(text)))


def _origin(text: str, position: int) -> str:
    line = text.rfind("\n", 0, position) + 1
    match = _ORIGIN.match(text, line, position)
    return match[1] or match[2] if match else ""


def unescape(text: str) -> str:
    """Undoes the JSON escapes that Triton has put in messages since 24.05."""
    if "\\" not in text:
        return text
    try:
        return str(json.loads(f'"{text}"')).encode(errors="replace").decode()
    except ValueError:
        return text


def failure_reason(rest_of_line: str) -> str:
    """The first line of an error, the same whether or not Triton quoted it."""
    if following := next(headers(rest_of_line), None):
        rest_of_line = rest_of_line[: following.start()]
    reason = rest_of_line.partition("\\n")[0].strip()
    if reason.endswith('"') and (reason.count('"') - reason.count('\\"')) % 2:
        reason = reason[:-1]
    return unescape(reason).strip()[:MAX_REASON_LENGTH]
