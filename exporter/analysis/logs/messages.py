"""The messages that matter, in each backend's and release's words."""

import json
from enum import IntEnum, auto

from exporter.analysis.logs.headers import HEADER_REACH, headers
from exporter.readings.identity import MAX_LABEL_LENGTH

MAX_REASON_LENGTH = 500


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


# These tell which run a process is on. The others are about what happened in the run.
ABOUT_THE_PROCESS = frozenset((Kind.BOOT, Kind.PRELUDE, Kind.VERSION))

Message = tuple[Kind, float, tuple[str, ...]]  # with its time and fields; a plain tuple, for speed


_NAME = rf"([^\n]{{1,{MAX_LABEL_LENGTH}}}?)"
_NUMBER = r"(\d{1,18})"
_QUOTE = r'\\{0,7}+"{1,4}+'  # escaped once by Triton, and maybe again by whatever carried the line
_REASON = rf"([^\n]{{0,{MAX_REASON_LENGTH + HEADER_REACH}}})"


def _name_before(character: str) -> str:
    """Matches as _NAME does where this character follows, but far faster if the name has none."""
    return rf"([^{character}\n]{{1,{MAX_LABEL_LENGTH}}}+|[^\n]{{1,{MAX_LABEL_LENGTH}}}?)"


_TO_COMMA, _TO_SPACE = _name_before(","), _name_before(" ")

# Kind.REQUEST, with the model and the rows. It stands apart, since its text never repeats.
# In each gap too, the first choice is only a quicker way to where the second would get.
REQUEST = (
    r"(?:\[request id: [^\]\n]{0,256}+\] |)prepared: "
    r"(?>(?:[^,\n]{0,400}+|[^\n]{0,400}?), model: )"
    rf"(?>{_TO_COMMA}, requested version: )"
    rf"(?>(?:[^b\n]{{2,402}}+(?<=, )|[^\n]{{0,400}}?, )batch size: ){_NUMBER}"
)

# The commonest come first. Each begins with a literal, which lets the search skip it cheaply.
# Where one has two open-ended fields, an atomic group keeps their costs from multiplying.
WORDINGS = (
    (Kind.RESPONSE, r"add response output: "),
    (Kind.WARMUP, rf"model '(?>{_NAME}' instance ){_NAME} is running warmup sample"),
    (
        Kind.EXECUTING,
        rf"model {_QUOTE}(?>{_NAME}{_QUOTE}, instance ){_QUOTE}{_NAME}{_QUOTE}, "
        rf"executing {_NUMBER} r",
    ),
    (Kind.EXECUTING, rf"model (?>{_TO_COMMA}, instance ){_TO_COMMA}, executing {_NUMBER} r"),
    (
        Kind.RELEASED,
        rf"TRITONBACKEND_ModelInstanceExecute: model instance name {_TO_SPACE} released",
    ),
    (Kind.RELEASED, rf"TRITONBACKEND_ModelExecute: model {_TO_SPACE} released"),
    (
        Kind.RUNNING,
        rf"TRITONBACKEND_ModelExecute: Running model {_QUOTE}{_NAME}{_QUOTE} with {_NUMBER} r",
    ),
    (Kind.RUNNING, rf"TRITONBACKEND_ModelExecute: Running {_TO_SPACE} with {_NUMBER} r"),
    (Kind.RUNNING, rf"Running {_TO_SPACE} with {_NUMBER} r"),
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
