"""The page is built ahead for the rounds that a scrape falls in, and for few others."""

import gzip

import pytest

from exporter.readings.peers import PeerSummary
from exporter.web.forecast import ScrapeForecast
from exporter.web.publication import Publication
from exporter.web.scrapes import Scrapes
from tests.page.snapshots import slow_pod

INTERVAL = 5


def rounds_with_scrapes(moments):
    """For each round of the second five minutes: was the page built, and was it asked for?"""
    forecast, rounds = ScrapeForecast(), []
    for start in range(0, 600, INTERVAL):
        built = forecast.expects(start, start + INTERVAL)
        scrapes = sorted(at for at in moments if start <= at < start + INTERVAL)
        for at in scrapes:
            forecast.note(at, foreseen=built)
        rounds.append((built, bool(scrapes)))
    return rounds[60:]


@pytest.mark.parametrize("period", [1, 5, 10, 15, 20, 30, 60])
@pytest.mark.parametrize("offset", [0, 2.5, 4.99])
def test_every_scrape_at_a_usual_interval_is_foreseen(period, offset):
    moments = [at + offset + number % 7 * 0.03 for number, at in enumerate(range(0, 600, period))]
    assert all(built for built, asked in rounds_with_scrapes(moments) if asked)


def test_two_scrapers_are_both_foreseen_and_other_rounds_are_spared():
    rounds = rounds_with_scrapes([*range(2, 600, 15), *range(23, 600, 60)])
    assert all(built == asked for built, asked in rounds)


def test_nothing_is_built_once_scrapes_have_stopped():
    assert not any(built for built, _ in rounds_with_scrapes(range(0, 200, 15)))


def test_only_the_form_that_is_asked_for_is_built_ahead():
    first, second = (Publication(slow_pod(), PeerSummary(1, "id", 0)) for _ in range(2))
    scrapes = Scrapes("auto")
    scrapes.answer(first, "gzip", 1)
    scrapes.prepare(second, 5, 10)
    assert (second.has_body("metrics.gz"), second.has_body("metrics")) == (True, False)

    zipped, plain = (scrapes.answer(second, accepted, 6).body for accepted in ("gzip", ""))
    assert gzip.decompress(zipped).partition(b"process_")[0] == plain.partition(b"process_")[0]
