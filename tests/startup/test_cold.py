import random

import pytest

from exporter.analysis.activity import ModelActivity
from exporter.analysis.startup.tracker import StartupObservation, StartupTracker
from exporter.readings.config import ModelConfig, WarmupSample
from exporter.readings.distributions import BatchCost, Histogram, size_bucket
from exporter.readings.identity import InstanceKey, ModelKey
from exporter.readings.tap import Execution, TapInstance, TapModel, TapProcess, TapReading

KEY = ModelKey("m", "1")
NOTHING = Histogram((), 0)


def instance(*executions):
    """Each is seconds, or rows and seconds. They run one after another, a second apart."""
    done, at_size, costs, at = [], {}, {}, 0.0
    for each in executions:
        rows, seconds = each if isinstance(each, tuple) else (1, each)
        done.append(Execution(at, rows, 0.0, seconds, 0.0))
        at += seconds + 1
        bucket = size_bucket(rows)
        at_size.setdefault(bucket, done[-1])
        costs[bucket] = costs.get(bucket, BatchCost()) + BatchCost(1, rows, seconds)
    return TapInstance(costs, NOTHING, NOTHING, 0, 0, tuple(done[:16]), tuple(at_size.values()))


def observe(*instances, config=None, tracker=None):
    keyed = {InstanceKey(f"m_{index}", "gpu0"): each for index, each in enumerate(instances)}
    tap = TapReading(0, (TapProcess("p", True, {KEY: TapModel(keyed, NOTHING, NOTHING)}),))
    observation = StartupObservation(0, True, (ModelActivity(KEY, 5, config),), tap=tap)
    return (tracker or StartupTracker()).observe(observation)


def test_a_cold_first_execution_gives_the_numbers_the_stage_and_the_fix():
    report = observe(instance(1.4, 0.1, 0.1))

    [cold], [finding] = report.cold, report.findings
    assert (cold.first_seconds, cold.worst_seconds, cold.settle_seconds) == (1.4, 1.4, 1.4)
    assert finding.message == (
        "The first execution on m_0 took 1.4 s, against 100 ms once warm. "
        "The infer stage held 100% of the time."
    )
    assert finding.fix.startswith("Add model_warmup at batch size 1, with count: 2")


def test_torchscript_is_slowest_on_its_second():
    report = observe(instance(0.6, 1.4, 0.1), config=ModelConfig(backend="pytorch_libtorch"))

    [cold], [finding] = report.cold, report.findings
    assert (cold.first_seconds, cold.worst_seconds, cold.settle_seconds) == (0.6, 1.4, 3)
    assert "count: 3" in finding.fix
    assert "DISABLE_OPTIMIZED_EXECUTION" in finding.fix


def test_a_long_run_of_cold_executions():
    [cold] = observe(instance(*[1.0] * 6, *[0.1] * 10)).cold

    assert cold.settle_seconds == 11


def test_one_execution_alone_is_not_judged():
    report = observe(instance(1.4))

    assert (report.cold[0].settle_seconds, report.findings) == (None, ())


def test_an_instance_that_ran_once_is_held_to_its_siblings():
    report = observe(instance(0.1, 0.1, 0.1), instance(1.4))

    assert [cold.settle_seconds for cold in report.cold] == [0, None]
    assert "on m_1" in report.findings[0].message


def test_a_spike_at_a_new_size_counts_once_that_size_has_run_again():
    tracker, config = StartupTracker(), ModelConfig(warmup=(WarmupSample(1, 1),))
    before = [*[0.02] * 40, (32, 0.9)]
    assert observe(instance(*before), config=config, tracker=tracker).findings == ()

    report = observe(instance(*before, (32, 0.05)), config=config, tracker=tracker)

    assert (report.cold[0].new_size_spikes, report.cold[0].settle_seconds) == (1, 0)
    assert "at batch size 32 on m_0 took 900 ms, against 50 ms" in report.findings[0].message
    assert report.findings[0].fix.startswith("The warm-up did not absorb this")


@pytest.mark.parametrize(
    "executions",
    [
        [2.0, 2.1, 1.9, 2.0],
        [0.05, 0.002, 0.002],
        [(32, 1.6), (1, 0.05), (1, 0.05)],
        [3.0, 0.1, 0.2, 2.5, 0.1, 0.1, 3.5, 0.2],
        [*[0.1] * 8, 1.4, 0.1],
    ],
    ids=["always slow", "too brief to matter", "more rows", "long inputs recur", "a late pause"],
)
def test_what_is_not_a_cold_start(executions):
    assert observe(instance(*executions)).findings == ()


def test_inputs_of_very_uneven_length_are_seldom_taken_for_a_cold_start():
    chance = random.Random(0)
    pods = [
        [instance(*(chance.lognormvariate(-1, 1) for _ in range(40))) for _ in range(4)]
        for _ in range(100)
    ]

    assert sum(bool(observe(*pod).findings) for pod in pods) <= 5


def interval(executions, seconds, earlier, load=0):
    activity = ModelActivity(
        KEY,
        5,
        load=load,
        earlier_requests=earlier,
        requests=executions,
        input_seconds=0.9 * seconds,
        infer_seconds=0.1 * seconds,
        output_seconds=0.0,
        costs={0: BatchCost(executions, executions, seconds)} if executions else {},
    )
    return StartupObservation(0, True, (activity,))


def test_without_the_tap_the_first_traffic_is_set_against_the_later():
    tracker = StartupTracker()
    for observation in (interval(0, 0, 0), interval(2, 1.5, 0), interval(3, 0.3, 2)):
        assert tracker.observe(observation).findings == ()

    report = tracker.observe(interval(3, 0.3, 5))

    assert report.cold == ()
    assert report.findings[0].message == (
        "The first 2 executions at batch size 1 took 1.5 s, against 200 ms once warm. "
        "The input stage held 90% of the time."
    )
    assert tracker.observe(interval(9, 0.9, 8)).findings == report.findings
    assert tracker.observe(StartupObservation(0, False)).findings == report.findings
    assert tracker.observe(interval(0, 0, 0, load=1)).findings == ()


def test_without_the_tap_a_daemon_that_came_late_says_nothing():
    tracker = StartupTracker()
    tracker.observe(interval(2, 1.5, earlier=700))

    assert tracker.observe(interval(9, 0.9, earlier=702)).findings == ()
