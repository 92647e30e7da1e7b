"""A case for each allowance of the score, which goes wrong without it."""

from dataclasses import dataclass, replace
from math import exp
from random import Random

import pytest

from benchmarks.worlds.measure import measure
from benchmarks.worlds.world import Model, Scenario
from exporter.analysis.scoring.compute import ComputeBaseline
from exporter.analysis.scoring.signals import Slice
from exporter.analysis.scoring.signals.compute import Baseline
from exporter.analysis.scoring.warming import Point, Warming
from exporter.analysis.scoring.window import Window
from exporter.analysis.verdict import PodState
from exporter.readings.peers import SizeCost, Workload
from exporter.readings.request_path import Bls
from tests.scoring.fleet import DEFAULT, Fleet, Pod, among, config

CPU, GPU = config(), config(1, "gpu0")


def work(ratio=1.0, rate=40, seconds=60, **more):
    """Executions of `ratio` times 10 ms."""
    count = round(rate * seconds)
    return Workload(seconds, count, rate, (SizeCost(0, count, count, count * ratio / 100),), **more)


def flagged(own, references, model=CPU):
    return ComputeBaseline(own, references, model, 1.2).compare(own).score >= 1


def test_a_nearly_idle_gpu_may_lower_its_clocks_unless_peers_as_idle_do_not():
    quiet = work(1.5, rate=2)
    assert not flagged(quiet, [work()] * 5, GPU)
    assert flagged(quiet, [work()] * 4 + [work(rate=2)], GPU)
    assert flagged(quiet, [work()] * 5, CPU)


def test_a_busier_tensorrt_pod_waits_behind_its_own_executions_unless_the_tap_takes_that_out():
    tensorrt, peers = config(1, "gpu0", backend="tensorrt"), [work(rate=50, bytes_per_row=8)] * 5
    assert not flagged(work(1.5, rate=50), peers, tensorrt)
    assert flagged(work(1.5, rate=50, bytes_per_row=8), peers, tensorrt)


def test_past_its_peers_loads_a_pod_may_meet_contention_that_they_never_did():
    peers = [work(rate=30)] * 5
    assert not flagged(work(1.5, rate=70), peers, config(4))
    assert flagged(work(1.5, rate=30), peers, config(4))


def test_other_models_may_slow_a_pod_more_than_its_own_executions_do():
    peers = [work(rate=50, device_share=0.9)] * 5
    assert not flagged(work(1.4, rate=10, device_share=0.2), peers, GPU)
    assert flagged(work(1.4, rate=50, device_share=0.9), peers, GPU)


def test_other_models_pile_up_beside_a_long_execution():
    peers = [work(rate=30, device_share=0.4, contention=0.2)] * 5
    assert not flagged(work(2, rate=6, device_share=0.07), peers, GPU)
    assert flagged(work(2, rate=30, device_share=0.4), peers, GPU)


def test_crowding_counts_from_the_peers_that_set_the_price():
    roomy, crowded = work(rate=30, device_share=0.6), work(1.5, rate=20, device_share=0.25)
    peers = [roomy] * 3 + [work(rate=20, device_share=0.25)] + [replace(crowded, slowed=True)] * 3
    assert not flagged(crowded, peers, GPU)
    assert flagged(work(1.5, rate=30, device_share=0.6), peers, GPU)


def test_a_quiet_pod_is_not_expected_to_gain_from_contention_that_is_only_a_guess():
    assert not flagged(work(rate=10), [work(rate=80, contention_guess=0.7)] * 5, config(4))
    assert flagged(work(rate=10), [work(rate=80, contention=0.7)] * 5, config(4))


def test_a_few_executions_close_together_are_no_higher_load():
    assert flagged(work(1.5, rate=60, seconds=0.05), [work(rate=30)] * 5, config(4))


