"""Writes the catalogue's metrics in Prometheus's text format.

prometheus-client's own writer builds a dictionary for every bucket, which at a hundred models
takes most of the daemon's CPU and memory budget. It serves the standard process metrics.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.utils import floatToGoString

from exporter.web.catalogue.metric import Buckets, Metric, Scrape

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

LabelText = Callable[[tuple[str, ...], tuple[str, ...]], str]

_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})
_process_metrics = CollectorRegistry()
ProcessCollector(registry=_process_metrics)


def render(metrics: Iterable[Metric], scrape: Scrape) -> bytes:
    label_text = cache(_label_text)  # most label sets come in many metrics
    families = ("".join(_family(metric, scrape, label_text)) for metric in metrics)
    return b"".join(family.encode(errors="replace") for family in families)


def render_process_metrics() -> bytes:
    return generate_latest(_process_metrics)


def _family(metric: Metric, scrape: Scrape, label_text: LabelText) -> Iterator[str]:
    name = metric.name
    # Prometheus refuses a series that comes twice.
    series = {labels: value for labels, value in metric.compute(scrape) if value is not None}
    if series:
        yield f"# HELP {name} {metric.help}\n# TYPE {name} {metric.kind}\n"
    for values, value in series.items():
        labels = label_text(metric.labels, values)
        if isinstance(value, Buckets):
            yield _histogram(name, labels, value)
        else:
            number = _number(value)
            yield f"{name}{{{labels}}} {number}\n" if labels else f"{name} {number}\n"


def _label_text(names: tuple[str, ...], values: tuple[str, ...]) -> str:
    return ",".join(
        f'{name}="{value.translate(_ESCAPES)}"'
        for name, value in zip(names, values, strict=True)
        if value or name != "model_namespace"
    )


def _histogram(name: str, labels: str, buckets: Buckets) -> str:
    below = list(accumulate(buckets.histogram.counts))
    bucket = f'{name}_bucket{{{labels},le="'
    finite = [
        f'{bucket}{le}"}} {n}\n' for le, n in zip(_bounds(buckets.bounds), below, strict=False)
    ]
    return (
        f'{"".join(finite)}{bucket}+Inf"}} {below[-1]}\n'
        f"{name}_sum{{{labels}}} {_number(buckets.histogram.total)}\n"
        f"{name}_count{{{labels}}} {below[-1]}\n"
    )


@cache
def _bounds(bounds: Sequence[float]) -> tuple[str, ...]:
    return tuple(map(_number_with_point, bounds))


def _number_with_point(value: float) -> str:
    return str(floatToGoString(value))  # type: ignore[no-untyped-call]


def _number(value: float) -> str:
    return str(int(value)) if isinstance(value, int) else _number_with_point(value)
