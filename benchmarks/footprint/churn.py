"""A day of models and peers coming and going, a hundred times faster."""

import itertools
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.footprint import rig
from benchmarks.memory import resident_mib
from exporter.demo.process import fetch
from exporter.demo.traffic import Traffic, poisson

SPEED = 100
FLAGS = [
    f"--{name}={seconds / SPEED}"
    for name, seconds in {
        "interval": 5,
        "window": 60,
        "grace": 120,
        "sustain": 120,
        "model-retention": 300,
    }.items()
]
SCRAPES_PER_STEP = 40  # a step is 10 minutes: one model replaced, and every peer
STEPS_PER_HOUR = 6
BASELINE_HOUR = 2  # by then every bounded buffer is full


def measure(hours: int) -> str:
    names = (f"model_{number}" for number in itertools.count())
    loaded = [rig.empty_model(name, 2) for name in itertools.islice(names, 3)]
    resident, private = [], []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        triton = stack.enter_context(rig.triton_with(folder, loaded))
        sidecar, peers, _ = stack.enter_context(rig.sidecar_with_peers(triton, 32, FLAGS))
        arrivals = enumerate(poisson(150, hours * 3600, (1, 2, 4, 8)))
        spread = (arrival._replace(model=loaded[n % 3].name) for n, arrival in arrivals)
        stack.enter_context(Traffic(triton, "", spread))
        for step in range(hours * STEPS_PER_HOUR):
            triton.load(model := rig.empty_model(next(names), 2))
            replaced, loaded[step % 3] = loaded[step % 3], model
            triton.unload(replaced.name)
            peers.generation += 1
            for _ in range(SCRAPES_PER_STEP):
                fetch(f"{sidecar.url}/metrics")
                time.sleep(15 / SPEED)
            resident.append(resident_mib(sidecar.child.pid))
            private.append(resident_mib(sidecar.child.pid, "RssAnon"))
    # The kernel may drop libraries' pages at any time, which would hide growth in the total.
    before = _in_hour(resident, BASELINE_HOUR)
    growth = _in_hour(private, hours) - _in_hour(private, BASELINE_HOUR)
    return (
        "| models replaced | resident in hour 2 | growth by the last hour |\n|---|---|---|\n"
        f"| {len(resident)} | {before:.1f} MiB | {growth:+.2f} MiB, {growth / before:+.1%} |"
    )


def _in_hour(steps: list[float], hour: int) -> float:
    return statistics.median(steps[(hour - 1) * STEPS_PER_HOUR :][:STEPS_PER_HOUR])