def test_a_pod_whose_few_samples_happen_to_agree_is_taken_to_be_as_noisy_as_its_peers():
    lucky, usual = work(noise=0.05), work(noise=0.5)
    baseline = ComputeBaseline(lucky, [usual] * 5, CPU, 1.2)
    assert baseline.compare(lucky).variance == baseline.compare(usual).variance > 0


def test_larger_requests_wait_longer_behind_each_other():
    pod = Pod(sizes=(32,), rate=1.5, queue_seconds=0.09)
    among(pod, 3, sizes=(1, 2, 4, 8, 16, 32), rate=10, queue_seconds=0.01).run(400)
    assert PodState.SLOW not in pod.states


def test_a_few_slow_peers_do_not_lift_the_bar_step_by_step_where_many_agree():
    assert flagged(work(1.35), [work()] * 8 + [work(1.14), work(1.3)])


def test_few_peers_show_little_of_how_widely_healthy_pods_spread():
    assert not flagged(work(1.5), [work(each) for each in (1, 1.1, 1.25)])
    assert flagged(work(1.5), [work(1.25 ** (n / 11)) for n in range(12)])


def test_many_peers_that_differ_widely_leave_a_wider_margin():
    peers = [work(1.04**n) for n in range(16)]
    assert not flagged(work(1.25 * 1.04**15), peers)
    assert flagged(work(1.35 * 1.04**15), peers)


def test_peers_that_differ_only_by_their_noise_do_not_raise_the_bar():
    peers = [work(each, rate=1, noise=0.5) for each in (0.9, 0.96, 1, 1.04, 1.1)]
    assert flagged(work(1.3, rate=1), peers)


@pytest.mark.parametrize("mark", ["slowed", "judged_slow"])
def test_a_peer_known_to_be_slow_does_not_raise_the_bar(mark):
    assert flagged(work(1.25), [work()] * 4 + [work(1.15, **{mark: True})])


def test_one_far_faster_peer_does_not_raise_the_bar():
    assert flagged(work(1.3), [work()] * 4 + [work(0.3)])


def test_a_pod_does_not_become_slow_because_the_peers_most_like_it_have_left():
    own, baseline = work(1.35), Baseline(1.2)
    seen = Slice(0, "", CPU, (), (), False, False)

    def score_after(slices, *ratios):
        peers = [work(each) for each in ratios]
        return [baseline.review(seen, own, own, peers) for _ in range(slices)][-1].score

    assert score_after(120, 1, 1.02, 1.1, 1.2, 1.3) < 1
    assert score_after(8, 1, 1.02, 1.03) < 1
    assert score_after(240, 1, 1.02, 1.03) >= 1  # an hour


def test_a_hiccup_does_not_pass_a_steadily_slow_young_pod_off_as_warming():
    warming = Warming(DEFAULT)
    warming.begin(0, 0)
    points = [Point(at, 2.8 if 130 < at <= 150 else 1.4, 1) for at in range(65, 240, 5)]
    assert not warming.may_fade(points, 240)
    assert warming.may_fade([Point(at, 1 + exp(-at / 200), 1) for at, *_ in points], 240)


def test_a_hiccup_that_has_not_ended_yet_does_not_end_a_long_warm_up():
    warming = Warming(DEFAULT)
    warming.begin(0, 0)
    points = [Point(at, (2 - at / 900) * (1.5 if at > 490 else 1), 1) for at in range(210, 506, 5)]
    assert warming.may_fade(points, 505)


def test_a_warm_up_whose_fall_a_drift_hides_for_a_while_is_still_one():
    warming = Warming(DEFAULT)
    warming.begin(0, 0)
    assert warming.may_fade([Point(at, 1.3 - at / 8000, 1) for at in range(65, 200, 5)], 200)


