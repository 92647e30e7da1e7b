"""The sequential test and the table of states, apart from any signal."""

import re
from pathlib import Path
from random import Random

import pytest

from exporter.analysis.explain.wording import SENTENCES
from exporter.analysis.scoring import ScoringSettings, policy
from exporter.analysis.scoring.evidence import Evidence, Level, Measurement
from exporter.analysis.verdict import PodState, Reason

DEFAULT = ScoringSettings()


def levels(scores, settings=DEFAULT, variance=0.0, **options):
    """After each interval. None is an interval with nothing to measure."""
    evidence, seen = Evidence(settings), []
    for step, score in enumerate(scores, 1):
        now = step * settings.interval
        if score is not None:
            reason = Reason.SLOWER_THAN_PEERS
            measured = Measurement("compute", "peers", reason, settings.interval, score, variance)
            evidence.add(measured._replace(clears=True), now, **options)
        seen.append(evidence.advance(now))
    return seen


def seconds_to_confirm(scores, settings=DEFAULT, **options):
    seen = levels(scores, settings, **options)
    return (
        (seen.index(Level.CONFIRMED) + 1) * settings.interval if Level.CONFIRMED in seen else None
    )


@pytest.mark.parametrize(
    ("score", "seconds"), [(0.99, None), (1, 120), (1.5, 80), (2.5, 50), (5, 40), (500, 40)]
)
def test_stronger_evidence_decides_sooner_down_to_a_floor(score, seconds):
    assert seconds_to_confirm([score] * 200) == seconds


@pytest.mark.parametrize(("idle_minutes", "confirmed"), [(5, True), (15, False)])
def test_evidence_that_confirmed_nothing_lapses(idle_minutes, confirmed):
    scores = [1] * 18 + [None] * 12 * idle_minutes + [1] * 18
    assert (Level.CONFIRMED in levels(scores)) == confirmed


@pytest.mark.parametrize("sustain", [0, 30, 600])
def test_a_score_of_one_must_last_for_sustain(sustain):
    assert seconds_to_confirm([1] * 200, ScoringSettings(sustain=sustain)) == max(sustain, 5)


def test_noisy_evidence_waits_and_longer_beside_other_tests():
    alone = seconds_to_confirm([1.5] * 200, variance=4)
    assert 150 < alone < seconds_to_confirm([1.5] * 200, variance=4, tests=20) < 300


@pytest.mark.parametrize("interval", [1, 5, 15])
def test_a_hiccup_of_25_seconds_confirms_nothing_however_large(interval):
    touched = -(-25 // interval) + 1
    hiccups = ([0] * (120 // interval) + [1000] * touched) * 10
    assert seconds_to_confirm(hiccups, ScoringSettings(interval=interval)) is None


@pytest.mark.parametrize("sigma", [0.3, 1, 3])
def test_a_day_of_noise_confirms_nothing(sigma):
    chance = Random(0)
    scores = [chance.gauss(0, sigma) for _ in range(17280)]
    assert seconds_to_confirm(scores, variance=sigma**2) is None


@pytest.mark.parametrize(("on", "off"), [(2, 10), (4, 8), (18, 18), (30, 30)])
def test_a_fault_that_comes_and_goes_adds_up_and_stays_confirmed(on, off):
    seen = levels(([20] * on + [0] * off) * 10)
    assert set(seen[seen.index(Level.CONFIRMED) :]) == {Level.CONFIRMED}


def test_a_fault_with_long_pauses_clears_only_the_first_time():
    seen = levels(([5] * 12 + [0] * 24) * 6)
    assert set(seen[48:]) == {Level.CONFIRMED}


@pytest.mark.parametrize("afterwards", [0, None], ids=["healthy", "idle"])
@pytest.mark.parametrize("variance", [0, 4])
def test_a_spell_of_a_minute_is_confirmed_for_too_short_a_time_to_page(afterwards, variance):
    seen = levels([0] * 20 + [100] * 13 + [afterwards] * 100, variance=variance)
    assert 0 < seen.count(Level.CONFIRMED) * 5 < 105


@pytest.mark.parametrize(
    ("afterwards", "seconds"), [(0, 225), (None, 600)], ids=["healthy", "idle"]
)
def test_a_long_fault_clears_once_it_is_over_or_out_of_date(afterwards, seconds):
    seen = levels([5] * 200 + [afterwards] * 200)
    assert seen[200:].count(Level.CONFIRMED) * 5 == pytest.approx(seconds, abs=5)


def test_an_excuse_keeps_it_from_confirming():
    assert set(levels([5] * 50, excuse=lambda: True)) == {Level.SUSPECTED}


def test_a_pod_is_not_clear_until_its_figures_say_so():
    assert levels([0] * 9, variance=8) == [Level.UNKNOWN] * 7 + [Level.CLEAR] * 2
    assert Level.CLEAR not in levels([1.2] * 9)


def test_a_test_holds_no_more_than_its_summary_needs():
    evidence = Evidence(DEFAULT)
    for now in range(15, 3000, 15):
        evidence.add(Measurement("compute", "peers", Reason.SLOWER_THAN_PEERS, 15, now / 1e4), now)
        evidence.advance(now)

    assert len(evidence._recent) == 4  # one window


def test_every_reason_has_a_ruling_and_its_sentences():
    assert set(policy.RULINGS) == set(SENTENCES) == set(Reason)
    assert {ruling.state for ruling in policy.RULINGS.values()} == set(PodState)


def test_trouble_outranks_health_and_health_outranks_an_idle_model():
    assert policy.decide([Reason.AS_EXPECTED, Reason.OVERLOADED]) is Reason.OVERLOADED
    assert policy.decide([Reason.TOO_FEW_REQUESTS, Reason.AS_EXPECTED]) is Reason.AS_EXPECTED


def test_the_docs_give_every_reason_its_state_and_action():
    page = (Path(__file__).parents[2] / "docs/concepts/verdict.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (`.+`) \| .+ \| `(\w+)` \|$", page, re.MULTILINE)
    documented = {
        code: (state, action) for state, codes, action in rows for code in re.findall(r"\w+", codes)
    }
    assert documented == {code: ruling[:2] for code, ruling in policy.RULINGS.items()}
