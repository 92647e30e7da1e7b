"""Finds the messages that matter in a block of log text.

Most lines of a verbose log are of no interest, and Python is too slow to look at each. So one
regular expression searches the whole block for a header with a known message after it. That also
makes whatever precedes the header irrelevant.
"""

import functools
import heapq
import re
from collections.abc import Iterator

from exporter.analysis.logs.clock import LogClock
from exporter.analysis.logs.headers import DEFAULT, HEADER_REACH, ISO, ISO_SIGN, Format
from exporter.analysis.logs.messages import ABOUT_THE_PROCESS, REQUEST, WORDINGS, Kind, Message

_MAX_REMEMBERED = 4096
_OF_EACH_EXECUTION = (Kind.EXECUTING, Kind.RUNNING, Kind.RESPONSE, Kind.RELEASED)
_GROUP_OPENING = re.compile(r"(?<!\\)\((?!\?)")
_WORDING_GROUP = 4
_VERSION = re.compile(r"\| server_version +\| (\d[\w.-]{0,31})", re.ASCII)
# What `kubectl logs --prefix` and Compose put first, to tell one container from another.
_ORIGIN = re.compile(r"\[pod/([^\]\s]{1,320})\] |([\w.-]{1,128}) +\| ", re.ASCII)
_POD_SIGN = re.compile(r"\[pod/")

Process = tuple[str, str]  # container (mostly "") and process id
# One process's messages in a row. One that is ABOUT_THE_PROCESS makes a passage by itself.
Passage = tuple[Process, list[Message]]


@functools.cache
def _pattern(header: Format) -> re.Pattern[str]:
    """Every group slows every match, so those of the wordings are left to `_read`."""
    wordings = _GROUP_OPENING.sub("(?:", "|".join(wording for _, wording in WORDINGS))
    message = rf'[^\]]{{1,{HEADER_REACH}}}+\] [\\"]*+(?:{REQUEST}|({wordings}))'
    # Most lines fail at the message, so it is tried before the rest of the header.
    return re.compile(rf"{header.opening}(?={message}){header.rest}\]", re.ASCII)


@functools.cache
def _wordings() -> tuple[re.Pattern[str], dict[int | None, tuple[Kind, slice]]]:
    """One pattern, in which an empty group at the end of each wording tells which it was."""
    kinds: dict[int | None, tuple[Kind, slice]] = {}
    groups = 0
    for kind, wording in WORDINGS:
        fields = slice(groups, groups + len(_GROUP_OPENING.findall(wording)))
        groups = fields.stop + 1
        kinds[groups] = kind, fields
    return re.compile("|".join(f"{wording}()" for _, wording in WORDINGS), re.ASCII), kinds


class Scanner:
    def __init__(self, now: float) -> None:
        self._clock = LogClock(now)
        self._remembered: dict[str, tuple[Kind, tuple[str, ...]]] = {}  # by a message's text
        self.whole_seconds = False  # some header was of the ISO 8601 format

    def passages(self, text: str) -> Iterator[Passage]:
        """`text` holds whole lines. A VERSION is a row of a table, with no time or process id."""
        position = 0
        has_bars = "|" in text  # far quicker than a search for more than one character
        has_origins = has_bars or bool(_POD_SIGN.search(text))
        for row in _VERSION.finditer(text) if has_bars else ():
            yield from self._passages(text, position, row.start(), has_origins)
            yield (_origin(text, row.start()), ""), [(Kind.VERSION, 0.0, row.groups())]
            position = row.end()
        yield from self._passages(text, position, len(text), has_origins)

    def _passages(self, text: str, start: int, end: int, has_origins: bool) -> list[Passage]:
        passages: list[Passage] = []
        messages: list[Message] = []
        origin = last_origin = last_id = last_stamp = ""
        second = None
        request, remembered = Kind.REQUEST, self._remembered  # the loop below is the hot one
        fields: tuple[str, ...]
        for match in _search(text, start, end):
            stamp, model, rows, wording, fraction, process_id = match.groups()
            if stamp != last_stamp:
                last_stamp, second = stamp, self._clock.seconds(stamp)
            if second is None:
                continue
            if not fraction:
                self.whole_seconds = True
            if has_origins:
                origin = _origin(text, match.start())
            if model:
                kind, fields = request, (model, rows)
            else:
                kind, fields = remembered.get(wording) or self._read(match)
            alone = kind in ABOUT_THE_PROCESS
            if alone or process_id != last_id or origin != last_origin:
                messages = []
                passages.append(((origin, process_id), messages))
                last_origin, last_id = origin, "" if alone else process_id
            messages.append((kind, second + float("." + (fraction or "0")), fields))
        return passages

    def _read(self, found: re.Match[str]) -> tuple[Kind, tuple[str, ...]]:
        pattern, kinds = _wordings()
        match = pattern.match(found.string, found.start(_WORDING_GROUP), found.endpos)
        assert match  # the search has matched the same wordings here
        kind, fields = kinds[match.lastindex]
        meaning = kind, match.groups("")[fields]
        # These repeat all day, and their text holds all their fields.
        if kind in _OF_EACH_EXECUTION:
            if len(self._remembered) >= _MAX_REMEMBERED:
                self._remembered.clear()
            self._remembered[match[0]] = meaning
        return meaning


def _search(text: str, start: int, end: int) -> Iterator[re.Match[str]]:
    found = _pattern(DEFAULT).finditer(text, start, end)
    if not ISO_SIGN.search(text, start, end):
        return found
    with_iso = _pattern(ISO).finditer(text, start, end)
    return iter(heapq.merge(found, with_iso, key=re.Match.start))


def _origin(text: str, position: int) -> str:
    line = text.rfind("\n", 0, position) + 1
    match = _ORIGIN.match(text, line, position)
    return match[1] or match[2] if match else ""
