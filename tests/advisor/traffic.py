"""Recordings of a simple server that owes nothing to the replay: all that waits is a batch."""

import heapq
from collections import deque

from exporter.demo.traffic import poisson
from exporter.readings.config import InstanceGroup, ModelConfig
from exporter.readings.identity import InstanceKey
from exporter.readings.tap import RequestRecord

INSTANCE = InstanceKey("ranker_0", "gpu0")
HANDOFF = 0.0002


def config(instances=1, **changes):
    groups = (InstanceGroup("ranker", instances, ("gpu0",)),)
    return ModelConfig(
        **{"max_batch_size": 32, "dynamic_batching": True, "groups": groups, **changes}
    )


def arrivals(rate=100, seconds=12, seed=0):
    return [each.offset_seconds for each in poisson(rate, seconds, seed=seed)]


def serve(times, base=0.010, per_row=0.001, *, delay=0.0, clients=0, pause=0.0005):
    """With `clients`, each reply brings another request, up to 1,200."""
    due = sorted([*times, *(index * 0.0001 for index in range(clients))])
    records, free_at, waiting = [], 0.0, deque()
    while (due or waiting) and not (clients and len(records) > 1200):
        start = max(free_at, (waiting or due)[0] + delay) + HANDOFF
        while due and due[0] <= start:
            waiting.append(heapq.heappop(due))
        batch = [waiting.popleft() for _ in range(min(len(waiting), 32))]
        free_at = start + base + per_row * len(batch)
        records += [RequestRecord(at, start, free_at, INSTANCE, 1, 16) for at in batch]
        for index in range(len(batch) if clients else 0):
            heapq.heappush(due, free_at + pause + index * 0.0001)
    return records
