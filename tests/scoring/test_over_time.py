"""History, stalls and the other things that take time."""

import pytest

from exporter.analysis.activity import TritonState
from exporter.analysis.scoring import Observation, PodScorer
from exporter.analysis.verdict import PodState, Reason
from tests.scoring.fleet import DEFAULT, QUICK, Fleet, Pod, among, config


@pytest.mark.parametrize("peers", [0, 5])
def test_slowed_mid_life_it_is_flagged_stays_flagged_and_clears(peers):
    pod = Pod()
    fleet = among(pod, peers).run(400)
    assert pod.state is PodState.HEALTHY
    pod.slowdown = 1.3
    fleet.run(240)
    pod.verdicts.clear()
    fleet.run(1800)
    assert pod.states == {PodState.SLOW}
    assert pod.ratio(baseline="history") == pytest.approx(1.3, abs=0.03)
    pod.slowdown = 1
    fleet.run(270)
    assert pod.state is PodState.HEALTHY
    assert pod.verdict.causes == ()


def test_a_lone_pod_says_what_it_cannot_see():
    pod = Pod(slowdown=2)
    fleet = Fleet([pod]).run(195)
    assert pod.state is PodState.UNSCORED
    assert "No baseline yet" in pod.verdict.reason
    fleet.run(60)
    assert pod.state is PodState.HEALTHY
    assert "no peers, so it may have been slow from birth" in pod.verdict.reason


def test_a_slow_drift_does_not_become_the_baseline():
    pod = Pod()
    fleet = Fleet([pod]).run(600)
    for _ in range(40):
        pod.slowdown += 0.01
        fleet.run(120)
    assert pod.state is PodState.SLOW


@pytest.mark.parametrize("slowdown", [1.5, 2.5])
def test_a_fleet_that_slows_together_is_a_regression_and_no_pod_is_slow(slowdown):
    fleet = among(Pod()).run(400)
    for pod in fleet.pods:
        pod.slowdown = slowdown
    fleet.run(300)
    assert all(pod.state is PodState.HEALTHY for pod in fleet.pods)
    assert all(pod.codes == {"regression"} for pod in fleet.pods)
    for pod in fleet.pods:
        pod.reachable = False
    fleet.run(600)
    assert not any(PodState.SLOW in pod.states for pod in fleet.pods)


def test_a_regression_outlasts_the_restart_of_a_peer_that_then_knows_no_better():
    fleet = among(Pod(), peers=2).run(400)
    for pod in fleet.pods:
        pod.slowdown = 2
    fleet.run(300)
    fleet.pods[2].load += 1
    fleet.run(900)
    assert [pod.verdict.code for pod in fleet.pods[:2]] == [Reason.SLOWED_WITH_PEERS] * 2


def test_a_short_fault_is_not_held_for_long_once_its_traffic_is_withdrawn():
    pod = Pod()
    fleet = among(pod).run(1300)
    pod.slowdown = 2
    fleet.run(90)
    assert pod.state is PodState.SLOW
    pod.rate = 0
    fleet.run(240)
    assert pod.state is not PodState.SLOW


@pytest.mark.parametrize(("seconds", "state"), [(30, PodState.SLOW), (400, PodState.WARMING)])
def test_after_a_long_outage_a_model_has_its_grace_again(seconds, state):
    pod = Pod()
    fleet = among(pod).run(1500)
    pod.triton = TritonState.DOWN
    fleet.run(seconds)
    pod.triton, pod.slowdown = TritonState.UP, 2
    fleet.run(100)
    assert pod.state is state


def test_a_pod_born_slow_does_not_pass_for_healthy_once_its_peers_are_gone():
    pod = Pod(slowdown=2)
    fleet = among(pod).run(400)
    for peer in fleet.pods:
        peer.reachable = False
    fleet.run(900)
    assert PodState.HEALTHY not in pod.states
    assert pod.state is PodState.UNSCORED


def test_history_learnt_before_peers_showed_it_slow_is_dropped():
    pod = Pod(slowdown=2)
    fleet = among(pod, reachable=False).run(300)
    assert pod.state is PodState.HEALTHY
    for reachable, state in ((True, PodState.SLOW), (False, PodState.UNSCORED)):
        for peer in fleet.pods:
            peer.reachable = reachable
        fleet.run(690)
        assert pod.state is state


@pytest.mark.parametrize("settings", [DEFAULT, QUICK], ids=["default", "quick"])
def test_one_hiccup_raises_no_alarm(settings):
    pod = Pod()
    fleet = among(pod, settings=settings).run(6 * settings.window)
    pod.verdicts.clear()
    pod.slowdown = 50
    fleet.run(settings.interval)
    pod.slowdown = 1
    fleet.run(3 * settings.window)
    assert pod.states == {PodState.HEALTHY}


def test_growing_inputs_do_not_convict_by_way_of_history():
    pods = [Pod(config=config(variable_dims=True), slowdown=1.034**step) for step in range(10)]
    fleet = Fleet(pods).run(400)
    pods[2].width, pods[2].queue_seconds = 1.3, 0.0145
    fleet.run(300)
    assert pods[2].state is PodState.SUSPECT


def spread_out():
    return [Pod(slowdown=1.034**step) for step in range(10)]


