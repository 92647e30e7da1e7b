"""Decides how long a newly loaded model is left to warm up."""

from collections import deque
from collections.abc import Sequence
from itertools import combinations
from math import inf
from statistics import median
from typing import NamedTuple

from exporter.analysis.activity import ModelActivity
from exporter.analysis.scoring.compute import ComputeComparison
from exporter.analysis.scoring.inputs import SLICES_PER_WINDOW, ScoringSettings
from exporter.readings.peers import Workload

LIMIT_FACTOR = 10  # times the grace, or the window if that is longer
_TREND_SLICES = 4 * SLICES_PER_WINDOW
_LEAST_SLICES = 3
_LEAST_FALL = 0.03  # of the slowdown, over the whole trend: any less is noise
_TRUSTED_SLICES = 2.5  # a model may warm in steps, so one level moment is not the end
# A cold model speeds up on a slow GPU too, so its trend cannot clear the GPU. Peers that needed
# no more than their grace show that so long a warm-up is not this model's way.
_OVERDUE_WINDOWS = 3.5  # after the grace: by default, the last that allows a verdict in 4 minutes
_OVERDUE_RATIO = 1.75
_OVERDUE_SLICES = 2
_STEEP_FALL = 2.0  # a slowdown that has halved over the trend is mostly the warm-up's
_FADING_RATIO, _FADING_WINDOWS = 1.6, 1.5
_WATCHED_SLICES = 10  # before a model tells its peers that its grace was enough
_LEAST_WITNESSES = 3
_WITNESS_SHARE = 2 / 3


class _Reading(NamedTuple):
    at: float
    comparison: ComputeComparison
    crowded: bool


class Warming:
    def __init__(self, settings: ScoringSettings) -> None:
        self._settings = settings
        self._limit = LIMIT_FACTOR * max(settings.grace, settings.window)
        self._grace_ends_at: float | None = None
        self._trend: deque[_Reading] = deque(maxlen=_TREND_SLICES)
        self._falling_at = -inf
        self._seen_from_cold = False
        self._watched_slices = 0
        self.grace_sufficed: bool | None = None

    @property
    def has_served(self) -> bool:
        return self._grace_ends_at is not None

    def observe(self, activity: ModelActivity, now: float) -> None:
        if self._grace_ends_at is None and activity.requests:
            # A sidecar that starts late can only estimate when the traffic began.
            served_for = activity.seconds * activity.earlier_requests / activity.requests
            self._grace_ends_at = now - activity.seconds / 2 - served_for + self._settings.grace
            self._seen_from_cold = served_for < self._settings.grace

    def grace_left(self, now: float) -> float:
        if self._grace_ends_at is None:
            return self._settings.grace
        return max(self._grace_ends_at - now, 0.0)

    def young(self, now: float) -> bool:
        return self._grace_ends_at is None or now < self._grace_ends_at + self._limit

    def witness(self, now: float, *, gaining: bool) -> None:
        """Takes each slice that had a baseline, to learn whether the grace was long enough."""
        if self.grace_sufficed is None and self._seen_from_cold and self.young(now):
            self._watched_slices += 1
            if gaining or self._watched_slices >= _WATCHED_SLICES:
                self.grace_sufficed = not gaining

    def overdue(self, peers: Sequence[Workload], now: float) -> bool:
        """Whether it is still far behind, well after a grace that sufficed for most peers."""
        wait = _OVERDUE_WINDOWS * self._settings.window
        if self._grace_ends_at is None or now < self._grace_ends_at + wait:
            return False
        said = [each.grace_sufficed for each in peers if each.grace_sufficed is not None]
        if sum(said) < max(_LEAST_WITNESSES, _WITNESS_SHARE * len(said), len(peers) // 2 + 1):
            return False
        ratios = [each.comparison.least_solo_ratio for each in self._trend]
        latest = min(ratios[-_OVERDUE_SLICES:], default=0.0)
        return latest >= _OVERDUE_RATIO and ratios[0] < _STEEP_FALL * latest

    def fading(self, now: float) -> bool:
        """Whether what is left of the slowdown is mild, and has fallen of late."""
        since = now - _FADING_WINDOWS * self._settings.window
        latest = [each for each in self._trend if each.at >= since]
        return self._falls(latest) and latest[-1].comparison.likely_ratio < _FADING_RATIO

    def speeding_up(self, latest: ComputeComparison, now: float, *, crowded: bool) -> bool:
        """Takes each new comparison with peers: is the slowdown on course to go in good time?"""
        if not self.young(now):
            self._trend.clear()
            return False
        self._trend.append(_Reading(now, latest, crowded))
        # Crowded windows understate a slowdown, so an early burst can hide a fall.
        calm = [each for each in self._trend if not each.crowded]
        if self._falls(self._trend) or (len(calm) < len(self._trend) and self._falls(calm)):
            self._falling_at = now
        return now - self._falling_at < _TRUSTED_SLICES * self._settings.slice_seconds

    def _falls(self, trend: Sequence[_Reading]) -> bool:
        if len(trend) < _LEAST_SLICES:
            return False
        times = [each.at for each in trend]
        # One figure for contention throughout, or its own drift would look like a trend.
        ratios = [each.comparison.solo_ratio(trend[-1].comparison.contention) for each in trend]
        fall, ratio = _fall_per_second(times, ratios), median(ratios[-_LEAST_SLICES:])
        beyond_noise = fall * (times[-1] - times[0]) > _LEAST_FALL * ratio
        return beyond_noise and fall * self._limit / 2 >= ratio - 1


def _fall_per_second(times: Sequence[float], ratios: Sequence[float]) -> float:
    """The median over all pairs (Theil and Sen), which a burst's few bad windows do not tilt."""
    pairs = combinations(zip(times, ratios, strict=True), 2)
    falls = [(was - now) / (end - start) for (start, was), (end, now) in pairs if end > start]
    return median(falls) if falls else 0.0
