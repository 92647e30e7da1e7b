"""What goes on showing while a burst hides the score."""

from dataclasses import replace

import pytest

from exporter.analysis.verdict import Cause, PodState
from exporter.readings.gpu import ClockReason
from tests.scoring.fleet import L4, Pod, among, config

COOL = replace(L4, temperature_celsius=60, sm_clock_hertz=2e9, power_watts=50, power_limit_watts=72)
BRAKED = replace(COOL, clock_reasons=frozenset([ClockReason.POWER_BRAKE]))
HOT_FROM_WORK = replace(COOL, temperature_celsius=82, sm_clock_hertz=1.6e9, power_watts=72)
USUAL = {"config": config(device="gpu0"), "gpu": COOL, "sizes": (1,)}
BURST = {"rate": 4.9, "sizes": (64,), "pending": 500}  # batches that no peer runs, back to back


def hidden_after(seconds, **own):
    """A pod that is measured for this long after its grace, and then never again."""
    pod = Pod(**USUAL | own)
    fleet = among(pod, **USUAL).run(120 + seconds)
    vars(pod).update(BURST)
    fleet.run(240 - seconds)
    return pod, fleet


def test_a_gpu_fault_vouches_for_the_time_that_a_burst_hides():
    pod, fleet = hidden_after(90, slowdown=1.5, gpu=BRAKED)
    assert (pod.state, pod.verdict.score) == (PodState.SLOW, None)
    assert pod.verdict.causes[0].cause is Cause.POWER_BRAKE
    assert "1.5" in pod.verdict.reason

    fleet.run(300)
    assert pod.state is PodState.SLOW
    pod.gpu = COOL
    fleet.run(240)
    assert pod.state is PodState.UNSCORED


@pytest.mark.parametrize(
    ("seconds", "own"),
    [
        (90, {"slowdown": 1.5}),
        (90, {"slowdown": 1.5, "gpu": HOT_FROM_WORK}),
        (90, {"gpu": BRAKED}),
        (45, {"slowdown": 1.5, "gpu": BRAKED}),
    ],
    ids=["no sign", "heat that load explains", "never slow", "barely measured"],
)
def test_it_takes_both_a_sign_and_a_measured_slowdown(seconds, own):
    pod, _ = hidden_after(seconds, **own)
    assert PodState.SLOW not in pod.states


def test_a_sign_that_predates_the_slowdown_does_not_hasten_the_verdict():
    pod = Pod(**USUAL | {"gpu": BRAKED})
    fleet = among(pod, **USUAL).run(500)
    pod.slowdown = 1.5
    fleet.run(120)
    assert pod.state is PodState.SUSPECT


@pytest.mark.parametrize(("wait", "state"), [(0.03, PodState.SLOW), (0.001, PodState.UNSCORED)])
def test_a_wait_among_idle_instances_vouches_for_queue_decay(wait, state):
    usual = {"config": config(35, "gpu0"), "contention": 0.45, "rate": 50}
    pod = Pod(**usual, queue_seconds=0.03)
    fleet = among(pod, **usual).run(210)
    pod.rate, pod.queue_seconds = 145, wait
    fleet.run(150)
    assert (pod.state, pod.verdict.score) == (state, None)
