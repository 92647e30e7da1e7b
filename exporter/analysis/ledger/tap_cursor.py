"""What the tap's files gained since the last round, over all of Triton's processes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from exporter.readings.distributions import BatchCost, CostTable, Histogram, sum_costs
from exporter.readings.identity import InstanceKey, ModelKey
from exporter.readings.tap import TapInstance, TapModel, TapProcess, TapReading


@dataclass(frozen=True, slots=True)
class InstanceGain:
    costs: CostTable
    requests: Histogram
    seconds: Histogram
    warmup_executions: int

    def __add__(self, other: "InstanceGain") -> "InstanceGain":
        return InstanceGain(
            sum_costs((self.costs, other.costs)),
            self.requests + other.requests,
            self.seconds + other.seconds,
            self.warmup_executions + other.warmup_executions,
        )


@dataclass(frozen=True, slots=True)
class ModelGain:
    instances: Mapping[InstanceKey, InstanceGain]  # those that changed
    request_seconds: Histogram
    queue_seconds: Histogram
    requests_without_arrival: int
    requests_not_executed: int

    @property
    def counts_anything(self) -> bool:
        ran = any(each.costs or each.warmup_executions for each in self.instances.values())
        return ran or bool(self.request_seconds.count or self.requests_not_executed)

    def __add__(self, other: "ModelGain") -> "ModelGain":
        instances = dict(self.instances)
        for key, gain in other.instances.items():
            instances[key] = instances[key] + gain if key in instances else gain
        return ModelGain(
            instances,
            self.request_seconds + other.request_seconds,
            self.queue_seconds + other.queue_seconds,
            self.requests_without_arrival + other.requests_without_arrival,
            self.requests_not_executed + other.requests_not_executed,
        )


class TapCursor:
    def __init__(self) -> None:
        self._seen: dict[str, TapProcess] | None = None
        self.untracked_executions = 0
        self.untracked_arrivals = 0

    def advance(self, reading: TapReading) -> dict[ModelKey, ModelGain]:
        if self._seen is None:
            # What ended before the daemon began is history, as it is for Triton's own counters.
            self._seen = {each.name: each for each in reading.processes if not each.alive}
        gains: dict[ModelKey, ModelGain] = {}
        for process in reading.processes:
            before = self._seen.get(process.name) or TapProcess(process.name, True, {})
            self.untracked_executions += process.untracked_executions - before.untracked_executions
            self.untracked_arrivals += process.untracked_arrivals - before.untracked_arrivals
            for key, model in _news(process, before):
                if model is not (old := before.model(key)) and model != old:
                    gain = _model_gain(model, old)
                    if key in process.packed and old and not gain.counts_anything:
                        continue  # packing alone changed it
                    gains[key] = gains[key] + gain if key in gains else gain
        self._remember(self._seen, reading)
        return gains

    def _remember(self, seen: dict[str, TapProcess], reading: TapReading) -> None:
        # A file that is unreadable for a while must not count from zero when it is back.
        listed = {process.name: process for process in reading.processes}
        missing = [(name, process) for name, process in seen.items() if name not in listed]
        self._seen = dict(missing[-2:]) | listed


def _news(now: TapProcess, before: TapProcess) -> Iterator[tuple[ModelKey, TapModel]]:
    """The models that may have changed. One can be packed in a reading that no round saw."""
    yield from now.models.items()
    if now.packed is not before.packed:
        for key, packed in now.packed.items():
            if packed is not before.packed.get(key):
                yield key, packed.unpack()


def _since(now: Histogram, before: Histogram | None) -> Histogram:
    return now.since(before) if before else now


def _model_gain(now: TapModel, before: TapModel | None) -> ModelGain:
    old = before.instances if before else {}
    return ModelGain(
        {k: _instance_gain(i, old.get(k)) for k, i in now.instances.items() if i != old.get(k)},
        _since(now.request_seconds, before.request_seconds if before else None),
        _since(now.queue_seconds, before.queue_seconds if before else None),
        max(now.requests_without_arrival - (before.requests_without_arrival if before else 0), 0),
        max(now.requests_not_executed - (before.requests_not_executed if before else 0), 0),
    )


def _instance_gain(now: TapInstance, before: TapInstance | None) -> InstanceGain:
    if before is None:
        return InstanceGain(now.costs, now.requests, now.seconds, now.warmup_executions)
    nothing = BatchCost()
    return InstanceGain(
        {
            bucket: cost.since(old)
            for bucket, cost in now.costs.items()
            if cost != (old := before.costs.get(bucket, nothing))
        },
        now.requests.since(before.requests),
        now.seconds.since(before.seconds),
        max(now.warmup_executions - before.warmup_executions, 0),
    )
