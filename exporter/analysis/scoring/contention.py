"""Measures how much a model's executions slow each other, from the ups and downs of its load.

Where each overlapping execution adds a share `c` to the time, speed (the usual time over the
actual time) falls in a straight line as work arrives: speed = solo speed - c * load. The slope is
the same on a fast pod and on a slow one, so a fault cannot pass for contention.
"""

from typing import NamedTuple

from exporter.readings.distributions import CostTable
from exporter.readings.peers import Workload

_MEMORY_STEPS = 120
_MIN_STEPS = 6
_MAX_STEP_RATIO = 2.0  # a larger step may end in saturation, where the line no longer holds


class _Point(NamedTuple):
    load: float
    speed: float


class ContentionMeter:
    """A running regression of each interval's change in speed on its change in load."""

    def __init__(self) -> None:
        self._row_prices: dict[int, float] = {}
        self._last: _Point | None = None
        self._steps = 0
        self._products = 0.0
        self._squares = 0.0

    def reprice(self, workload: Workload) -> None:
        self._row_prices = {cost.bucket: cost.seconds / cost.rows for cost in workload.costs}
        self._last = None  # it was in other units

    def price(self, costs: CostTable) -> float:
        """What these executions usually take on this pod."""
        prices = self._row_prices
        return sum(
            [
                cost.rows * prices[bucket] if bucket in prices else cost.seconds
                for bucket, cost in costs.items()
            ]
        )

    def add(self, costs: CostTable, device_load: float) -> None:
        """`device_load` is the priced work a second of every model that shares the device."""
        seconds = sum([cost.seconds for cost in costs.values()])
        usable = seconds > 0 and device_load > 0 and self._row_prices
        point = _Point(device_load, self.price(costs) / seconds) if usable else None
        last, self._last = self._last, point
        if point and last and 1 / _MAX_STEP_RATIO < point.load / last.load < _MAX_STEP_RATIO:
            kept = 1 - 1 / _MEMORY_STEPS
            step = point.load - last.load
            self._products = kept * self._products + step * (last.speed - point.speed)
            self._squares = kept * self._squares + step * step
            self._steps += 1

    @property
    def contention(self) -> float | None:
        if self._steps < _MIN_STEPS or self._squares < 1e-9:
            return None
        return min(max(self._products / self._squares, 0.0), 1.0)
