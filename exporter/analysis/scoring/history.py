"""A model's own earlier windows: the baseline for a lone pod and for a fleet-wide regression."""

from itertools import pairwise
from math import log

from exporter.analysis.scoring.capacity import row_rate
from exporter.analysis.scoring.inputs import ScoringSettings
from exporter.readings.peers import Workload

MIN_WINDOWS = 3
MAX_WINDOWS = 8
_COMPARED_WINDOWS = 4
_RENEWAL_WINDOWS = 360  # six hours by default: a slow drift must not become the baseline
_NEW_LOAD_RATIO = 1.2
_AS_BUSY_RATIO = 1.1


class History:
    """Keeps old windows, spread over the loads that the pod has seen. Offer it only good ones."""

    def __init__(self, settings: ScoringSettings) -> None:
        self._window = settings.window
        self._windows: list[Workload] = []  # oldest first
        self._uneven: list[Workload] = []  # they stand in while there are too few others
        self._added_at = self._renewed_at = 0.0

    def like(self, workload: Workload) -> list[Workload]:
        """The windows nearest in load. One from an overload would tilt the line for all others."""
        rate = row_rate(workload)
        # An uneven window looks faster than it was, so it may judge only one that is as busy.
        windows = self._windows + [e for e in self._uneven if row_rate(e) <= _AS_BUSY_RATIO * rate]
        if len(windows) < MIN_WINDOWS:
            return []
        by_distance = sorted(windows, key=lambda each: abs(log(row_rate(each) / rate)))
        return sorted(by_distance[:_COMPARED_WINDOWS], key=row_rate)

    def forget(self) -> None:
        self._windows, self._uneven = [], []

    def offer(self, workload: Workload, now: float, *, unlike: bool, uneven: bool = False) -> None:
        """`unlike` says that the history could not be compared with this window."""
        if uneven:
            self._offer_uneven(workload)
            return
        if len(self._windows) >= MIN_WINDOWS and now - self._added_at < self._window:
            return
        if len(self._windows) < MAX_WINDOWS:
            self._renewed_at = now
        elif now - self._renewed_at > _RENEWAL_WINDOWS * self._window:
            self._renewed_at = now
            del self._windows[0]
        elif unlike:
            del self._windows[0]
        elif self._is_new_load(workload):
            self._windows.remove(self._most_redundant())
        else:
            return
        self._windows.append(workload)
        self._added_at = now
        if len(self._windows) >= MIN_WINDOWS:
            self._uneven = []

    def _offer_uneven(self, workload: Workload) -> None:
        """The quietest are kept, as they can judge the most."""
        if len(self._windows) < MIN_WINDOWS:
            self._uneven = sorted([*self._uneven, workload], key=row_rate)[:MIN_WINDOWS]

    def _is_new_load(self, workload: Workload) -> bool:
        """Loads count as seen once two windows have had them, as a comparison takes two."""
        rate = row_rate(workload)
        rates = sorted(row_rate(each) for each in self._windows)
        return not rates[1] / _NEW_LOAD_RATIO <= rate <= rates[-2] * _NEW_LOAD_RATIO

    def _most_redundant(self) -> Workload:
        inner = sorted(self._windows, key=row_rate)[1:-1]
        return min(pairwise(inner), key=lambda pair: row_rate(pair[1]) / row_rate(pair[0]))[1]
