"""Ordinary things that make a healthy pod look slow, or a slow one look fine."""

from dataclasses import replace

import pytest

from exporter.analysis.scoring.history import History
from exporter.analysis.verdict import PodState, Reason
from exporter.readings.config import ModelConfig
from exporter.readings.identity import ModelKey
from exporter.readings.peers import SizeCost, Workload
from exporter.triton_schema import model_config_pb2
from tests.scoring.fleet import DEFAULT, Fleet, Pod, among, config


def test_longer_inputs_leave_a_lone_pod_without_the_tap_only_suspect():
    pod = Pod(config=config(variable_dims=True))
    fleet = Fleet([pod]).run(600)
    pod.width = 2.3
    fleet.run(300)
    assert pod.verdict.code is Reason.INPUTS_UNKNOWN
    assert PodState.SLOW not in pod.states


def test_longer_strings_are_more_work():
    message = model_config_pb2.ModelConfig(input=[{"data_type": "TYPE_STRING", "dims": [1]}])
    strings = config(string_inputs=ModelConfig.from_message(message).string_inputs)
    pod = Pod(config=strings, width=1.5, tap=True)
    among(pod, config=strings, tap=True).run(500)
    assert pod.state is PodState.UNSCORED


@pytest.mark.parametrize("peers", [0, 5])
def test_a_batch_size_that_is_dear_on_every_pod_makes_none_slow(peers):
    class Padded(Pod):
        def activity(self, seconds, chance):
            served = super().activity(seconds, chance)
            costs = {
                bucket: cost._replace(
                    seconds=cost.seconds * (4 if cost.rows >= 8 * cost.executions else 1)
                )
                for bucket, cost in served.costs.items()
            }
            return replace(served, costs=costs)

    fleet = Fleet([Padded(sizes=(1, 2, 8), rate=10) for _ in range(peers + 1)]).run(600)
    assert all(pod.state is PodState.HEALTHY for pod in fleet.pods)


def test_a_cold_cache_is_not_queueing():
    cached = config(cached=True)
    pod = Pod(config=cached, rate=55, queue_seconds=0.018)
    among(pod, config=cached, rate=55, requests_per_batch=5, queue_seconds=0.018 / 5).run(500)
    assert pod.state is PodState.HEALTHY


@pytest.mark.parametrize("decoupled", [False, True])
def test_a_model_loaded_beside_it_does_not_make_it_slow(decoupled):
    pod = Pod(config=config(1, "gpu0"), rate=10, slowdown=1.1)
    fleet = Fleet([pod]).run(700)
    neighbour = Pod(
        key=ModelKey("new", "1"), config=config(1, "gpu0", decoupled=decoupled), rate=30
    )
    pod.slowdown = 1.7
    neighbour.slowdown = 0.001 if decoupled else 1.7  # a hand-off takes no time
    observe = pod.scorer.observe
    pod.scorer.observe = lambda seen: observe(
        replace(seen, models=(*seen.models, neighbour.activity(5, fleet.chance)))
    )
    fleet.run(400)
    assert PodState.SLOW not in pod.states


def test_a_restarted_sidecar_is_patient_until_it_has_timed_an_execution():
    pod = Pod(rate=0, tap=True, in_flight=1, earlier_requests=500)
    fleet = Fleet([pod]).run(DEFAULT.window + 30)
    assert PodState.STALLED not in pod.states
    fleet.run(DEFAULT.grace)
    assert pod.state is PodState.STALLED


@pytest.mark.parametrize("offset", [0, 5, 10])
def test_traffic_that_comes_once_a_minute_is_scored(offset):
    pods = [Pod(slowdown=2, rate=0), *(Pod(rate=0) for _ in range(4))]
    fleet = Fleet(pods).run(offset)
    for rate, seconds in [(30, 10), (0, 50)] * 8:
        for pod in pods:
            pod.rate = rate
        fleet.run(seconds)
    assert [pod.state for pod in pods] == [PodState.SLOW, *[PodState.HEALTHY] * 4]


def test_bad_requests_are_no_load():
    class Refusing(Pod):
        def activity(self, seconds, chance):
            served = super().activity(seconds, chance)
            return replace(served, failures=served.requests)

    usual = {"contention": 0.8, "config": config(4, "gpu0"), "rate": 30}
    pod = Refusing(slowdown=1.3, **usual)
    among(pod, **usual).run(500)
    assert pod.ratio() > 1.3


def test_history_takes_in_one_new_window_every_six_hours():
    history = History(DEFAULT)
    for minute in range(13 * 60):
        window = Workload(60, 100, 10, (SizeCost(0, 100, 100, 1.0 + minute),))
        history.offer(window, minute * 60, unlike=False)
    assert [each.workload().busy_seconds // 360 for each in history.windows] == [0] * 6 + [1, 2]


def test_history_offers_the_windows_nearest_in_load():
    def at(rate):
        return Workload(60, 100, rate, (SizeCost(0, 100, 100, 1.0),))

    history = History(DEFAULT)
    for minute, rate in enumerate((10, 300, 12, 400, 9, 500, 14, 600)):
        history.offer(at(rate), minute * 60, unlike=False)
    assert [each.arrival_rate for each in history.like(at(11))] == [9, 10, 12, 14]
