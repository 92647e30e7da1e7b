"""Each model's traffic and batching. The first few get charts, and the next a line in a table."""

from dataclasses import dataclass

from markupsafe import Markup

from exporter.analysis.snapshot import ModelReport, Snapshot
from exporter.analysis.verdict import ModelVerdict
from exporter.html import Span, TimelineRow, histogram, timeline
from exporter.html.formats import percent
from exporter.readings.distributions import SIZE_BOUNDS
from exporter.readings.identity import ModelKey
from exporter.text import duration
from exporter.web.status_page.history import STAGES
from exporter.web.status_page.instances import InstanceTile, instance_tiles
from exporter.web.status_page.shortlist import Shortlist, shortlist
from exporter.web.status_page.states import trouble

MAX_CHARTED_MODELS = 8
MAX_LISTED_MODELS = 40
MAX_INSTANCE_CHARTS = 144  # on the whole page

_STAGES_IN_TIME_ORDER = ("queue", "input", "infer", "output", "other")


@dataclass(frozen=True, slots=True)
class ModelRow:
    """A model's figures over the last window."""

    report: ModelReport
    verdict: ModelVerdict | None

    @property
    def requests_per_second(self) -> float | None:
        recent = self.report.recent
        return recent.requests / recent.seconds if recent and recent.seconds else None

    @property
    def mean_seconds(self) -> float | None:
        recent = self.report.recent
        return sum(recent.stage_seconds.values()) if recent and recent.stage_seconds else None

    @property
    def mean_batch_size(self) -> float | None:
        recent = self.report.recent
        return recent.rows / recent.executions if recent and recent.executions else None

    @property
    def fill(self) -> float | None:
        config, size = self.report.config, self.mean_batch_size
        return size / config.max_batch_size if size and config and config.max_batch_size else None


@dataclass(frozen=True, slots=True)
class ChartedModel:
    row: ModelRow
    batch_sizes: Markup | None
    stages: Markup | None
    instances: Shortlist[InstanceTile]


@dataclass(frozen=True, slots=True)
class ModelSection:
    charted: list[ChartedModel]
    listed: Shortlist[ModelRow]


def model_section(snapshot: Snapshot) -> ModelSection:
    verdicts = {verdict.key: verdict for verdict in snapshot.verdict.models}
    rows = [ModelRow(model, verdicts.get(model.key)) for model in snapshot.models]
    rows.sort(key=lambda row: (*_urgency(row), -(row.requests_per_second or 0), row.report.key))
    charted, room = [], MAX_INSTANCE_CHARTS
    for row in sorted(rows[:MAX_CHARTED_MODELS], key=_steady_order):
        tiles = instance_tiles(row.report.instances, room)
        room -= len(tiles.shown)
        charted.append(ChartedModel(row, _batch_sizes(row.report), _stages(row), tiles))
    return ModelSection(charted, shortlist(rows[MAX_CHARTED_MODELS:], MAX_LISTED_MODELS))


def _urgency(row: ModelRow) -> tuple[int, bool]:
    return -trouble(row.verdict), not row.report.loaded


def _steady_order(row: ModelRow) -> tuple[int, bool, int, ModelKey]:
    """Rates count by powers of two, so that like models do not trade places at each refresh."""
    busy = int(row.requests_per_second or 0).bit_length()
    return *_urgency(row), -busy, row.report.key


def _batch_sizes(report: ModelReport) -> Markup | None:
    if report.batch_sizes is None:
        return None
    limit = report.config.max_batch_size if report.config else 0
    counts = report.batch_sizes.counts
    return histogram(SIZE_BOUNDS, counts, title="Executions by batch size", up_to=limit)


def _stages(row: ModelRow) -> Markup | None:
    if not row.report.recent or not row.mean_seconds:
        return None
    rows, start = [], 0.0
    for stage in _STAGES_IN_TIME_ORDER:
        if (seconds := row.report.recent.stage_seconds.get(stage)) is not None:
            share = percent(seconds / row.mean_seconds)
            rows.append(TimelineRow(stage, [Span(stage, start, seconds)], duration(seconds), share))
            start += seconds
    return timeline(rows, order=STAGES)
