"""Statistics that stay right when a third of the peers are slow and one of them lies."""

from collections.abc import Iterable
from math import ceil

_NARROWEST_THIRD = 0.7  # in sigmas, for a normal sample of 16


def faster_typical(times: Iterable[float]) -> float:
    """The middle of the faster two thirds. It is the fastest only where there is no other."""
    ordered = sorted(times)
    return ordered[min(max(len(ordered) // 3, 1), len(ordered) - 1)]


def second_largest(values: Iterable[float]) -> float:
    return sorted(values)[-2:][0]


def sigma(values: Iterable[float]) -> float:
    """The standard deviation, from the narrowest range that holds over a third of the values.

    A median deviation would not do: where a third of a fleet is slow, half of a sample often is.
    """
    ordered = sorted(values)
    pairs = zip(ordered, ordered[ceil(len(ordered) / 3) :], strict=False)
    return min([high - low for low, high in pairs], default=0.0) / _NARROWEST_THIRD


def quorum(references: int) -> int:
    """How many must agree on a thing: more than could be slow, and never one among several."""
    return min(max(references // 3 + 1, 2), references)
