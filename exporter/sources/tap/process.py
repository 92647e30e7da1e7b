"""Reads one Triton process's file again and again, and decodes only what has changed."""

from array import array
from collections import deque
from collections.abc import Callable, Mapping, Set
from dataclasses import replace
from typing import Generic, TypeVar

from exporter.readings.identity import ModelKey
from exporter.readings.startup import StartupEvent, Step
from exporter.readings.tap import TapModel, TapProcess
from exporter.sources.tap.file import TapFile
from exporter.sources.tap.packed import PackedSlots
from exporter.sources.tap.slots import (
    NANOSECOND,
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
        self._fingerprints = array("q")
        self.decoded: dict[int, Slot] = {}  # a packed model's slots are taken out

    def refresh(self, file: TapFile, count: int) -> list[int]:
        """Returns the indices of the slots that changed."""
        changed = []
        self._fingerprints.extend([0] * (count - len(self._fingerprints)))
        for index, entry in enumerate(file.entries(self._table, 0, count)):
            if self._fingerprints[index] != hash(entry):
                self.decoded[index] = self._decode(entry, self.decoded.get(index))
                self._fingerprints[index] = hash(entry)
                changed.append(index)
        return changed

    def entry(self, file: TapFile, index: int) -> bytes:
        return next(file.entries(self._table, index, index + 1))

    def slot(self, file: TapFile, index: int) -> Slot:
        if index not in self.decoded:
            self.decoded[index] = self._decode(self.entry(file, index), None)
        return self.decoded[index]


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
        self._members: list[tuple[int, ...]] = []  # each model's instances, all by index
        self._assembled: dict[ModelKey, TapModel] = {}
        self._packed: Mapping[ModelKey, PackedSlots] = {}

    def read(self, file: TapFile, serving: Set[ModelKey] | None = None) -> TapProcess:
        """`serving` is what Triton says is loaded. The tap misses some backends' unloads."""
        alive = file.is_alive()  # first, so that the counts of an ended process are final
        header = file.header()
        changed = self._refresh(file, header)
        changed.update(self._packed[key].index for key in serving or () if key in self._packed)
        for index in sorted(changed):
            self._assemble(file, index)
        for index, model in list(self._models.decoded.items()):
            unloaded = model.counts.unloaded if serving is None else model.key not in serving
            if (model.counts.unloaded and not alive) or (unloaded and index not in changed):
                self._pack(file, index)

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
            packed=self._packed,
        )

    def _refresh(self, file: TapFile, header: Header) -> set[int]:
        """Returns the indices of the models that changed, or whose instances did."""
        changed_instances = self._instances.refresh(file, header.instances)
        # A model's slot is written before its instances', so it is counted after them.
        count = file.header().models
        changed = set(self._models.refresh(file, count))
        self._members += [()] * (count - len(self._members))
        for index in changed_instances:
            owner = self._instances.decoded[index].model
            if owner >= count:
                raise ValueError("an instance belongs to no model")
            if index not in self._members[owner]:
                self._members[owner] += (index,)
            changed.add(owner)
        return changed

    def _assemble(self, file: TapFile, index: int) -> None:
        model = self._models.slot(file, index)
        if not model.ever_served:
            return
        instances = [self._instances.slot(file, each) for each in self._members[index]]
        serving = None if model.counts.unloaded else model.generation
        counts = {each.key: each.counts_in(serving) for each in instances}
        self._assembled[model.key] = replace(model.counts, instances=counts)
        if model.key in self._packed:
            self._packed = {key: each for key, each in self._packed.items() if key != model.key}

    def _pack(self, file: TapFile, index: int) -> None:
        key = self._models.decoded.pop(index).key
        for each in self._members[index]:
            self._instances.decoded.pop(each, None)
        if self._assembled.pop(key, None):
            instances = (self._instances.entry(file, each) for each in self._members[index])
            packed = PackedSlots.of(index, self._models.entry(file, index), instances)
            packed.unpack()  # these bytes were read anew, and nonsense must be caught here
            self._packed = {**self._packed, key: packed}  # earlier readings hold the old one
