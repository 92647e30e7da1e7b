"""NvmlSource in a process of its own, since a library's search path is fixed at start."""

import asyncio
import os
import pickle
import subprocess
import sys
from pathlib import Path

from exporter.sources.base import SourceError
from exporter.sources.nvml import NvmlSource


class Reader:
    def __init__(self, environment):
        self._child = subprocess.Popen(
            [sys.executable, "-m", __name__],
            env={**os.environ, **environment},
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.imported_pynvml = None

    def read(self, *wanted):
        pickle.dump(wanted, self._child.stdin)
        self._child.stdin.flush()
        reading, error, self.imported_pynvml = pickle.load(self._child.stdout)
        if error:
            kind, problem, fix = error
            raise kind(problem, fix)
        return reading

    def gpu(self, *wanted):
        (gpu,) = self.read(*wanted).gpus
        return gpu

    def close(self):
        self._child.kill()
        self._child.communicate()


async def _serve():
    wanted = ()
    source = NvmlSource(lambda: wanted)
    while True:
        wanted = pickle.load(sys.stdin.buffer)
        try:
            outcome = await source.read(), None
        except SourceError as error:
            outcome = None, (type(error), error.problem, error.fix)
        pickle.dump((*outcome, "pynvml" in sys.modules), sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    asyncio.run(_serve())