@pytest.mark.parametrize(("fall", "excused"), [(0.01, True), (0, False)])
def test_a_scan_too_short_for_a_grace_excuses_only_a_slowdown_that_falls(fall, excused):
    warming = Warming(replace(DEFAULT, interval=2, window=30, grace=0, sustain=20, scan_seconds=60))
    warming.begin(30, 0)
    points = [Point(at, 2 - fall * at, 100) for at in range(0, 41, 2)]
    assert warming.may_fade(points[:10], 20)
    assert warming.may_fade(points, 40) == excused


def test_a_gate_does_not_take_a_warm_up_that_steps_up_for_a_steady_slowdown():
    warming = Warming(replace(DEFAULT, window=20, grace=45, sustain=60, scan_seconds=900))
    warming.begin(0, 0)
    ratios = 3.09, 3.0, 2.87, 2.78, 2.6, 3.55, 3.56, 3.43, 3.42, 3.43
    assert warming.may_fade([Point(40 + 5 * n, each, 1) for n, each in enumerate(ratios)], 85)


@pytest.mark.parametrize("contention", [0, 0.6])
def test_contention_is_learnt_from_the_ups_and_downs_of_load(contention):
    pod, window, chance = Pod(contention=contention), Window(DEFAULT, config(8, "gpu0")), Random(0)

    def interval():
        pod.rate = chance.uniform(30, 60)
        return pod.activity(5, chance), 0

    for _ in range(30):
        samples, _ = window.add([interval() for _ in range(3)])
        own = window.workload(samples)
    assert own.contention == pytest.approx(contention, abs=0.1)


def test_bursts_that_fill_every_instance_do_not_hide_contention():
    """In a burst batches grow, and their time shows nothing of what the overlap cost."""
    pod, window, chance = Pod(contention=0.5), Window(DEFAULT, config(35, "gpu0")), Random(0)

    def interval(burst):
        pod.rate, pod.sizes = chance.uniform(80, 85), (1, 2, 4)
        if burst:
            pod.rate, pod.sizes = chance.uniform(50, 70), (1, 2, 4, 64)
        return pod.activity(5, chance), 0

    estimates = []
    for number in range(240):
        samples, _ = window.add([interval(burst=number % 20 > 16)])
        estimates.append(window.workload(samples).likely_contention)
    assert 0.4 < min(estimates[120:]) <= max(estimates[120:]) < 0.6


def test_a_slice_that_fills_the_window_may_run_other_batch_sizes_than_the_last():
    window, chance = Window(DEFAULT, config(4)), Random(0)
    for size in (1, 8):
        samples, _ = window.add([(Pod(sizes=(size,)).activity(70, chance), 0)])
        own = window.workload(samples)
    assert own.rows == 8 * own.executions


def test_a_lone_pod_is_judged_at_a_load_that_it_first_met_after_its_history_was_full():
    pod = Pod(config=config(8, "gpu0"), contention=0.5, rate=10)
    fleet = Fleet([pod]).run(900)
    pod.rate = 70
    fleet.run(600)
    pod.slowdown = 1.4
    fleet.run(180)
    assert pod.state is PodState.SLOW


def test_healthy_pods_whose_executions_take_eight_seconds_and_overlap_are_not_suspect():
    model = Model(rate=0.15, instances=8, max_batch=1, host=0.1, fixed=7.9, per_row=0)
    seen, _ = measure(Scenario("8s", (model,), pods=5, fault="driver", sizes=(1.01,)), 1, "product")
    assert (seen.false_flags, seen.share("suspect") < 0.03) == (0, True)


def test_a_pod_without_the_tap_is_not_held_against_peers_whose_bls_calls_are_left_out():
    @dataclass
    class Calling(Pod):
        def activity(self, seconds, chance):
            return replace(super().activity(seconds, chance), bls=Bls(), work_share=0.3)

    untapped = Pod()
    fleet = Fleet([untapped, Calling(), Calling(), Calling()]).run(300)
    assert PodState.SLOW not in untapped.states
    assert [pod.verdict.models[0].comparable_peers for pod in fleet.pods] == [0, 2, 2, 2]
