"""Decides how long a newly loaded model is left to warm up."""

from collections import deque
from collections.abc import Sequence
from statistics import fmean

from exporter.analysis.activity import ModelActivity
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
        self._gained_at: float | None = None
        self._ratios: deque[float] = deque(maxlen=_LONG_TREND)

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

    def speeding_up(self, ratio: float, noise: float, now: float) -> bool:
        """Takes each new slowdown against peers."""
        if not self.young(now):
            self._ratios.clear()
            return False
        self._ratios.append(ratio)
        ratios, gain = list(self._ratios), min(max(noise, _LEAST_GAIN), _SURE_GAIN)
        if self._falls(ratios, gain) or self._falls(ratios[-_SHORT_TREND:], gain):
            self._gained_at = now
        return self._gained_at is not None and now - self._gained_at < self._settings.window / 2

    def _falls(self, ratios: Sequence[float], least_gain: float) -> bool:
        """Steadily, by more than noise, and fast enough to reach the usual speed in good time."""
        third = len(ratios) // 3
        if not third:
            return False
        early, middle, late = map(fmean, (ratios[:third], ratios[third:-third], ratios[-third:]))
        seconds = (len(ratios) - third) * self._settings.slice_seconds
        needed = max(least_gain * late, (late - 1) * seconds / (self._limit / 2))
        return early - late > needed and min(early - middle, middle - late) > needed / 5
