"""Charts with a labelled row for each thing. They draw every row: the caller bounds the list."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from exporter.html.axes import SECONDS, fit
from exporter.html.markup import Tone, at, colours, legend, no_data, tag, tooltip
from exporter.text import duration

_THINNEST = 0.003  # of the row's width, so that a short span stays visible


@dataclass(frozen=True, slots=True)
class Bar:
    label: str
    value: float | None  # from zero; None draws no bar
    text: str  # the value as it should read
    tone: Tone = "accent"
    note: str = ""  # small print after the label


@dataclass(frozen=True, slots=True)
class Span:
    name: str  # spans of one name share a colour and an entry in the legend
    start_seconds: float
    seconds: float
    tone: Tone | None = None  # in place of the next colour


@dataclass(frozen=True, slots=True)
class TimelineRow:
    label: str
    spans: Sequence[Span]
    text: str = ""  # at the end of the row, such as its total
    note: str = ""  # small print after the label


def bar_chart(bars: Sequence[Bar], *, reference: float | None = None) -> Markup:
    """Horizontal bars on one scale, with a dashed line at `reference`."""
    if not bars:
        return no_data()
    longest = max(reference or 0, *(bar.value or 0 for bar in bars)) or 1
    rows = []
    for bar in bars:
        shapes = []
        if bar.value is not None:
            shapes.append(_block(bar.tone, 0, bar.value / longest, f"{bar.label}: {bar.text}"))
        if reference is not None:
            shapes.append(_upright("reference", reference / longest))
        rows.append(_row(bar.label, bar.note, shapes, bar.text))
    return tag("figure", "rows", *rows)


def timeline(rows: Sequence[TimelineRow], *, order: Sequence[str] = ()) -> Markup:
    """Rows of phases on one time axis. `order` fixes the colours of the names in it."""
    spans = [span for row in rows for span in row.spans]
    if not spans:
        return no_data()
    edges = (edge for s in spans for edge in (s.start_seconds, s.start_seconds + s.seconds))
    scale = fit(SECONDS, edges)
    colour_of = colours([*order, *(span.name for span in spans if not span.tone)])
    colour_of |= {span.name: span.tone for span in spans if span.tone}
    grid = [_upright("gridline", scale.share(tick)) for tick in scale.ticks]

    def block(span: Span) -> Markup:
        start, end = scale.share(span.start_seconds), scale.share(span.start_seconds + span.seconds)
        return _block(colour_of[span.name], start, end, f"{span.name}: {duration(span.seconds)}")

    drawn = [_row(row.label, row.note, [*grid, *map(block, row.spans)], row.text) for row in rows]
    ticks = (
        tag("text", "x", duration(tick), x=at(scale.share(tick)), y=14) for tick in scale.ticks
    )
    used = {span.name for span in spans}
    key = legend({name: colour for name, colour in colour_of.items() if name in used})
    return tag("figure", "rows", *drawn, _row("", "", ticks, ""), key)


def _block(colour: str, start: float, end: float, tip: str) -> Markup:
    width = at(max(end - start, _THINNEST))
    css = f"block {colour}"
    return tag("rect", css, tooltip(tip), x=at(start), y="22%", width=width, height="56%", rx=3)


def _upright(css: str, share: float) -> Markup:
    return tag("line", css, x1=at(share), x2=at(share), y2="100%")


def _row(label: str, note: str, shapes: Iterable[Markup], text: str) -> Markup:
    name = tag("span", "name", label, tag("small", "", note) if note else "", title=label)
    return tag("div", "row", name, tag("svg", "", *shapes), tag("span", "value", text))
