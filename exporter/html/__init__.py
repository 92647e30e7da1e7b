"""Self-contained HTML pages: templates, one stylesheet, and charts drawn on the server.

A page is a template in `templates/` that extends `base.html`, which lists the blocks, filters
and CSS classes on offer. Charts are markup to pass in:

    chart = line_chart([Series("p99", points)], title="Latency", x=SECONDS, y=SECONDS)
    page = render("advice.html", chart=chart)

Charts fill the width that they are given without scaling their text, and escape every label.
"""

from exporter.html.axes import NUMBER, SECONDS, Axis
from exporter.html.plots import Mark, Series, histogram, line_chart, stacked_chart
from exporter.html.rows import Bar, Span, TimelineRow, bar_chart, timeline
from exporter.html.templating import render

__all__ = [
    "NUMBER",
    "SECONDS",
    "Axis",
    "Bar",
    "Mark",
    "Series",
    "Span",
    "TimelineRow",
    "bar_chart",
    "histogram",
    "line_chart",
    "render",
    "stacked_chart",
    "timeline",
]
