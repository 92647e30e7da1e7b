"""The grace, and what a pod that is still speeding up is excused."""

from dataclasses import replace
from math import exp

import pytest

from exporter.analysis.verdict import PodState
from exporter.readings.gpu import ClockReason, XidRecord
from tests.scoring.fleet import DEFAULT, L4, QUICK, Fleet, Pod, among, config


def cool(fleet, pod, first, last, seconds):
    steps = round(seconds / fleet.settings.interval)
    for step in range(steps):
        pod.slowdown = first + (last - first) * step / steps
        fleet.run(fleet.settings.interval)


@pytest.mark.parametrize(("settings", "seconds"), [(DEFAULT, 600), (QUICK, 20)])
def test_a_pod_still_speeding_up_after_its_grace_is_never_slow(settings, seconds):
    pod = Pod()
    fleet = among(pod, settings=settings)
    cool(fleet, pod, 2, 1.5, seconds / 2)
    assert pod.state is PodState.WARMING
    cool(fleet, pod, 1.5, 1, seconds / 2)
    fleet.run(4 * settings.window)
    assert PodState.SLOW not in pod.states
    assert pod.state is PodState.HEALTHY


def test_warming_has_a_limit():
    pod = Pod()
    fleet = among(pod, settings=QUICK)
    for second in range(1, 57):
        cool(fleet, pod, 50 * 0.945 ** (second - 1), 50 * 0.945**second, 1)
        if second == 50:
            assert PodState.SLOW not in pod.states
    assert pod.state is PodState.SLOW


def test_speeding_up_too_slowly_to_get_there_is_no_excuse():
    pod = Pod()
    cool(among(pod), pod, 4, 3.3, 360)
    assert pod.state is PodState.SLOW


@pytest.mark.parametrize(
    "still_cold", [lambda t: max(1 - t / 720, 0), lambda t: exp(-t / 480)], ids=["even", "fading"]
)
def test_a_warm_up_of_over_ten_minutes_is_never_slow(still_cold):
    pod = Pod()
    fleet = among(pod)
    while fleet.now < 900:
        pod.slowdown = 1 + still_cold(fleet.now)
        fleet.run(DEFAULT.interval)
    assert PodState.SLOW not in pod.states


def slow_and_cold(fleet, pod):
    """Twice as slow as its peers for good, and cold besides until 4 minutes after its grace."""
    cool(fleet, pod, 4, 2.2, DEFAULT.grace + 240)


def test_a_warm_up_hides_no_slow_gpu_where_the_peers_needed_only_their_grace():
    pod = Pod()
    fleet = among(pod)
    slow_and_cold(fleet, pod)
    assert PodState.WARMING in {verdict.state for verdict in pod.verdicts[-12:]}
    assert pod.state is PodState.SLOW
    assert "raise --grace" in pod.verdict.reason

    cool(fleet, pod, 2.2, 1.2, 200)
    assert "raise --grace" in pod.verdict.reason


@pytest.mark.parametrize("warmed_late", [2, 5])
def test_a_model_that_is_known_to_warm_slowly_is_left_to_it(warmed_late):
    pod = Pod(rate=0)
    fleet = among(pod)
    for step in range(100):
        for peer in fleet.pods[-warmed_late:]:
            peer.slowdown = 1.6 - 0.6 * (step + 1) / 100
        fleet.run(DEFAULT.interval)
    pod.rate = 20
    slow_and_cold(fleet, pod)
    assert pod.state is PodState.WARMING
    assert not any(PodState.SLOW in each.states for each in fleet.pods)


@pytest.mark.parametrize(
    "peers", [{"earlier_requests": 100_000}, {"peers": 2}], ids=["unwatched", "too few"]
)
def test_only_peers_that_saw_their_own_warm_up_can_cut_another_short(peers):
    pod = Pod()
    slow_and_cold(among(pod, **peers), pod)
    assert pod.state is PodState.WARMING


def test_a_minority_of_peers_cannot_cut_a_warm_up_short():
    pod = Pod()
    fleet = among(pod, peers=8)
    for peer in fleet.pods[-5:]:
        peer.earlier_requests = 100_000
    slow_and_cold(fleet, pod)
    assert pod.state is PodState.WARMING


def test_a_steep_warm_up_is_left_to_finish():
    pod = Pod()
    fleet = among(pod)
    cool(fleet, pod, 10, 1, 390)
    pod.slowdown = 1
    fleet.run(120)
    assert PodState.SLOW not in pod.states
    assert pod.state is PodState.HEALTHY


def test_a_pod_that_settles_at_a_slow_speed_is_flagged():
    pod = Pod()
    fleet = among(pod)
    cool(fleet, pod, 3, 1.5, 200)
    fleet.run(240)
    assert pod.state is PodState.SLOW


@pytest.mark.parametrize(
    ("own", "slow"),
    [
        ({"gpu": replace(L4, clock_reasons=frozenset([ClockReason.POWER_BRAKE]))}, True),
        ({"queue_seconds": 0.2}, True),
        ({"gpu": replace(L4, clock_reasons=frozenset([ClockReason.SW_POWER_CAP]))}, False),
        ({"gpu": replace(L4, memory_used_bytes=2**32, utilization_ratio=0.9)}, False),
        ({"gpu": replace(L4, compute_processes=2)}, False),
        ({"gpu": replace(L4, compute_processes=2, memory_used_bytes=2**32)}, True),
        ({"gpu": replace(L4, remap_pending=True)}, False),
        ({"gpu": replace(L4, xids=(XidRecord(119, 1, 0.0),))}, True),
        ({"gpu": replace(L4, xids=(XidRecord(63, 1, 0.0),))}, False),
        ({"queue_seconds": 0.035}, False),
    ],
    ids=[
        *("a power brake", "a queue while idle", "the power cap", "tuning takes memory"),
        *("an idle process", "a second tenant", "an old memory error"),
        *("a hardware XID", "the XID of a repair", "a cold model's queue"),
    ],
)
def test_warming_excuses_only_what_a_cold_model_causes(own, slow):
    usual = {"config": config(device="gpu0"), "gpu": L4}
    pod = Pod(**usual | own)
    cool(among(pod, **usual), pod, 2.5, 1.6, 350)
    assert pod.state is (PodState.SLOW if slow else PodState.WARMING)


