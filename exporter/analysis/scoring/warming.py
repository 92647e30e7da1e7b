"""Decides how long a newly loaded model is left to warm up."""

from collections import deque
from collections.abc import Sequence
from itertools import combinations
from math import sqrt
from statistics import median
from typing import NamedTuple

from exporter.analysis.activity import ModelActivity
from exporter.analysis.scoring.compute import ComputeComparison
from exporter.analysis.scoring.inputs import SLICES_PER_WINDOW, ScoringSettings

LIMIT_FACTOR = 10  # times the grace, or the window if that is longer
_TREND_SLICES = 4 * SLICES_PER_WINDOW
_LEAST_SLICES = 3
_LEAST_FALL = 0.03  # of the slowdown, over the whole trend: any less is noise
_SHARED_SLICES = SLICES_PER_WINDOW - 1  # windows overlap, so this many readings count as one
_FIRST_HORIZON, _LAST_HORIZON = 0.5, 0.3  # of the limit: how soon the slowdown should be gone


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

    @property
    def has_served(self) -> bool:
        return self._grace_ends_at is not None

    def observe(self, activity: ModelActivity, now: float) -> None:
        if self._grace_ends_at is None and activity.requests:
            # A sidecar that starts late can only estimate when the traffic began.
            served_for = activity.seconds * activity.earlier_requests / activity.requests
            self._grace_ends_at = now - activity.seconds / 2 - served_for + self._settings.grace

    def grace_left(self, now: float) -> float:
        if self._grace_ends_at is None:
            return self._settings.grace
        return max(self._grace_ends_at - now, 0.0)

    def young(self, now: float) -> bool:
        return self._grace_ends_at is None or now < self._grace_ends_at + self._limit

    def note(self, latest: ComputeComparison, now: float, *, crowded: bool) -> None:
        """Takes each new comparison with peers."""
        if self.young(now):
            self._trend.append(_Reading(now, latest, crowded))
        else:
            self._trend.clear()

    @property
    def speeding_up(self) -> bool:
        """Whether the slowdown could be on course to go in good time."""
        # Crowded windows understate a slowdown, so an early burst can hide a fall.
        calm = [each for each in self._trend if not each.crowded]
        return self._falls(self._trend) or (len(calm) < len(self._trend) and self._falls(calm))

    def _falls(self, trend: Sequence[_Reading]) -> bool:
        if len(trend) < _LEAST_SLICES:
            return False
        times = [each.at for each in trend]
        # One figure for contention throughout, or its own drift would look like a trend.
        ratios = [each.comparison.solo_ratio(trend[-1].comparison.contention) for each in trend]
        fall, ratio = _fall_per_second(times, ratios), median(ratios[-_LEAST_SLICES:])
        if fall * (times[-1] - times[0]) <= _LEAST_FALL * ratio:
            return False
        # A warm-up flattens out, so the longer the trend, the more it overstates the present fall.
        horizon = _FIRST_HORIZON - (_FIRST_HORIZON - _LAST_HORIZON) * len(trend) / _TREND_SLICES
        return (fall + _standard_error(fall, times, ratios)) * horizon * self._limit >= ratio - 1


def _fall_per_second(times: Sequence[float], ratios: Sequence[float]) -> float:
    """The median over all pairs (Theil and Sen), which a burst's few bad windows do not tilt."""
    pairs = combinations(zip(times, ratios, strict=True), 2)
    falls = [(was - now) / (end - start) for (start, was), (end, now) in pairs if end > start]
    return median(falls) if falls else 0.0


def _standard_error(fall: float, times: Sequence[float], ratios: Sequence[float]) -> float:
    """A short, noisy or stepped trend may fall faster than it seems to."""
    levelled = [ratio + fall * (at - times[0]) for at, ratio in zip(times, ratios, strict=True)]
    return _spread(levelled) / _spread(times) / sqrt(len(times) / _SHARED_SLICES)


def _spread(values: Sequence[float]) -> float:
    mean = sum(values) / len(values)
    return sqrt(sum([(value - mean) ** 2 for value in values]) / len(values))
