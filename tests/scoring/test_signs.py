"""What goes on showing while a burst hides the score."""

from dataclasses import replace

import pytest

from exporter.analysis.activity import TritonState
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

    fleet.run(150)
    assert pod.state is PodState.UNSCORED, "a sign alone does not keep a pod slow"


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


LARGE_AND_FEW = {"slowdown": 1, "sizes": (64,), "rate": 1.5}


def after_a_blip(pod, fleet, blip, then):
    fleet.run(600)
    vars(pod).update(blip)
    fleet.run(75)
    assert pod.state is PodState.SUSPECT
    vars(pod).update(then)
    fleet.run(300)
    return pod.states


def test_what_a_pod_showed_while_healthy_is_no_sign():
    pod = Pod(**USUAL | {"gpu": replace(COOL, compute_processes=2, memory_used_bytes=2**32)})
    states = after_a_blip(pod, among(pod, **USUAL), {"slowdown": 1.5}, LARGE_AND_FEW)
    assert PodState.SLOW not in states


@pytest.mark.parametrize(("witnesses", "slow"), [(1, False), (3, True)])
def test_one_peer_cannot_make_a_clock_look_stuck(witnesses, slow):
    pod = Pod(**USUAL)
    fleet = among(pod, **USUAL | {"gpu": replace(COOL, sm_clock_hertz=None)})
    for peer in fleet.pods[-witnesses:]:
        peer.gpu = COOL
    blip = {"slowdown": 1.5, "gpu": replace(COOL, sm_clock_hertz=1e9)}
    assert (PodState.SLOW in after_a_blip(pod, fleet, blip, LARGE_AND_FEW)) is slow


@pytest.mark.parametrize(
    ("own", "then"),
    [
        ({"rate": 60, "queue_seconds": 0.016}, {"queue_seconds": 0.016}),
        ({}, LARGE_AND_FEW | {"queue_seconds": 0.06}),
    ],
    ids=["as long as it always was", "under half of an execution"],
)
def test_a_wait_that_its_traffic_explains_is_no_sign(own, then):
    pod = Pod(sizes=(1,), **own)
    states = after_a_blip(pod, among(pod, sizes=(1,)), {"queue_seconds": 0.06}, then)
    assert PodState.SLOW not in states


def test_a_sign_does_not_vouch_for_time_without_readings():
    pod = Pod(**USUAL)
    fleet = among(pod, **USUAL).run(600)
    pod.gpu, pod.slowdown = BRAKED, 1.5
    for triton, seconds in (TritonState.UP, 60), (TritonState.DOWN, 45), (TritonState.UP, 45):
        pod.triton = triton
        fleet.run(seconds)
    pod.gpu, pod.slowdown = COOL, 1
    fleet.run(120)
    assert pod.states & {PodState.SUSPECT, PodState.SLOW} == {PodState.SUSPECT}
