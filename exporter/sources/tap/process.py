"""Reads one Triton process's file again and again, and decodes only what has changed."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Generic, TypeVar

from exporter.readings.identity import ModelKey
from exporter.readings.startup import StartupEvent, Step
from exporter.readings.tap import TapModel, TapProcess
from exporter.sources.tap.file import TapFile
from exporter.sources.tap.slots import (
    NANOSECOND,
    InstanceSlot,
    ModelSlot,
    decode_event,
    decode_instance,
    decode_model,
)
from exporter.tap import layout
from exporter.tap.layout import Header, Table

Slot = TypeVar("Slot")


class _Slots(Generic[Slot]):
    def __init__(self, table: Table, decode: Callable[[bytes, Slot | None], Slot]) -> None:
        """`decode` gets a slot's bytes, and what it made of them last time."""
        self._table = table
        self._decode = decode
        self._fingerprints: dict[int, int] = {}
        self.decoded: dict[int, Slot] = {}

    def refresh(self, file: TapFile, count: int) -> list[int]:
        """Returns the indices of the slots that changed."""
        changed = []
        for index, entry in enumerate(file.entries(self._table, 0, count)):
            if self._fingerprints.get(index) != hash(entry):
                self.decoded[index] = self._decode(entry, self.decoded.get(index))
                self._fingerprints[index] = hash(entry)
                changed.append(index)
        return changed


class _Events:
    def __init__(self) -> None:
        self._startup: list[StartupEvent] = []
        # One fewer than the ring holds: the tap may be writing over the oldest.
        self._later: deque[StartupEvent] = deque(maxlen=layout.LATER_EVENTS.capacity - 1)
        self._later_read = 0
        self._ready_at = 0
        self._all: tuple[StartupEvent, ...] = ()

    def refresh(self, file: TapFile, header: Header) -> tuple[StartupEvent, ...]:
        seen = len(self._startup), self._later_read, self._ready_at
        if self._all and seen == (header.startup_events, header.later_events, header.server_ready):
            return self._all
        startup = file.entries(layout.STARTUP_EVENTS, len(self._startup), header.startup_events)
        self._startup += map(decode_event, startup)
        self._read_later(file, header.later_events)
        self._ready_at = header.server_ready

        events = [StartupEvent(header.process_started * NANOSECOND, Step.PROCESS_STARTED)]
        events += (*self._startup, *self._later)
        if header.server_ready:
            events.append(StartupEvent(header.server_ready * NANOSECOND, Step.SERVER_READY))
        self._all = tuple(sorted(events, key=lambda event: event.at))
        return self._all

    def _read_later(self, file: TapFile, written: int) -> None:
        kept = layout.LATER_EVENTS.capacity - 1
        start = max(self._later_read, written - kept)
        entries = list(file.entries(layout.LATER_EVENTS, start, written))
        overwritten = max(file.header().later_events - kept - start, 0)
        self._later += map(decode_event, entries[overwritten:])
        self._later_read = written


class ProcessReader:
    """After an error its caches cannot be trusted: make a new one."""

    def __init__(self) -> None:
        self._models = _Slots[ModelSlot](layout.MODELS, lambda entry, _: decode_model(entry))
        self._instances = _Slots(layout.INSTANCES, decode_instance)
        self._events = _Events()
        self._assembled: dict[ModelKey, TapModel] = {}

    def read(self, file: TapFile) -> TapProcess:
        alive = file.is_alive()  # first, so that the counts of an ended process are final
        header = file.header()
        changed_instances = self._instances.refresh(file, header.instances)
        # A model's slot is written before its instances', so it is counted after them.
        changed = set(self._models.refresh(file, file.header().models))
        changed.update(self._instances.decoded[index].model for index in changed_instances)
        self._assemble(changed)

        models = dict(self._assembled)
        if not alive:
            models = {key: replace(model, in_flight=0) for key, model in models.items()}
        return TapProcess(
            name=file.path.stem,
            alive=alive,
            models=models,
            events=self._events.refresh(file, header),
            untracked_executions=header.untracked_executions,
            untracked_arrivals=header.untracked_arrivals,
        )

    def _assemble(self, changed: set[int]) -> None:
        if not changed <= self._models.decoded.keys():
            raise ValueError("an instance belongs to no model")
        members: dict[int, list[InstanceSlot]] = {index: [] for index in sorted(changed)}
        for instance in self._instances.decoded.values():
            if instance.model in members:
                members[instance.model].append(instance)
        for index, instances in members.items():
            model = self._models.decoded[index]
            if model.counts.unloaded:
                for each in instances:
                    each.forget_first_executions()
            if model.ever_served:
                counts = {each.key: each.counts_in(model.generation) for each in instances}
                self._assembled[model.key] = replace(model.counts, instances=counts)
