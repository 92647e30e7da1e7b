"""Linear scales with round ticks."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from exporter.html.formats import number
from exporter.text import duration

_MOST_STEPS = 4


@dataclass(frozen=True, slots=True)
class Axis:
    label: str = ""
    show: Callable[[float], str] = number  # formats ticks and tooltips
    ticks: tuple[float, ...] = ()  # ascending; by default round numbers from zero


NUMBER = Axis()
SECONDS = Axis(show=duration)


@dataclass(frozen=True, slots=True)
class Scale:
    axis: Axis
    low: float
    high: float
    ticks: tuple[float, ...]

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5


def fit(axis: Axis, values: Iterable[float]) -> Scale:
    """The scale that holds every value and every tick."""
    extent = [*values, *(axis.ticks or (0.0,))]
    low, high = min(extent), max(extent)
    ticks = axis.ticks or _round_ticks(low, high)
    return Scale(axis, min(low, ticks[0]), max(high, ticks[-1]), ticks)


def _round_ticks(low: float, high: float) -> tuple[float, ...]:
    if high == low:
        high = low + 1
    least = (high - low) / _MOST_STEPS
    magnitude = 10.0 ** math.floor(math.log10(least))
    step = next(m * magnitude for m in (1, 2, 2.5, 5, 10) if m * magnitude >= least * (1 - 1e-9))
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return tuple(index * step for index in range(first, last + 1))