def test_a_pod_that_slows_alone_is_flagged_though_its_peers_are_spread_widely():
    pods = spread_out()
    fleet = Fleet(pods).run(400)
    pods[2].slowdown *= 1.35
    fleet.run(240)
    assert [pod.state is PodState.SLOW for pod in pods] == [False] * 2 + [True] + [False] * 7
    assert "earlier on this pod" in pods[2].verdict.reason


def test_a_regression_does_not_condemn_the_slower_pods_of_a_wide_spread():
    pods = spread_out()
    fleet = Fleet(pods).run(400)
    for pod in pods:
        pod.slowdown *= 1.5
    fleet.run(300)
    assert not any(PodState.SLOW in pod.states for pod in pods)
    assert all(pod.codes == {"regression"} for pod in pods)


@pytest.mark.parametrize(
    ("slowed", "code"), [(1, Reason.SLOWER_THAN_BEFORE), (6, Reason.SLOWED_WITH_PEERS)]
)
def test_a_pod_with_unlike_work_is_not_blamed_for_what_its_peers_suffer_too(slowed, code):
    usual = {"config": config(variable_dims=True), "tap": True}
    pod = Pod(**usual, width=3)
    fleet = among(pod, **usual).run(400)
    for each in fleet.pods[:slowed]:
        each.slowdown = 1.5
    fleet.run(300)
    assert pod.verdict.code is code


def test_too_few_requests_leave_it_unscored():
    pod = Pod()
    fleet = among(pod).run(300)
    pod.rate = 0
    fleet.run(90)
    assert pod.state is PodState.UNSCORED
    assert "Too few requests" in pod.verdict.reason
    assert pod.verdict.score is None


@pytest.mark.parametrize(
    ("model", "why"),
    [
        (config(decoupled=True), "hand-off"),
        (config(backend="tensorrtllm"), "hand-off"),
        (config(ensemble=True), "steps"),
        (None, "config is unknown"),
    ],
)
def test_some_models_are_never_scored(model, why):
    pod = Pod(config=model, slowdown=3)
    among(pod, config=model).run(400)
    assert pod.states == {PodState.UNSCORED}
    assert why in pod.verdict.reason


@pytest.mark.parametrize("triton", [TritonState.STARTING, TritonState.DOWN])
def test_tritons_absence_is_a_state_and_a_blip_costs_no_history(triton):
    pod = Pod()
    fleet = Fleet([pod]).run(300)
    pod.triton = triton
    fleet.run(10)
    assert (pod.state.value, pod.verdict.score) == (triton.value, None)
    assert not pod.scorer.summary.models
    pod.triton = TritonState.UP
    fleet.run(5)
    assert pod.state is PodState.HEALTHY


def test_no_models():
    verdict = PodScorer(DEFAULT).observe(Observation(0, TritonState.UP))
    assert (verdict.state, verdict.reason) == (PodState.UNSCORED, "No model is loaded.")


@pytest.mark.parametrize("work", [{"pending": 3}, {"in_flight": 1, "tap": True}])
def test_waiting_work_with_nothing_finishing_is_a_stall(work):
    pod = Pod()
    fleet = Fleet([pod]).run(200)
    vars(pod).update(work, rate=0)
    fleet.run(55)
    assert pod.state is not PodState.STALLED
    fleet.run(15)
    assert (pod.state, pod.codes) == (PodState.STALLED, {"stalled"})
    pod.rate = 20
    fleet.run(5)
    assert pod.state is not PodState.STALLED


@pytest.mark.parametrize(
    "own",
    [
        {"slowdown": 4000, "pending": 3},
        {"config": config(sequence=True), "pending": 3},
        {"config": config(decoupled=True), "in_flight": 3, "tap": True},
    ],
    ids=["executions take a minute", "sequences wait for a slot", "a stream is open"],
)
def test_not_a_stall(own):
    pod = Pod(**own)
    fleet = Fleet([pod]).run(20)
    pod.rate = 0
    fleet.run(150)
    assert PodState.STALLED not in pod.states


@pytest.mark.parametrize(
    ("slowdowns", "codes"),
    [((1, 1.2, 1), set()), ((1, 2, 1), {"slow_instance"}), ((1, None, 1), {"starved_instance"})],
)
def test_one_instance_among_its_siblings(slowdowns, codes):
    pod = Pod(tap=True, config=config(3), instance_slowdowns=slowdowns)
    fleet = Fleet([pod]).run(300)
    assert pod.codes == codes
    assert all("ranker_0_1 on cpu" in finding.message for finding in pod.verdict.findings)
    pod.instance_slowdowns = (1, 1, 1)
    fleet.run(360)
    assert not pod.codes


def test_a_slow_pod_keeps_its_cause_through_a_stall():
    pod = Pod(slowdown=2)
    fleet = among(pod).run(400)
    causes = pod.verdict.causes
    pod.rate, pod.pending = 0, 5
    fleet.run(80)
    assert (pod.state, pod.verdict.causes) == (PodState.STALLED, ())
    pod.pending = 0
    fleet.run(20)
    assert pod.state is PodState.SLOW
    assert pod.verdict.causes[0].cause is causes[0].cause


def test_a_pod_that_is_about_to_clear_says_why_it_is_still_slow():
    pod = Pod(slowdown=2)
    fleet = among(pod).run(400)
    pod.slowdown = 1
    fleet.run(75)
    assert pod.state is PodState.SLOW
    assert "It was slow a moment ago" in pod.verdict.reason
