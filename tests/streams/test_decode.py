"""The stage `decode`, stalled streams and a streaming neighbour, on a fake clock."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pytest

from exporter.analysis.activity import ModelActivity, TritonState
from exporter.analysis.scoring import Observation, PodScorer
from exporter.analysis.scoring.signals.decode import DecodeSignal
from exporter.analysis.scoring.steps import Steps, fit_steps
from exporter.analysis.verdict import PodState, Reason
from exporter.readings.config import ModelConfig
from exporter.readings.distributions import BatchCost, Histogram, size_bucket
from exporter.readings.identity import ModelKey
from exporter.readings.peers import StepCost
from exporter.readings.streams import TAP, VLLM, Streams, Timing
from tests.scoring.fleet import DEFAULT, Fleet, Pod, config

DECOUPLED = config(decoupled=True)


@dataclass
class Engine(Pod):
    """A step costs 10 ms, and 0.6 ms for each stream with an ordinary prompt."""

    streams: float = 10
    prompts: float = 1
    source: str = TAP
    hung: bool = False
    curve: Callable[[int], float] | None = None  # another cost, by streams alone
    request_seconds: float = 4
    config: ModelConfig | None = field(default=DECOUPLED)

    def activity(self, seconds, chance):
        streams = max(round(self.streams * self.slowdown * chance.uniform(0.7, 1.3)), 1)
        size = streams * self.prompts * chance.uniform(0.8, 1.2)
        step = self.curve(streams) if self.curve else 0.01 + 0.0004 * streams + 0.0002 * size
        step *= self.slowdown * chance.gauss(1, 0.01)
        gaps, ended = (0, 0) if self.hung else (round(seconds / step) * streams, 10)
        steps = BatchCost(gaps, gaps * streams, gaps * step, round(gaps * size * 1000))
        timings = {
            "gap": Timing((), Histogram((gaps,), steps.seconds)),
            "request": Timing((), Histogram((ended,), ended * self.request_seconds)),
        }
        gain = Streams(
            self.source,
            timings,
            streams if self.source == TAP else None,
            endings={"completed": ended, "canceled": 1},
            steps={size_bucket(streams): steps} if gaps else {},
        )
        return ModelActivity(
            self.key, seconds, self.config, requests=ended, executions=10, streams=gain
        )


def among(pod, peers=4, **usual):
    return Fleet([pod, *(Engine(**usual) for _ in range(peers))])


@pytest.mark.parametrize("usual", [{}, {"source": VLLM}, {"source": VLLM, "config": None}], ids=str)
def test_a_pod_that_decodes_slowly_is_slow_though_it_holds_more_streams(usual):
    pod = Engine(slowdown=1.4, **usual)
    fleet = among(pod, **usual).run(360)

    verdict = pod.verdict
    assert (verdict.code, verdict.slowdown.stage) == (Reason.SLOWER_THAN_PEERS, "decode")
    assert verdict.slowdown.ratio == pytest.approx(1.4, abs=0.06)
    assert "A decode step takes" in verdict.reason
    assert "on 4 peers" in verdict.reason
    assert {each.state for each in fleet.pods[1:]} == {PodState.HEALTHY}


@pytest.mark.parametrize("unlike", [{"streams": 22}, {"prompts": 4}, {"streams": 3}], ids=str)
def test_more_streams_or_longer_prompts_are_no_fault(unlike):
    pod = Engine(**unlike)
    among(pod).run(540)

    assert pod.states <= {PodState.WARMING, PodState.UNSCORED, PodState.HEALTHY}


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"slowdown": 2.5}, Reason.SLOWED_WITH_PEERS),
        ({"streams": 40}, Reason.AS_EXPECTED),
        ({"prompts": 5}, Reason.AS_EXPECTED),
    ],
    ids=str,
)
def test_engines_that_all_decode_more_slowly_say_so_unless_their_work_grew(change, code):
    fleet = among(Engine(), peers=2).run(400)
    for pod in fleet.pods:
        vars(pod).update(change)
    fleet.run(400)

    assert {pod.verdict.code for pod in fleet.pods} == {code}


def test_peers_that_only_ever_held_one_stream_do_not_know_the_price_of_two():
    usual = {"curve": lambda streams: 0.016 * streams}
    pod = Engine(streams=2, **usual)
    among(pod, streams=1, **usual).run(540)

    assert PodState.SLOW not in pod.states


def test_a_steps_cost_may_bend_upwards_past_the_peers_streams():
    usual = {"curve": lambda streams: 0.001 * max(streams, 12)}
    pod = Engine(streams=24, **usual)
    among(pod, peers=3, streams=12, **usual).run(900)

    assert PodState.SLOW not in pod.states


def test_a_slow_spell_does_not_tilt_a_pods_plane():
    usual = [Steps(n, 8 + n % 5, 0, 0.01 + 0.0004 * (8 + n % 5), 1) for n in range(40)]
    plane = fit_steps(usual, None, latest_since=0)
    piled_up = [Steps(40 + n, 20, 0, 2 * 0.018, 1) for n in range(5)]

    after = fit_steps([*piled_up, *usual], plane, latest_since=0)

    assert after.by_streams == pytest.approx(plane.by_streams)


@dataclass
class Shared(Engine):
    """Its steps take turns with those of another model."""

    def activities(self, seconds, chance):
        ranker = Pod(rate=50, key=ModelKey("other", "1"), config=config(device="gpu0"))
        return self.activity(seconds, chance), ranker.activity(seconds, chance)


@pytest.mark.parametrize(("kind", "slow"), [(Shared, False), (Engine, True)])
def test_another_model_on_its_gpu_may_slow_an_engines_steps(kind, slow):
    pod = kind(slowdown=1.5)
    among(pod).run(400)

    assert (PodState.SLOW in pod.states) == slow


def bent(streams):
    return 0.005 + 0.004 * streams**0.5


def test_peers_at_other_loads_do_not_let_two_slow_pods_excuse_each_other():
    slow = [Engine(slowdown=1.4, curve=bent) for _ in range(2)]
    healthy = [Engine(streams=n, curve=bent) for n in (2, 10, 10, 10, 10, 10, 10, 30, 50)]
    Fleet([*slow, *healthy]).run(360)

    assert {pod.state for pod in slow} == {PodState.SLOW}
    assert not any(PodState.SLOW in pod.states for pod in healthy)


def test_a_backlog_that_drains_does_not_hide_a_warm_ups_fall():
    signal = DecodeSignal(DEFAULT)
    tangent = StepCost(9, 1, bent(9), by_streams=0.006 / bent(9))
    signal.peers = [(PodScorer(DEFAULT).summary, tangent)]
    ratios = [1.6 - tick / 100 for tick in range(28)]
    for tick, ratio in enumerate(ratios):
        assert bool(signal.slowdowns(signal.trend)) == (5 * (tick - 1) >= DEFAULT.grace)
        signal.trend.append(Steps(5 * tick, 36 - tick, 0, ratio * bent(36 - tick), 1))

    assert [each.ratio for each in signal.slowdowns(signal.trend)] == pytest.approx(ratios)


def test_a_slow_pod_with_far_more_streams_than_any_peer_is_not_called_healthy():
    pod = Engine(streams=80, slowdown=1.1)
    among(pod).run(300)

    assert pod.verdict.code is Reason.NO_COMPARABLE_WORK


def test_a_pod_that_warms_for_seven_minutes_is_never_slow():
    pod = Engine()
    fleet = among(pod)
    for half_minute in range(24):
        pod.slowdown = 1 + 0.9 * max(1 - half_minute / 14, 0)
        fleet.run(30)

    assert (PodState.SLOW not in pod.states, pod.state) == (True, PodState.HEALTHY)


def test_a_fleet_that_slows_at_once_has_no_slow_pod():
    fleet = among(Engine(), peers=3).run(600)
    for pod in fleet.pods:
        pod.slowdown = 2

    assert not any(PodState.SLOW in pod.states for pod in fleet.run(180).pods)


def test_steps_from_the_tap_are_not_held_against_vllms_which_include_prefill():
    pod = Engine(source=VLLM, slowdown=1.5)
    among(pod).run(300)

    assert pod.verdict.code is Reason.NO_BASELINE


@pytest.mark.parametrize(("request_seconds", "soon"), [(4, True), (60, False)])
def test_open_streams_of_which_none_advances_are_a_stall(request_seconds, soon):
    """Hand-offs and cancellations go on meanwhile. An unstreamed request is long silent."""
    pod = Engine(request_seconds=request_seconds)
    fleet = among(pod).run(300)
    pod.hung = True
    fleet.run(70)

    assert (pod.state is PodState.STALLED) == soon
    assert fleet.run(300).pods[0].state is PodState.STALLED


def test_an_engines_steps_count_in_its_neighbours_load():
    chance, scorer = Fleet([]).chance, PodScorer(DEFAULT)
    ranker, engine = Pod(config=config(device="gpu0")), Engine(key=ModelKey("llm", "1"))
    for tick in range(60):
        models = tuple(each.activity(5, chance) for each in (ranker, engine))
        scorer.observe(Observation(5.0 * tick, TritonState.UP, models=models))

    workload = scorer.models[ranker.key].timings.workload
    busy = workload.busy_seconds / workload.seconds
    assert workload.device_share == pytest.approx(busy / (busy + 1), rel=0.1)
    (steps,) = scorer.summary.steps.values()
    assert steps.neighbours_busy == pytest.approx(busy, rel=0.1)


def test_a_tapped_engine_with_no_request_yet_is_not_told_to_add_the_tap():
    idle = ModelActivity(ModelKey("llm", "1"), 5, DECOUPLED, streams=Streams(TAP, {}, 0))

    verdict = PodScorer(DEFAULT).observe(Observation(5, TritonState.UP, models=(idle,)))

    assert verdict.code is Reason.TOO_FEW_REQUESTS
