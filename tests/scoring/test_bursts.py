"""A burst fills a pod's instances. It must neither hide a slow pod nor condemn a healthy one."""

import pytest

from exporter.analysis.scoring.compute import ComputeBaseline
from exporter.analysis.verdict import PodState, Reason
from exporter.readings.distributions import size_bucket
from exporter.readings.peers import SizeCost, Workload
from tests.scoring.fleet import Fleet, Pod, among, config

CALM = {"rate": 20, "sizes": (1, 2, 4), "pending": 0}
FULL = {"rate": 7.3, "sizes": (64,), "pending": 500}  # batches that no peer runs, back to back


def test_a_slow_pod_is_flagged_on_time_though_a_burst_hid_it_for_a_while():
    pod = Pod(slowdown=1.5)
    fleet = among(pod, sizes=(1,)).run(150)
    vars(pod).update(FULL, rate=4.9)
    fleet.run(70)
    assert PodState.HEALTHY not in pod.states
    vars(pod).update(CALM)
    fleet.run(140)
    assert pod.state is PodState.SLOW


def test_queue_decay_is_not_forgotten_while_instances_are_busy():
    pod = Pod(queue_seconds=0.05)
    fleet = among(pod).run(160)
    vars(pod).update(FULL)
    fleet.run(60)
    assert PodState.SLOW not in pod.states
    vars(pod).update(CALM)
    fleet.run(45)
    assert pod.state is PodState.SLOW


def test_short_backlogs_are_not_queue_decay_though_instances_idle_on_average():
    pod = Pod()
    fleet = among(pod, rate=35).run(200)
    for _ in range(30):
        vars(pod).update(rate=75, queue_seconds=0.5)
        fleet.run(5)
        vars(pod).update(rate=20, queue_seconds=0.001)
        fleet.run(10)
    assert pod.ratio("queue") > 20
    assert not pod.states & {PodState.SUSPECT, PodState.SLOW}


def test_one_lucky_execution_does_not_price_an_overloaded_pods_batches():
    """Modelled on a healthy H200, at a third of its capacity and beyond all of it."""
    sizes = [(0, 334, 334, 1.68), (1, 314, 628, 2.57), (3, 7, 28, 0.099), (5, 1, 6, 0.014)]
    peer = Workload(9, 700, 78, tuple(SizeCost(*each) for each in sizes), contention=0.9)
    own = Workload(9, 2140, 250, (SizeCost(7, 403, 3224, 72.0),), contention=0.9)
    seen = ComputeBaseline(own, [peer] * 5, config(8, "gpu0"), 1.2).compare(own)
    assert seen.score < 0 < 1 < seen.score + seen.doubt


@pytest.mark.parametrize(("large", "small"), [(2, 3), (7, 9), (10, 6), (5, 11)])
@pytest.mark.parametrize("slowdown", [1.0, 1.5])
def test_peers_that_share_no_batch_size_set_no_price_for_each_other(large, small, slowdown):
    """Those with large batches are also busier, so each of their executions is stretched more."""

    def at(rows, running, slowdown=1.0):
        each = 0.01 * rows * (1 + 0.4 * running) * slowdown
        count = round(60 * running / each)
        cost = SizeCost(size_bucket(rows), count, count * rows, 60 * running)
        return Workload(60, count, count / 60, (cost,), contention=0.4)

    references = [at(32, 4.0)] * large + [at(1, 1.0)] * small
    own = at(1, 1.0, slowdown)
    seen = ComputeBaseline(own, references, config(35, "gpu0"), 1.2).compare(own)
    assert seen.solo_ratio == pytest.approx(slowdown, rel=0.01)


def test_peers_that_were_always_too_full_to_measure_contention_are_no_baseline():
    full = Workload(60, 9000, 150, (SizeCost(0, 9000, 9000, 2100.0),), contention_guess=0.7)
    steady = Workload(60, 6000, 100, (SizeCost(0, 6000, 6000, 120.0),), contention=0.5)
    baseline = ComputeBaseline(steady, [full] * 2 + [steady] * 3, config(35, "gpu0"), 1.2)
    assert baseline.used == (2, 3, 4)


@pytest.mark.parametrize(("rate", "remembered"), [(20, True), (150, False)])
def test_a_window_with_more_busy_time_than_there_is_stays_out_of_the_history(rate, remembered):
    pod = Pod(rate=rate, config=config(1, "gpu0", backend="tensorrt"))
    Fleet([pod]).run(400)
    assert bool(pod.scorer.models[pod.key].timings.history.windows) == remembered


def test_saturated_tensorrt_peers_do_not_convict_a_pod_with_time_to_spare():
    """Without the tap they report twice the busy time that their one instance has."""
    calm = Workload(60, 2400, 40, (SizeCost(0, 2400, 2400, 45.0),), contention=0.5)
    full = Workload(60, 6400, 107, (SizeCost(0, 6400, 6400, 120.0),), contention=0.5)
    tensorrt = config(1, "gpu0", backend="tensorrt")
    seen = ComputeBaseline(calm, [full] * 9 + [calm] * 7, tensorrt, 1.2).compare(calm)
    assert seen.ratio == pytest.approx(1)


@pytest.mark.parametrize(
    ("decayed", "code"), [(1, Reason.SLOWER_THAN_BEFORE), (6, Reason.SLOWED_WITH_PEERS)]
)
def test_history_judges_the_queue_of_a_pod_far_busier_than_its_peers(decayed, code):
    pod = Pod(rate=45)
    fleet = among(pod, rate=15).run(400)
    for each in fleet.pods[:decayed]:
        each.queue_seconds = 0.08
    fleet.run(240)
    assert pod.verdict.code is code


def test_a_queue_that_the_whole_fleet_has_does_not_convict_its_busiest_pod():
    pod, newcomer = Pod(rate=45), Pod(rate=0)
    fleet = Fleet([pod, newcomer, Pod(rate=15), Pod(rate=15)]).run(400)
    newcomer.rate = 15  # with no history, it cannot report that it has slowed too
    for each in fleet.pods:
        each.queue_seconds = 0.08
    fleet.run(480)
    assert PodState.SLOW not in pod.states


@pytest.mark.parametrize(("rate", "state"), [(20, PodState.SLOW), (60, PodState.UNSCORED)])
def test_beside_unlike_peers_history_convicts_only_at_a_load_that_it_knows(rate, state):
    usual = {"config": config(35, "gpu0", variable_dims=True), "tap": True}
    pod = Pod(**usual, width=2)
    fleet = among(pod, **usual).run(400)
    pod.rate, pod.slowdown = rate, 1.5
    fleet.run(240)
    assert pod.state is state
