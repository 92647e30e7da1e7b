"""Follows executions through the rings of one Triton process after another."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from exporter.readings.identity import InstanceKey, ModelKey
from exporter.sources.base import SourceError
from exporter.sources.tap.file import TapFile, list_files, open_tap_file
from exporter.sources.tap.ring import instance_names, oldest_position, read_ring


@dataclass(frozen=True, slots=True)
class SeenExecution:
    model: ModelKey
    instance: InstanceKey
    requests: int
    rows: int


@dataclass(frozen=True, slots=True)
class Overrun:
    requests: int  # overwritten before they were read


@dataclass
class _Cursor:
    position: int = 0
    finished: bool = False
    names: list[tuple[ModelKey, InstanceKey]] = field(default_factory=list)

    def advance(self, file: TapFile) -> Iterator[SeenExecution | Overrun]:
        alive = file.is_alive()
        written = file.header().requests
        if (lost := oldest_position(written) - self.position) > 0:
            self.position += lost
            yield Overrun(lost)
        for entry in read_ring(file, self.position, written):
            if not entry and alive:
                return  # the next call finds it written, or counts it as lost
            self.position += 1
            if entry and entry.batch_requests:
                names = self._names_of(file, entry.instance)
                yield SeenExecution(*names, entry.batch_requests, entry.batch_rows)
        self.finished = not alive

    def _names_of(self, file: TapFile, instance: int) -> tuple[ModelKey, InstanceKey]:
        if instance >= len(self.names):
            self.names = instance_names(file)
        if instance >= len(self.names):
            raise ValueError("a request ran on no known instance")
        return self.names[instance]


class Follower:
    """Starts with what the latest Triton's ring still holds, unless `new_only`."""

    def __init__(self, folder: Path, *, new_only: bool = False) -> None:
        self._folder = folder
        self._new_only = new_only
        self._cursors: dict[Path, _Cursor] = {}
        self._first_poll = True

    def poll(self) -> Iterator[SeenExecution | Overrun | SourceError]:
        """What has happened since the last call. A file that cannot be read stops no other."""
        first_poll, self._first_poll = self._first_poll, False
        try:
            paths = list_files(self._folder)
        except SourceError as error:
            yield error
            return
        self._cursors = {path: self._cursors.get(path, _Cursor()) for path in paths}
        for path, cursor in self._cursors.items():
            if cursor.finished:
                continue
            try:
                with open_tap_file(path) as file:
                    if first_poll:
                        self._skip_the_past(cursor, file, newest=path == paths[-1])
                    yield from cursor.advance(file)
            except SourceError as error:
                yield error

    def _skip_the_past(self, cursor: _Cursor, file: TapFile, *, newest: bool) -> None:
        written = file.header().requests
        wanted = not self._new_only and (newest or file.is_alive())
        cursor.position = oldest_position(written) if wanted else written
