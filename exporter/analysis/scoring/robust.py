"""Statistics that stay right when a third of the peers are slow and one of them lies."""

from collections.abc import Iterable

_HALF_WIDTH = 1.2  # in sigmas: 1.35 in the limit, and less in a sample of 16


def faster_typical(times: Iterable[float]) -> float:
    """The middle of the faster two thirds. It is the fastest only where there is no other."""
    ordered = sorted(times)
    return ordered[min(max(len(ordered) // 3, 1), len(ordered) - 1)]


def second_largest(values: Iterable[float]) -> float:
    return sorted(values)[-2:][0]


def sigma(values: Iterable[float]) -> float:
    """The standard deviation, from the narrowest range that holds more than half of the values."""
    ordered = sorted(values)
    half = len(ordered) // 2
    return (
        min([high - low for low, high in zip(ordered, ordered[half:], strict=False)]) / _HALF_WIDTH
    )


def quorum(references: int) -> int:
    """How many must agree on a thing: more than could be slow, and never one among several."""
    return min(max(references // 3 + 1, 2), references)
