"""A small batch-size chart for each instance of a model, all on the same buckets."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from exporter.analysis.snapshot import InstanceReport
from exporter.html import histogram
from exporter.readings.distributions import SIZE_BOUNDS, Histogram
from exporter.web.status_page.shortlist import Shortlist, shortlist

_FEWEST_BUCKETS = 4


@dataclass(frozen=True, slots=True)
class InstanceTile:
    report: InstanceReport
    unit: str  # rows, or requests where the source cannot see rows
    executions: int
    mean_size: float | None
    mean_seconds: float | None
    chart: Markup


def instance_tiles(instances: Sequence[InstanceReport], limit: int) -> Shortlist[InstanceTile]:
    """In order of name. Past the limit, those with the slowest executions are kept."""
    known = [(report, sizes) for report in instances if (sizes := report.rows or report.requests)]
    known.sort(key=lambda pair: -(_mean(pair[0].seconds) or 0))
    kept = shortlist(known, limit)
    largest = max([_FEWEST_BUCKETS, *(_largest_size(sizes) for _, sizes in kept.shown)])
    in_order = sorted(kept.shown, key=lambda pair: _name_order(pair[0]))
    return Shortlist([_tile(*pair, largest) for pair in in_order], kept.left_out)


def _tile(report: InstanceReport, sizes: Histogram, largest: float) -> InstanceTile:
    unit = "rows" if report.rows else "requests"
    title = f"Executions of {report.key.name} by number of {unit}"
    chart = histogram(SIZE_BOUNDS, sizes.counts, title=title, up_to=largest, small=True)
    return InstanceTile(report, unit, sizes.count, _mean(sizes), _mean(report.seconds), chart)


def _mean(observed: Histogram | None) -> float | None:
    return observed.total / observed.count if observed and observed.count else None


def _largest_size(sizes: Histogram) -> int:
    bounds = (*SIZE_BOUNDS, SIZE_BOUNDS[-1] + 1)
    return max((bound for bound, n in zip(bounds, sizes.counts, strict=True) if n), default=0)


def _name_order(report: InstanceReport) -> list[str]:
    """Puts ranker_0_2 before ranker_0_10."""
    return [
        re.sub(r"\d+", lambda n: n[0].zfill(8), s) for s in (report.key.device, report.key.name)
    ]
