"""Real Triton's CPU per request with nothing, with the tap, and with verbose logging.

The servers run an empty model and take the same traffic in turn, in shuffled order. A second server
with nothing shows how far two equal servers differ, which is the noise.

    python -m benchmarks.tap_overhead
"""

import argparse
import math
import os
import random
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

from exporter.demo.repository import Model
from exporter.demo.traffic import Traffic, poisson
from exporter.demo.triton import Triton

RATE = 300
ROUND_SECONDS = 1.0
MODEL = Model(queue_delay_microseconds=None)  # a batch of one, which is the tap's worst case
BASELINE = "nothing"
SETUPS = {  # whether it has the tap, and its flags
    BASELINE: (False, ()),
    "nothing, again": (False, ()),
    "the tap": (True, ()),
    "`--log-verbose 1`": (False, ("--log-verbose=1",)),
}


def cpu_nanoseconds(triton: Triton) -> int:
    """Of the server's own threads, which all outlive a round. The model runs in another process."""
    threads = Path(f"/proc/{triton.child.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads)


def microseconds_per_request(triton: Triton, seed: int) -> float:
    before = cpu_nanoseconds(triton)
    traffic = Traffic(triton, MODEL.name, poisson(RATE, ROUND_SECONDS, seed=seed)).run()
    return (cpu_nanoseconds(triton) - before) / traffic.succeeded / 1000


def measure(rounds: int) -> dict[str, list[float]]:
    costs: dict[str, list[float]] = {name: [] for name in SETUPS}
    with ExitStack() as stack:
        servers = {}
        for name, (tap, flags) in SETUPS.items():
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            servers[name] = stack.enter_context(Triton(folder, [MODEL], tap=tap, flags=flags))
            microseconds_per_request(servers[name], seed=rounds)  # to warm it up
        for seed in range(rounds):
            for name in random.sample(list(servers), len(servers)):
                costs[name].append(microseconds_per_request(servers[name], seed))
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    rounds = parser.parse_args().rounds
    costs = measure(rounds)

    print("| Triton with | CPU per request | against nothing, with its 95% interval |")
    print("|---|---|---|")
    for name, own in costs.items():
        # Logarithms, because the mean of noisy ratios is biased upwards.
        logs = [math.log(each / base) for each, base in zip(own, costs[BASELINE], strict=True)]
        mean, margin = math.expm1(statistics.mean(logs)), 2 * statistics.stdev(logs) / rounds**0.5
        change = "" if name == BASELINE else f"{mean:+.1%} ± {margin:.1%}"
        print(f"| {name} | {statistics.median(own):.0f} µs | {change} |")
    print(f"\n{rounds} rounds at {RATE} requests a second. Load average {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    main()
