"""Runs the exporter on a real GPU. It needs nvidia-smi, and PyTorch in this environment."""

import argparse
import asyncio
import importlib.util
import shutil
import sys
from collections.abc import Callable

from benchmarks.gpu import loads, readings, sharing

CHECKS: dict[str, Callable[[], bool]] = {
    "readings": lambda: asyncio.run(readings.check()),
    "sharing": sharing.check,
    "loads": loads.check,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", choices=CHECKS)
    only = parser.parse_args().only
    if not shutil.which("nvidia-smi"):
        parser.error("nvidia-smi is not on PATH: run this on a machine with an NVIDIA GPU")
    if not importlib.util.find_spec("torch"):
        parser.error("PyTorch makes the load: pip install torch")

    passed = [check() for name, check in CHECKS.items() if only in (None, name)]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
