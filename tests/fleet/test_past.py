"""Histories with long windows, resets, idle hours, bursts and trouble at their end."""

from array import array
from random import Random

import pytest

from exporter.analysis.fleet.past import judge_past
from exporter.analysis.fleet.past.estimator import Baseline, Point
from exporter.analysis.scoring import ScoringSettings
from exporter.analysis.verdict import Reason
from exporter.readings.cluster import Pod, Service
from exporter.readings.past import Past, PastPod, Track, Windows
from exporter.scan.terminal import print_report
from tests.fleet.generated import MINUTE, RANKER, START, between


def track(span, model="ranker", rate=20, slowdown=1, failing=0, resets=()):
    """Its figures are numbers, or functions of the minute. Call the result with the window."""

    def gains(chance, start, seconds):
        requests = failures = busy = 0
        for minute in range(start, start + seconds // MINUTE):
            now = [f(minute) if callable(f) else f for f in (rate, slowdown, failing)]
            count = round(now[0] * MINUTE * chance.gauss(1, 0.03))
            served = count - round(count * now[2])
            requests, failures = requests + served, failures + count - served
            busy += served * 0.033 * now[1] * chance.gauss(1, 0.01)
        return *[requests] * 3, busy, failures, resets.count(start), 0, requests * 1e-4, 0

    def build(name, seconds):
        chance, step = Random(name + model), seconds // MINUTE
        rows = [gains(chance, start, seconds) for start in span[::step]]
        columns = [array("f", column) for column in zip(*rows, strict=True)]
        return Track(model, "1", span.start // step, *columns)

    return build


def judged(pods, seconds=MINUTE):
    """`pods` has each one's tracks, by its name. A name may begin with a namespace."""
    found = []
    for name, tracks in pods.items():
        service = Service(name.rpartition("/")[0] or RANKER.namespace, RANKER.name)
        pod = Pod(name, name, service, "a", f"node-{name}")
        found.append(PastPod(pod, tracks=tuple(each(name, seconds) for each in tracks)))
    windows = Windows(START + seconds, seconds, max(each.end for each in found))
    settings = ScoringSettings(interval=seconds, window=seconds, sustain=2 * seconds)
    return judge_past(Past(windows, found), settings)


def alike(*tracks):
    return {f"usual-{number}": tracks for number in range(4)}


HOUR, HOURS = range(60), range(180)


@pytest.mark.parametrize("seconds", [60, 300])
@pytest.mark.parametrize(
    ("odd", "state"),
    [
        (track(HOURS, slowdown=between(100, 110, 3, 1)), "slow"),
        (track(range(100, 115), slowdown=3), "slow"),
        (track(HOURS, failing=between(100, 105, 0.9, 0)), "failing"),
        (track(HOURS, slowdown=between(100, 101, 4, 1)), "healthy"),
        (
            track(HOURS, rate=between(100, 105, 1 / 60, 20), failing=between(100, 105, 1, 0)),
            "healthy",
        ),
        (track(range(100, 180), slowdown=lambda minute: max(4 - (minute - 100) / 3, 1)), "healthy"),
    ],
    ids=["slow", "short-lived", "failing", "a hiccup", "five failures", "a warm-up"],
)
def test_the_length_of_a_window_changes_no_verdict(odd, state, seconds):
    report = judged({"odd": [odd], **alike(track(HOURS))}, seconds)
    assert {pod.pod: pod.state for pod in report.pods}["odd"] == state
    assert report.trouble == (state != "healthy")


def test_failures_in_the_last_minute_are_not_calm():
    report = judged(alike(track(HOUR, failing=between(59, 60, 0.9, 0))))
    assert report.conclusion.startswith("4 pods were possibly failing")


@pytest.mark.parametrize(
    ("minute", "slowdown", "seconds", "said"),
    [
        (179, 2.5, 60, "Pod odd was possibly slow"),
        (179, 4, 300, "Pod odd was possibly slow"),
        (179, 1.3, 60, "No trouble"),
        (170, 2.5, 60, "No trouble"),
    ],
)
def test_a_slowdown_that_nothing_shows_to_be_a_hiccup_is_not_calm(minute, slowdown, seconds, said):
    slowing = track(HOURS, slowdown=between(minute, minute + 1, slowdown, 1))
    report = judged({"odd": [slowing], **alike(track(HOURS))}, seconds)
    assert (report.conclusion.startswith(said), report.trouble) == (True, False)


def test_a_crash_loop():
    report = judged({"odd": [track(HOUR, resets=range(20, 51, 3))], **alike(track(HOUR))})
    assert report.conclusion.startswith("Service ranker was short of pods and pod odd was down")
    assert report.pods[0].reason.startswith("For 31 minutes from Nov 14 22:33 UTC: Its counters")


@pytest.mark.parametrize(
    "tracks",
    [
        [track(HOUR, resets=[20, 20, 20, 20, 21, 40])],
        [track(HOUR, resets=range(20, 50, 3)), track(HOUR, "steady")],
    ],
    ids=["two restarts with four GPUs", "one model is reloaded"],
)
def test_what_is_no_crash_loop(tracks):
    assert not judged(alike(*tracks)).trouble


@pytest.mark.parametrize(
    ("rate", "advice"), [(20, "It recovered."), (between(0, 30, 20, 0), "Nothing since shows")]
)
def test_a_service_gives_its_pods_dates_and_advice(rate, advice):
    odd = track(HOUR, rate=rate, failing=between(10, 30, 0.5, 0))
    report = judged({"odd": [odd], **alike(track(HOUR))})
    [service], pod = report.services, report.pods[0]
    assert service.reason == f"1 of 5 pods was failing. {pod.reason}"
    assert service.next_step == pod.next_step
    assert pod.next_step.startswith(advice)


def test_a_models_trouble_ends_when_it_is_unloaded():
    report = judged(alike(track(HOUR), track(range(30), "old", failing=0.5)))
    assert report.services[0].reason.startswith("4 of 4 pods were failing. For 30 minutes")


def test_namesakes_are_told_apart_by_their_namespace():
    failing = {f"staging/{name}": [track(HOUR, failing=0.5)] for name in "abc"}
    report = judged(alike(track(HOUR)) | failing)
    assert report.conclusion == "Service staging/ranker was failing; 4 of 7 pods were healthy."


def test_a_service_whose_pods_have_all_gone_says_since_when():
    report = judged(alike(track(HOUR)) | {"gone/a": [track(range(30))]})
    assert report.conclusion.startswith("No trouble seen: 4 of 5 pods were healthy")
    assert report.conclusion.endswith(" No pod of gone/ranker was seen after Nov 14 22:43 UTC.")


def test_the_table_calls_no_pod_healthy_that_the_headline_does_not(capsys):
    print_report(judged(alike(track(HOUR, slowdown=between(40, 60, 2.5, 1)))))
    rows = [line for line in capsys.readouterr().out.splitlines() if "node-usual" in line]
    assert ["slower than before" in row for row in rows] == [True] * 4


def test_an_idle_night_does_not_make_a_slower_morning_the_norm():
    day = track(range(480), rate=between(40, 460, 0, 20), slowdown=between(460, 480, 2.5, 1))
    assert judged(alike(day)).conclusion.startswith("Service ranker was slower than before")


def batched(load, batch, slowdown=1.0):
    """A batch takes 20 ms, and 3 ms for each row."""
    return Point(load, batch, (0.02 + 0.003 * batch) * slowdown, executions=1000)


UNEVEN = [batched(load, 1.5 + load / 40) for load in range(20, 201, 10)]
EVEN = [batched(100, 4)] * 10


@pytest.mark.parametrize(
    ("peers", "point", "said"),
    [
        (UNEVEN, batched(200, 9, 1.05), "healthy"),
        (UNEVEN, batched(200, 9, 1.4), "slow"),
        (UNEVEN, batched(30, 6, 1.25), "unscored"),
        (UNEVEN, batched(30, 6, 1.5), "slow"),
        (UNEVEN, batched(30, 2.5, 1.25), "slow"),
        (EVEN, batched(100, 16), "unscored"),
    ],
    ids=[
        "the busiest pod has bursts",
        "the busiest pod is slow",
        "bursts may explain it",
        "bursts cannot explain it",
        "it has no bursts",
        "no peer shows what such batches cost",
    ],
)
def test_larger_batches_than_the_peers_are_no_slowdown(peers, point, said):
    seen = Baseline(peers, 1.2).measure(point, MINUTE, Reason.SLOWER_THAN_PEERS)
    assert ("unscored" if seen is None else "slow" if seen.score >= 1 else "healthy") == said
