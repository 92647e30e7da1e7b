"""The pod over recent time: latency by stage, request rate and state."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from markupsafe import Markup

from exporter.analysis.snapshot import HistoryPoint, Snapshot
from exporter.html import SECONDS, Axis, Band, Series, line_chart, stacked_chart, strip
from exporter.web.status_page.states import TONES

# In the order of their colours, which is also from the bottom of the stack up.
STAGES = ("infer", "queue", "input", "output", "other")

_TICK_SECONDS = (5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
_MOST_TICKS = 5


@dataclass(frozen=True, slots=True)
class HistoryCharts:
    latency: Markup
    rate: Markup
    states: Markup


def history_charts(snapshot: Snapshot) -> HistoryCharts | None:
    points = snapshot.history
    if len(points) < 2:
        return None
    timed = [(point.timestamp - points[-1].timestamp, point) for point in points]
    axis = _time_axis(-timed[0][0])
    stages = [(age, point.stage_seconds) for age, point in timed]
    rates = Series("requests/s", [(age, point.requests_per_second) for age, point in timed])
    return HistoryCharts(
        stacked_chart(STAGES, stages, title="Mean time per request by stage", x=axis, y=SECONDS),
        line_chart([rates], title="Requests per second", x=axis),
        strip(_bands(timed), title="The pod's state", x=axis),
    )


def _time_axis(span: float) -> Axis:
    whole_hours = 3600 * (int(span / _MOST_TICKS / 3600) + 1)
    step = next((step for step in _TICK_SECONDS if span < step * _MOST_TICKS), whole_hours)
    return Axis(show=_ago, ticks=tuple(range(-int(span // step) * step, 1, step)))


def _ago(offset: float) -> str:
    seconds = round(-offset)
    for size, unit in ((3600, "h"), (60, "min"), (1, "s")):
        if seconds and seconds % size == 0:
            return f"\N{MINUS SIGN}{seconds // size} {unit}"
    return "now"


def _bands(timed: Sequence[tuple[float, HistoryPoint]]) -> list[Band]:
    """A point's state holds for the time that leads up to it."""
    bands: list[Band] = []
    for (start, _), (end, point) in pairwise(timed):
        if bands and bands[-1].name == point.state:
            start = bands.pop().start
        bands.append(Band(point.state, start, end, TONES[point.state]))
    return bands
