"""python -m benchmarks.footprint [CASE]..."""

import argparse
import compileall
import os

import exporter
from benchmarks.footprint import churn, steady


def main() -> None:
    names = [*steady.CASES, "churn"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(names)}")
    parser.add_argument("--seconds", type=float, default=60, help="measured time of a steady case")
    parser.add_argument("--settle", type=float, default=steady.SETTLE_SECONDS)
    parser.add_argument("--hours", type=int, default=24, help="length of the sped-up churn")
    arguments = parser.parse_args()
    cases = arguments.cases or names
    if unknown := set(cases) - set(names):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")

    compileall.compile_dir(exporter.__path__[0], quiet=1)  # as an installed package is
    if chosen := [steady.CASES[name] for name in cases if name != "churn"]:
        print(steady.HEADER)
    for case in chosen:
        print(steady.measure(case, arguments.seconds, arguments.settle), flush=True)
    if "churn" in cases:
        print("\n" + churn.measure(arguments.hours))
    print(f"\nLoad average {os.getloadavg()[1]:.1f}.")


main()
