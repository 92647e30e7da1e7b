"""Takes off what log collectors put round Triton's lines, where a search cannot see through it."""

import json
import re
from typing import Any

MAX_LINE_LENGTH = 1 << 20  # characters, also of one JSON entry

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]")
_JSON_LINE = re.compile(r'\n(\{ ?"[^\n]*)')
_JSON_DOCUMENT = re.compile(r'\s*(?:\{\s*"entries":\s*)?(?=\[\s*\{)|\s*(?=\{\r?\n\s+")')
_BETWEEN_ENTRIES = re.compile(r"[\s,\[\]]*")
_ENTRY_BOUNDARY = re.compile(r'\}\s{0,8},?\s{0,8}(?=\{\s{0,8}")')
_DOCKER_OPENING = '{"log":"'
_DOCKER_SEAM = re.compile(
    r'\\n"(?<!\\\\n"),"stream":"std(?:err|out)","time":"[-+.0-9:TZ]++"\}\n\{"log":"'
)
_TIMESTAMP = re.compile(r"\d{4}-(\d\d)-(\d\d)T(\d\d:\d\d:\d\d)(\.\d+)?Z")
# Docker, Cloud Logging, CloudWatch and Fluent Bit, journald, Loki.
_TEXT_KEYS = ("log", "textPayload", "message", "MESSAGE", "line")
_SNIFF_LENGTH = 64
_MAX_DAMAGED_ENTRIES = 100  # in one block: each error costs a pass over it
_decode = json.JSONDecoder(strict=False).raw_decode


class Unwrapper:
    """Text in, cut anywhere; whole plain lines out."""

    def __init__(self) -> None:
        self.dropped_lines = 0  # cut short at the limit, or JSON that could not be read
        self._pending = ""
        self._is_document: bool | None = None  # JSON that is not one entry a line
        self._skipping = False

    def feed(self, text: str, *, final: bool = False) -> str:
        text, self._pending = self._pending + text, ""
        if self._is_document is None:
            if len(text) < _SNIFF_LENGTH and not final:
                self._pending = text
                return ""
            opening = _JSON_DOCUMENT.match(text)
            self._is_document = bool(opening)
            text = text[opening.end() :] if opening else text
        lines = self._entries(text, final) if self._is_document else self._lines(text, final)
        return _COLOUR.sub("", lines) if "\x1b" in lines else lines

    def _lines(self, text: str, final: bool) -> str:
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if self._skipping:
            _, newline, text = text.partition("\n")
            self._skipping = not newline
        end = text.rfind("\n") + 1
        lines, self._pending = text[:end], text[end:]
        if len(self._pending) > MAX_LINE_LENGTH:
            self.dropped_lines += 1
            self._skipping = True
        if self._pending and (final or self._skipping):
            lines, self._pending = f"{text}\n", ""
        if "{" not in lines:
            return lines
        return _docker_lines(lines) or _json_lines(lines) or _mixed_lines(lines)

    def _entries(self, text: str, final: bool) -> str:
        lines = []
        position = damaged = 0
        while damaged < _MAX_DAMAGED_ENTRIES:
            gap = _BETWEEN_ENTRIES.match(text, position)
            position = gap.end() if gap else position
            try:
                entry, position = _decode(text, position)
            except (ValueError, RecursionError) as error:
                # With no other entry after the fault, this one may only be incomplete.
                following = _ENTRY_BOUNDARY.search(text, getattr(error, "pos", position))
                if not following:
                    break
                position, damaged = following.end(), damaged + 1
            else:
                lines.append(_text_of(entry))
        self._pending = text[position:]
        if len(self._pending) > MAX_LINE_LENGTH or (final and "{" in self._pending):
            self._pending, damaged = "", damaged + 1
        self.dropped_lines += damaged
        return "".join(f"{line}\n" for line in lines if line)


def _docker_lines(lines: str) -> str | None:
    """Where all the lines are Docker's, their texts are joined and decoded as one JSON string."""
    if not lines.startswith(_DOCKER_OPENING):
        return None
    joined = _DOCKER_SEAM.sub(r"\\n", lines + _DOCKER_OPENING)
    try:
        # A line of another shape leaves a quote or a line break in the string, and so fails.
        text: str = json.loads(f'"{joined[len(_DOCKER_OPENING) :]}"')
    except ValueError:
        return None
    if "\r" in text:  # the container had a terminal
        text = "\n".join([line.rstrip("\r") for line in text.split("\n")])
    return _writable(text)


def _json_lines(lines: str) -> str | None:
    """Where each line is one JSON entry, they are decoded as one array, in half the time."""
    if not lines.startswith('{"'):
        return None
    each = lines[:-1].split("\n")
    try:
        entries = json.loads("[" + ",\n".join(each) + "]")
        texts = [_text_of(entry) or line for entry, line in zip(entries, each, strict=True)]
    except (ValueError, RecursionError):
        return None
    return "\n".join(texts) + "\n"


def _mixed_lines(lines: str) -> str:
    return _JSON_LINE.sub(_unwrap_line, f"\n{lines}")[1:]


def _unwrap_line(line: re.Match[str]) -> str:
    try:
        return "\n" + (_text_of(_decode(line[1])[0]) or line[1])
    except (ValueError, RecursionError):
        return line[0]


def _member(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _text_of(entry: Any) -> str:
    if not isinstance(entry, dict):
        return ""
    payload = entry.get("jsonPayload")
    holder = payload if isinstance(payload, dict) else entry
    for key in _TEXT_KEYS:
        if isinstance(text := holder.get(key), str):
            break
    else:
        return ""
    text = text.rstrip("\r\n")
    if "sourceLocation" in entry:
        text = _restored_header(entry) + text
    if "resource" in entry and (pod := _member(entry, "resource", "labels", "pod_name")):
        text = "\n".join(f"[pod/{pod}] {line}" for line in text.split("\n"))
    return _writable(text)


def _writable(text: str) -> str:
    """JSON can spell half a surrogate pair, which nothing downstream could write out."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _restored_header(entry: dict[str, Any]) -> str:
    """GKE's collector takes a header of this form apart, into fields of the entry."""
    stamp = _TIMESTAMP.fullmatch(str(entry.get("timestamp")))
    if not stamp:
        return ""
    month, day, clock, fraction = stamp.groups(".0")
    process = _member(entry, "jsonPayload", "pid") or 0
    file = _member(entry, "sourceLocation", "file")
    return f"I{month}{day} {clock}{fraction[:7]} {process} {file}:0] "
