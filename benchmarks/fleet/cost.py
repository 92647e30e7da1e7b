"""Measures a sidecar's scoring work a round, against the size of its fleet and its models."""

import time
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from benchmarks.fleet.report import table
from exporter.analysis.activity import ModelActivity, TritonState
from exporter.analysis.scoring import Observation, PodScorer, ScoringSettings
from exporter.readings.config import InstanceGroup, ModelConfig
from exporter.readings.distributions import BatchCost, size_bucket
from exporter.readings.identity import ModelKey
from exporter.readings.peers import PeerReply, decode_summary, encode_summary

_SETTINGS = ScoringSettings(grace=0, sidecar_id="own")
_CONFIG = ModelConfig("a", max_batch_size=32, groups=(InstanceGroup("m", 2, ("gpu0",)),))
_SIZES = (1, 2, 3, 4, 6, 8, 12, 16)
_SETTLING_ROUNDS = 24


class Sidecar:
    """One real scorer. Every peer is its twin, read through the real codec."""

    def __init__(self, pods: int, models: int) -> None:
        self._scorer = PodScorer(_SETTINGS)
        self._addresses = tuple(map(str, range(pods)))
        self._keys = [ModelKey(f"model-{index}", "1") for index in range(models)]
        self._chance = Random(0)
        self._now = 0.0
        self.rounds = self.reads = self.bytes_read = 0
        self.cpu_seconds = 0.0

    def round(self) -> None:
        self._now = now = self._now + _SETTINGS.interval
        models = tuple(map(self._activity, self._keys))
        began = time.process_time()
        replies = []
        for address in self._scorer.peers_to_read(self._addresses, now):
            body = encode_summary(replace(self._scorer.summary, sidecar_id=address), now)
            replies.append(PeerReply(address, now, decode_summary(body)))
            self.bytes_read += len(body)
        self._scorer.observe(Observation(now, TritonState.UP, "2", models, peers=tuple(replies)))
        self.cpu_seconds += time.process_time() - began
        self.reads += len(replies)
        self.rounds += 1

    def settle(self) -> None:
        for _ in range(_SETTLING_ROUNDS):
            self.round()
        self.rounds = self.reads = self.bytes_read = 0
        self.cpu_seconds = 0.0

    def _activity(self, key: ModelKey) -> ModelActivity:
        counts = {rows: self._chance.randint(5, 15) for rows in _SIZES}
        costs = {
            size_bucket(rows): BatchCost(count, count * rows, count * (4 + rows) / 1e5)
            for rows, count in counts.items()
        }
        total = sum(counts.values())
        return ModelActivity(
            key, 5.0, _CONFIG, requests=total, executions=total, queue_seconds=0.01, costs=costs
        )


def _measure(fleet_sizes: Sequence[int], models: int, rounds: int) -> list[tuple[str, ...]]:
    sidecars = {pods: Sidecar(pods, models) for pods in fleet_sizes}
    for sidecar in sidecars.values():
        sidecar.settle()
    for _ in range(rounds):  # in turns, so that noise is shared
        for sidecar in sidecars.values():
            sidecar.round()
    return [
        (
            f"{pods:,}",
            f"{models:,}",
            f"{each.reads / each.rounds:.2f}",
            f"{each.bytes_read / each.reads:,.0f}",
            f"{each.cpu_seconds / each.rounds * 1000:.2f} ms",
            f"{each.cpu_seconds / each.rounds / _SETTINGS.interval:.2%}",
        )
        for pods, each in sidecars.items()
    ]


def main() -> None:
    rows = _measure([20, 10_000], 1, 1200) + _measure([1000], 100, 24) + _measure([1000], 1000, 6)
    header = "pods", "models", "reads a round", "bytes a summary", "CPU a round", "of a core"
    print(table(header, rows))


if __name__ == "__main__":
    main()
