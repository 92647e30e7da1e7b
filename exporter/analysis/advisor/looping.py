"""Spots clients that send their next request when the last one returns."""

import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import median, quantiles

_JITTER = 0.15  # as a share of latency
_FAR_STEADIER = 0.25


def looping_clients(requests: Sequence[tuple[float, float]]) -> int | None:
    """How many such clients sent these (arrived, ended) requests, if that is plainly what they are.

    With N of them, at most N requests are in flight, and reply i sets off arrival i + N after a
    steady pause. A client that keeps to a clock also caps the requests in flight, but its
    arrivals follow each other more steadily than they follow replies.
    """
    arrivals, ends = (sorted(times) for times in zip(*requests, strict=True))
    changes = sorted([*((at, 1) for at in arrivals), *((at, -1) for at in ends)])
    clients = max(accumulate(change for _, change in changes))
    if not 0 < clients < len(requests) / 4:
        return None
    later = arrivals[clients:]
    pauses = [arrival - end for arrival, end in zip(later, ends, strict=False)]
    cycles = [arrival - earlier for arrival, earlier in zip(later, arrivals, strict=False)]
    if _spread(pauses) < _spread(cycles) * _FAR_STEADIER:
        return clients
    pause, latency = median(pauses), median(ended - arrived for arrived, ended in requests)
    if pause >= latency or _spread(pauses) > _spread(cycles) + latency * _JITTER:
        return None
    usual = clients * latency / (latency + pause)
    return clients if clients < usual + 2 * math.sqrt(usual) else None  # chance would peak higher


def _spread(values: Sequence[float]) -> float:
    low, _, high = quantiles(values)
    return high - low
