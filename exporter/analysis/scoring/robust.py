"""Statistics that stay right when a third of the peers are slow and one of them lies."""

from collections.abc import Iterable, Sequence
from statistics import median

_MAD_TO_SIGMA = 1.4826


def faster_typical(times: Iterable[float]) -> float:
    """The middle of the faster two thirds. It is the fastest only where there is no other."""
    ordered = sorted(times)
    return ordered[min(max(len(ordered) // 3, 1), len(ordered) - 1)]


def faster_ones(times: Iterable[float]) -> list[float]:
    """All but the slowest third, fastest first."""
    ordered = sorted(times)
    return ordered[: len(ordered) - len(ordered) // 3]


def second_largest(values: Iterable[float]) -> float:
    return sorted(values)[-2:][0]


def sigma(values: Sequence[float], centre: float) -> float:
    return _MAD_TO_SIGMA * median([abs(value - centre) for value in values])


def quorum(references: int) -> int:
    """How many must agree on a thing: more than could be slow, and never one among several."""
    return min(max(references // 3 + 1, 2), references)
