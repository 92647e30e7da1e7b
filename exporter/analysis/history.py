"""A short history of the whole pod, for the status page and the evidence bundle."""

from collections import deque
from collections.abc import Sequence

from exporter.analysis.activity import ModelActivity
from exporter.analysis.ledger.recent import StageSums, mean_stage_seconds, stage_sums
from exporter.analysis.snapshot import HistoryPoint
from exporter.analysis.verdict import Verdict

MAX_POINTS = 240
POINTS_PER_WINDOW = 4


class PodHistory:
    def __init__(self, window: float) -> None:
        self._step = window / POINTS_PER_WINDOW
        self._points: deque[HistoryPoint] = deque(maxlen=MAX_POINTS)
        self._gathered: list[StageSums] = []
        self._requests = 0
        self._seconds = 0.0
        self._point_at: float | None = None

    def advance(
        self, now: float, timestamp: float, activities: Sequence[ModelActivity], verdict: Verdict
    ) -> tuple[HistoryPoint, ...]:
        # An ensemble's time is its steps', which are counted already.
        steps = [each for each in activities if not (each.config and each.config.ensemble)]
        self._gathered += (stage_sums(each) for each in steps if each.requests)
        self._requests += sum(each.requests for each in steps)
        self._seconds += max((each.seconds for each in steps), default=0.0)
        if self._point_at is None or now - self._point_at >= self._step * 0.95:
            rate = self._requests / self._seconds if self._seconds else None
            stages = mean_stage_seconds(self._gathered)
            # After the wall clock jumps back, the newer points would seem to lie in the future.
            while self._points and self._points[-1].timestamp > timestamp:
                self._points.pop()
            self._points.append(HistoryPoint(timestamp, verdict.state, verdict.score, rate, stages))
            self._gathered, self._requests, self._seconds, self._point_at = [], 0, 0.0, now
        return tuple(self._points)
