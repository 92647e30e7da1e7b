"""Charts are well-formed XML, so their geometry is read back and checked."""

from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.html import (
    NUMBER,
    SECONDS,
    Band,
    Bar,
    Mark,
    Series,
    Span,
    TimelineRow,
    bar_chart,
    histogram,
    line_chart,
    meter,
    stacked_chart,
    strip,
    timeline,
)
from exporter.html.axes import fit
from exporter.html.formats import number, percent

HOSTILE = "</title></svg><script>alert(1)</script>\" onload='x' &amp;"


def select(chart, css):
    elements = ElementTree.fromstring(chart).iter()
    return [element for element in elements if set(css.split()) <= set(classes(element))]


def classes(element):
    return element.get("class", "").split()


def attributes(elements, *names):
    return [tuple(element.get(name) for name in names) for element in elements]


def test_points_and_marks_are_placed_on_round_axes():
    line = Series("p99", [(0, 0.01), (2, 0.04), (4, 0.02)])
    chart = line_chart([line], title="", y=SECONDS, marks=[Mark(2, 0.04, "best")])
    ticks = [tick.text for tick in select(chart, "y")]
    assert ticks == ["0 s", "10 ms", "20 ms", "30 ms", "40 ms"]
    dots = attributes(select(chart, "dot"), "cx", "cy")
    assert dots == [("0%", "75%"), ("50%", "0%"), ("100%", "50%")]
    [(ring, label)] = select(chart, "mark")
    assert (ring.get("cx"), ring.get("cy"), label.text) == ("50%", "0%", "best")


def test_an_unknown_value_is_a_gap_and_not_a_zero():
    chart = line_chart([Series("", [(0, 4), (1, 4), (2, None), (3, 2), (4, 2)])], title="")
    assert select(chart, "line")[0].get("d") == "M0,0 250,0M750,500 1000,500"


def test_layers_stack_and_leave_gaps():
    busy = {"infer": 1, "queue": 3}
    chart = stacked_chart(["infer", "queue"], [(0, busy), (1, busy), (4, {})], title="")
    areas = [(area[0].text, area.get("d")) for area in select(chart, "area")]
    assert areas == [
        ("queue", "M0,1000 0,0 250,0 250,1000Z"),
        ("infer", "M0,1000 0,750 250,750 250,1000Z"),
    ]


@pytest.mark.parametrize(
    ("counts", "up_to", "labels"),
    [
        ((3, 1, 0, 0, 0), 0, ["1", "2"]),
        ((3, 1, 0, 0, 0), 3, ["1", "2", "4"]),
        ((3, 0, 0, 0, 1), 2, ["1", "2", "4", "8", ">8"]),
    ],
)
def test_a_histogram_cuts_only_empty_buckets(counts, up_to, labels):
    chart = histogram((1, 2, 4, 8), counts, title="", up_to=up_to, small=True)
    assert [label.text for label in select(chart, "x")] == labels
    assert attributes(select(chart, "column"), "height") == [("100%",), ("33.33%",)]


def test_bars_share_a_scale():
    chart = bar_chart([Bar("a", 4, "4"), Bar("b", 1, "1"), Bar("c", None, "?")])
    assert attributes(select(chart, "block accent"), "width") == [("100%",), ("25%",)]


def test_a_meter_stops_at_full_and_marks_its_reference():
    chart = meter(6, 4, reference=1)
    assert select(chart, "block accent")[0].get("width") == "100%"
    assert select(chart, "reference")[0].get("x1") == "25%"


def test_a_phase_has_one_colour_in_every_row_of_a_timeline():
    first = TimelineRow("a", [Span("set-up", 0, 10), Span("warm-up", 10, 30)])
    chart = timeline([first, TimelineRow("b", [Span("warm-up", 20, 10)])])
    assert attributes(select(chart, "block c1"), "x", "width") == [("25%", "75%"), ("50%", "25%")]
    assert [key.text for key in select(chart, "key")] == ["set-up", "warm-up"]


def every_chart(text):
    return [
        line_chart([Series(text, [(0, 1)])] * 2, title=text, marks=[Mark(0, 1, text)]),
        stacked_chart([text], [(0, {text: 1})], title=text),
        strip([Band(text, 0, 1, "good")], title=text),
        histogram([1], [1, 0], title=text),
        bar_chart([Bar(text, 1, text, note=text)]),
        timeline([TimelineRow(text, [Span(text, 0, 1)], text, text)]),
    ]


@pytest.mark.parametrize(
    ("text", "shown"), [(HOSTILE, HOSTILE), ("a\u202eb\x00\udc80", r"a\u202eb\x00\udc80")]
)
def test_labels_stay_text(text, shown):
    for chart, plain in zip(every_chart(text), every_chart("plain"), strict=True):
        elements, expected = (list(ElementTree.fromstring(c).iter()) for c in (chart, plain))
        assert [(e.tag, e.keys()) for e in elements] == [(e.tag, e.keys()) for e in expected]
        assert any(shown in (e.text, e.get("aria-label")) for e in elements)


def test_a_chart_of_nothing_says_so():
    charts = [
        line_chart([Series("a", [(0, None)])], title=""),
        stacked_chart(["a"], [(0, {})], title=""),
        strip([], title=""),
        histogram([1], [0, 0], title=""),
        bar_chart([]),
        timeline([TimelineRow("a", [])]),
    ]
    assert {chart.striptags() for chart in charts} == {"No data yet."}


@given(st.lists(st.floats(-1e15, 1e15), min_size=1))
def test_a_scale_holds_every_value_with_a_few_ticks(values):
    scale = fit(NUMBER, values)
    assert all(0 <= scale.share(value) <= 1 for value in values)
    assert 2 <= len(scale.ticks) <= 6


def test_numbers_read_plainly():
    assert list(map(number, (0, 0.254, 99.96, 1234567))) == ["0", "0.254", "100", "1,234,567"]
    assert list(map(percent, (0, 0.001, 0.5))) == ["0%", "<1%", "50%"]
