"""What work usually takes on this very pod, for comparing its intervals or its instances."""

from collections.abc import Iterable

from exporter.readings.distributions import CostTable


class OwnPrices:
    """In each bucket of batch sizes: seconds per input byte with the tap, else per row."""

    def __init__(self, tables: Iterable[CostTable]) -> None:
        totals: dict[tuple[int, bool], tuple[float, int]] = {}
        for costs in tables:
            for bucket, cost in costs.items():
                key = bucket, bool(cost.input_bytes)
                seconds, units = totals.get(key, (0.0, 0))
                totals[key] = seconds + cost.seconds, units + (cost.input_bytes or cost.rows)
        self._prices = {key: seconds / units for key, (seconds, units) in totals.items() if units}

    def __bool__(self) -> bool:
        return bool(self._prices)

    def of(self, costs: CostTable) -> float:
        """Executions of a size that has no price count at the time that they took."""
        total = 0.0
        for bucket, cost in costs.items():
            price = self._prices.get((bucket, bool(cost.input_bytes)))
            total += cost.seconds if price is None else price * (cost.input_bytes or cost.rows)
        return total
