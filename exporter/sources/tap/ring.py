"""Reads the ring of recent requests, which Triton's threads go on writing meanwhile."""

from collections import deque
from collections.abc import Iterator

from exporter.readings.identity import InstanceKey, ModelKey
from exporter.readings.tap import RequestRecord
from exporter.sources.tap.file import TapFile
from exporter.sources.tap.slots import NANOSECOND, decode_instance, decode_model
from exporter.tap import layout
from exporter.tap.layout import RING, RingEntry


def oldest_position(written: int) -> int:
    return max(written - RING.capacity, 0)


def read_ring(file: TapFile, start: int, stop: int) -> Iterator[RingEntry | None]:
    """An item for each position: None where the entry is not yet written, or is overwritten."""
    position = start
    # An entry's number is written last. If one read finds it, the next finds the entry whole,
    # unless the ring has since come round.
    chunks = zip(file.chunks(RING, start, stop), file.chunks(RING, start, stop), strict=True)
    for early, late in chunks:
        oldest = oldest_position(file.header().requests)
        for (number, *_), fields in zip(
            RING.entry.iter_unpack(early), RING.entry.iter_unpack(late), strict=True
        ):
            whole = position >= oldest and number == position + 1
            yield RingEntry._make(fields) if whole else None
            position += 1


def instance_names(file: TapFile) -> list[tuple[ModelKey, InstanceKey]]:
    """By the index that ring entries hold."""
    instances = file.entries(layout.INSTANCES, 0, file.header().instances)
    owners = [(slot.model, slot.key) for slot in map(decode_instance, instances)]
    models = [
        decode_model(each).key for each in file.entries(layout.MODELS, 0, file.header().models)
    ]
    if any(model >= len(models) for model, _ in owners):
        raise ValueError("an instance belongs to no model")
    return [(models[model], instance) for model, instance in owners]


def recent_requests(file: TapFile, model: ModelKey, limit: int) -> tuple[RequestRecord, ...]:
    written = file.header().requests
    names = {
        index: key for index, (owner, key) in enumerate(instance_names(file)) if owner == model
    }
    entries = read_ring(file, oldest_position(written), written)
    records: deque[RequestRecord] = deque()
    sizes: deque[int] = deque()
    for execution in _whole_executions(each for each in entries if each and each.instance in names):
        records += _records(execution, names[execution[0].instance])
        sizes.append(len(execution))
        while sizes and len(records) > limit:
            for _ in range(sizes.popleft()):
                records.popleft()
    return tuple(sorted(records, key=lambda record: record.started_at))


def _records(execution: list[RingEntry], instance: InstanceKey) -> Iterator[RequestRecord]:
    started, ended = execution[-1].started * NANOSECOND, execution[-1].ended * NANOSECOND
    for entry in execution:
        arrived = entry.arrived * NANOSECOND if entry.arrived else None
        yield RequestRecord(arrived, started, ended, instance, entry.rows, entry.input_bytes)


def _whole_executions(entries: Iterator[RingEntry]) -> Iterator[list[RingEntry]]:
    """Those that are all in the ring, and in which no request failed."""
    unfinished: dict[tuple[int, int], list[RingEntry]] = {}
    for entry in entries:
        key = entry.instance, entry.started
        unfinished.setdefault(key, []).append(entry)
        if entry.batch_requests:
            execution = unfinished.pop(key)
            if len(execution) == entry.batch_requests and not any(e.failed for e in execution):
                yield execution
