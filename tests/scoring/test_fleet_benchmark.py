"""The fleet benchmark's own instruments: the simulated server, and the counting of alarms."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from benchmarks.fleet.data import PublicData
from benchmarks.fleet.outcomes import SCORER, judge_recording
from benchmarks.fleet.report import poisson_upper_bound, report
from benchmarks.fleet.script import Fault, Kind, write_lives
from benchmarks.fleet.servers import ServedModel, Servers, usual_conditions
from benchmarks.fleet.services import Service
from benchmarks.fleet.simulation import STATES, Recording, Simulation
from exporter.analysis.verdict import PodState

DATA = PublicData(np.ones(10), np.ones(10), np.ones(10), np.ones(10), {})
COSTS = {1: 0.01, 16: 0.025}


def serve(model, rate):
    servers = Servers(model, np.array([1], np.uint64), None, DATA.lengths)
    conditions = usual_conditions(1)
    conditions["rate"] = rate
    return servers.run(conditions, 3000)[0]


def test_one_instance_without_batching_is_an_m_d_1_queue():
    counts = serve(ServedModel(COSTS, instances=1, max_batch=1, jitter=0), rate=60)
    assert counts["requests"] == counts["latency"].sum() == pytest.approx(180_000, rel=0.01)
    assert counts["queue_seconds"] / counts["requests"] == pytest.approx(0.0075, rel=0.03)


def test_overlapping_executions_slow_each_other_as_theory_says():
    counts = serve(ServedModel(COSTS, instances=35, max_batch=1, contention=0.5), rate=100)
    assert counts["compute_seconds"] / counts["requests"] == pytest.approx(0.02, rel=0.03)


def test_a_queue_delay_gathers_the_arrivals_of_that_time():
    counts = serve(ServedModel(COSTS, instances=4, max_batch=16, queue_delay=0.04), rate=100)
    assert counts["requests"] / counts["costs"][..., 0].sum() == pytest.approx(5, rel=0.02)


def test_late_flags_are_misses_and_flags_on_healthy_pods_are_false():
    service = Service("test", 4, ServedModel(COSTS, 1, 1), 0.1)
    life = replace(write_lives(service, DATA, 0, 600, Random(0))[0], dies=2000, fault=None)
    fault = Fault(Kind.SILENT, 1.5, 1000, 1480)
    overload = Fault(Kind.OVERLOAD, 12, 1000, 1480)
    lives = [[replace(life, fault=each)] for each in (fault, fault, None, overload)]
    states = np.full((400, 4), STATES.index(PodState.HEALTHY), np.int8)
    for pod, first_step in enumerate((247, 248, 100, 250)):
        states[first_step:300, pod] = STATES.index(PodState.SLOW)
    outcome = judge_recording(Recording(service, lives, states, *np.ones((2, 400, 4))))
    assert [each.caught() for each in outcome.episodes] == [True, False, False]
    assert outcome.false_alarms[SCORER] == [(2, 505), (3, 1255)]
    assert "| triton-exporter | 0.333 (1/3) | 0.500 (1/2) |" in report([outcome])


def test_a_small_run_repeats_exactly():
    service = Service("test", 4, ServedModel(COSTS, 2, 16, 0.3), 0.5, round_robin=True)
    first, second = (Simulation(service, DATA, 300, seed=1).run() for _ in range(2))
    assert (first.latency_seconds == second.latency_seconds).all()
    assert (first.states == second.states).all()
    assert STATES.index(PodState.HEALTHY) in first.states[-1]


def test_upper_bounds_match_the_poisson_tables():
    assert [poisson_upper_bound(seen) for seen in (0, 1, 10)] == pytest.approx(
        [2.996, 4.744, 16.962], abs=0.001
    )