AT_SPEED = replace(L4, sm_clock_hertz=2e9)
HOT = replace(AT_SPEED, clock_reasons=frozenset([ClockReason.SW_THERMAL]))
FAULTED = replace(AT_SPEED, xids=(XidRecord(119, 1, 0.0),))


def cold_on_a_faulty_gpu(gpu, cost, cold_seconds):
    """Until 4 minutes after its grace, or the end of its warm-up if that is later."""
    pod = Pod(config=config(device="gpu0"), gpu=gpu)
    fleet = among(pod, config=pod.config, gpu=AT_SPEED)
    cool(fleet, pod, 1.6 * cost, cost, cold_seconds)
    pod.slowdown = cost
    fleet.run(DEFAULT.grace + 240 - fleet.now)
    return pod, fleet


@pytest.mark.parametrize(
    "gpu", [replace(HOT, sm_clock_hertz=1.85e9), FAULTED], ids=["a little heat", "an XID"]
)
def test_a_fault_that_costs_little_is_not_blamed_for_the_end_of_a_warm_up(gpu):
    pod, fleet = cold_on_a_faulty_gpu(gpu, 1.08, 480)
    fleet.run(240)
    assert PodState.SLOW not in pod.states
    assert pod.state is PodState.HEALTHY


@pytest.mark.parametrize(
    ("gpu", "cold_seconds", "state"),
    [
        (replace(HOT, sm_clock_hertz=1.5e9), 360, PodState.SLOW),
        (FAULTED, 360, PodState.WARMING),
        (FAULTED, 240, PodState.SLOW),
        (AT_SPEED, 240, PodState.WARMING),
    ],
    ids=["the clock shows the cost", "still fading", "levelled off", "no sign"],
)
def test_a_sign_ends_a_mild_warm_up_once_it_is_seen_to_cost(gpu, cold_seconds, state):
    pod, _ = cold_on_a_faulty_gpu(gpu, 1.33, cold_seconds)
    assert pod.state is state


BRAKED = replace(AT_SPEED, clock_reasons=frozenset([ClockReason.POWER_BRAKE]))


def test_a_sign_ends_a_warm_up_though_traffic_comes_and_goes():
    pod = Pod(config=config(device="gpu0"), gpu=BRAKED)
    fleet = among(pod, peers=2, config=pod.config, gpu=AT_SPEED)
    while fleet.now < 420:
        for each in fleet.pods:
            each.rate = 20 if fleet.now % 150 < 60 else 0
        pod.slowdown = 2 + 6 * exp(-fleet.now / 300)
        fleet.run(DEFAULT.interval)
    assert PodState.SLOW in pod.states


def test_a_sign_ends_a_warm_up_that_has_a_long_tail():
    usual = {"config": config(device="gpu0"), "gpu": AT_SPEED, "tap": True, "rate": 30}
    pod = Pod(**usual | {"gpu": BRAKED, "tail_seconds": 0.4})
    cool(among(pod, **usual), pod, 1.19, 1.06, 400)
    assert PodState.SLOW in pod.states


def test_a_pod_that_was_faster_before_is_not_warming():
    pod = Pod()
    fleet = among(pod).run(400)
    cool(fleet, pod, 2.5, 1.6, 200)
    assert pod.state is PodState.SLOW


@pytest.mark.parametrize("step_seconds", [60, 90, 120])
def test_a_pod_that_warms_in_steps_is_never_slow(step_seconds):
    pod = Pod()
    fleet = among(pod)
    for began in range(0, 720, step_seconds):
        pod.slowdown = max(2 - began / 600, 1)
        fleet.run(step_seconds)
    assert PodState.SLOW not in pod.states


def test_a_lone_pod_does_not_keep_its_cold_windows_as_history():
    pod = Pod()
    fleet = Fleet([pod])
    cool(fleet, pod, 2, 1, 400)
    fleet.run(300)
    pod.slowdown = 1.35
    fleet.run(240)
    assert pod.state is PodState.SLOW


def test_grace_runs_from_the_first_request():
    pod = Pod(rate=0)
    fleet = among(pod).run(600)
    assert (pod.state, pod.verdict.reason) == (PodState.UNSCORED, "ranker: No requests yet.")
    pod.rate, pod.slowdown = 20, 10
    fleet.run(115)
    pod.slowdown = 1
    assert pod.state is PodState.WARMING
    fleet.run(90)
    assert pod.state is PodState.HEALTHY
    assert max(verdict.score or 0 for verdict in pod.verdicts) < 0.2


def test_a_sidecar_that_starts_late_skips_the_grace_and_a_reload_brings_it_back():
    pod = Pod(earlier_requests=100_000)
    fleet = among(pod, earlier_requests=100_000).run(80)
    assert pod.state is PodState.HEALTHY
    pod.load, pod.earlier_requests = 1, 0
    fleet.run(100)
    assert pod.state is PodState.WARMING
