"""Writes the catalogue's metrics in Prometheus's text format.

prometheus-client's own writer builds a dictionary for every bucket, which at a hundred models
takes most of the daemon's CPU and memory budget. It serves the standard process metrics.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.utils import floatToGoString

from exporter.web.catalogue.metric import Buckets, Metric, Scrape

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})
_process_metrics = CollectorRegistry()
ProcessCollector(registry=_process_metrics)


def render(metrics: Iterable[Metric], scrape: Scrape) -> bytes:
    return b"".join("".join(_family(m, scrape)).encode(errors="replace") for m in metrics)


def render_process_metrics() -> bytes:
    return generate_latest(_process_metrics)


def _family(metric: Metric, scrape: Scrape) -> Iterator[str]:
    name = metric.name
    # Prometheus refuses a series that comes twice.
    series = {labels: value for labels, value in metric.compute(scrape) if value is not None}
    if series:
        yield f"# HELP {name} {metric.help}\n# TYPE {name} {metric.kind}\n"
    for values, value in series.items():
        labels = ",".join(
            f'{label}="{text.translate(_ESCAPES)}"'
            for label, text in zip(metric.labels, values, strict=True)
            if text or label != "model_namespace"
        )
        if isinstance(value, Buckets):
            yield from _histogram(name, labels, value)
        else:
            number = _number(value)
            yield f"{name}{{{labels}}} {number}\n" if labels else f"{name} {number}\n"


def _histogram(name: str, labels: str, buckets: Buckets) -> Iterator[str]:
    histogram = buckets.histogram
    for bound, count in zip(_bounds(buckets.bounds), accumulate(histogram.counts), strict=False):
        yield f'{name}_bucket{{{labels},le="{bound}"}} {count}\n'
    count = histogram.count
    yield f'{name}_bucket{{{labels},le="+Inf"}} {count}\n'
    yield f"{name}_sum{{{labels}}} {_number(histogram.total)}\n"
    yield f"{name}_count{{{labels}}} {count}\n"


@cache
def _bounds(bounds: Sequence[float]) -> tuple[str, ...]:
    return tuple(map(_number_with_point, bounds))


def _number_with_point(value: float) -> str:
    return str(floatToGoString(value))  # type: ignore[no-untyped-call]


def _number(value: float) -> str:
    return str(int(value)) if isinstance(value, int) else _number_with_point(value)
