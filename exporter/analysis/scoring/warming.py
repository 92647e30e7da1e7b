"""Decides how long a newly loaded model is left to warm up."""

from collections import deque
from math import log
from statistics import fmean

from exporter.analysis.activity import ModelActivity
from exporter.analysis.scoring.inputs import ScoringSettings

LIMIT_FACTOR = 5  # times the grace, or the window if that is longer
_MIN_GAIN = 0.025
_GAIN_SIGMAS = 2.0
_MAX_POINTS = 24


class Warming:
    def __init__(self, settings: ScoringSettings) -> None:
        self._settings = settings
        self._grace_ends_at: float | None = None
        self._slowness: deque[float] = deque(maxlen=_MAX_POINTS)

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
        limit = LIMIT_FACTOR * max(self._settings.grace, self._settings.window)
        return self._grace_ends_at is None or now < self._grace_ends_at + limit

    def speeding_up(self, ratio: float, noise: float, now: float) -> bool:
        """Takes each new slowdown, and says whether they fall by more than noise would explain."""
        if not self.young(now) or ratio <= 0:
            self._slowness.clear()
            return False
        self._slowness.append(log(ratio))
        points = list(self._slowness)
        third = len(points) // 3
        if not third:
            return False
        early, middle, late = map(fmean, (points[:third], points[third:-third], points[-third:]))
        gain = max(_MIN_GAIN, _GAIN_SIGMAS * noise)
        return early - late > gain and min(early - middle, middle - late) > gain / 5
