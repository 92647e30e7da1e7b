"""Decides how long a newly loaded model is left to warm up."""

from collections import deque
from collections.abc import Sequence
from statistics import fmean

from exporter.analysis.activity import ModelActivity
from exporter.analysis.scoring.compute import ComputeComparison
from exporter.analysis.scoring.inputs import ScoringSettings

LIMIT_FACTOR = 10  # times the grace, or the window if that is longer
# A fall in the slowdown counts from about the noise of one window, within these bounds.
_LEAST_GAIN, _SURE_GAIN = 0.025, 0.045
_LONG_TREND, _SHORT_TREND = 16, 6  # slices


class Warming:
    def __init__(self, settings: ScoringSettings) -> None:
        self._settings = settings
        self._limit = LIMIT_FACTOR * max(settings.grace, settings.window)
        self._grace_ends_at: float | None = None
        self._gaining_until: float | None = None
        self._trend: deque[ComputeComparison] = deque(maxlen=_LONG_TREND)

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

    def speeding_up(self, latest: ComputeComparison, now: float) -> bool:
        """Takes each new comparison with peers."""
        if not self.young(now):
            self._trend.clear()
            return False
        self._trend.append(latest)
        # One figure for contention throughout, or its own drift would look like a trend.
        ratios = [each.solo_ratio(latest.contention) for each in self._trend]
        least = min(max(latest.noise, _LEAST_GAIN), _SURE_GAIN)
        gain = max(self._gain(ratios, least), self._gain(ratios[-_SHORT_TREND:], least))
        if gain >= 1:  # the clearer the gain, the longer it is trusted
            until = now + min(gain / 2, 1.5) * self._settings.window
            self._gaining_until = max(until, self._gaining_until or until)
        return self._gaining_until is not None and now < self._gaining_until

    def _gain(self, ratios: Sequence[float], least: float) -> float:
        """1 or more is a steady fall, beyond noise, that will reach the usual in good time."""
        third = len(ratios) // 3
        if not third or min(ratios) <= 0:
            return 0.0
        early, middle, late = map(fmean, (ratios[:third], ratios[third:-third], ratios[-third:]))
        seconds = (len(ratios) - third) * self._settings.slice_seconds
        needed = max(least * late, (late - 1) * seconds / (self._limit / 2))
        return min(early - late, 5 * (early - middle), 5 * (middle - late)) / needed
