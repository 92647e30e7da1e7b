"""Another process that keeps the first GPU busy."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_PROGRAM = """
import time, torch
held = torch.empty(2**31, dtype=torch.uint8, device="cuda")
matrix = torch.randn(8192, 8192, dtype=torch.half, device="cuda")
(matrix @ matrix).sum().item()
print("ready", flush=True)
until = time.monotonic() + 300  # it ends by itself, should its parent be killed
while time.monotonic() < until:
    (matrix @ matrix).sum().item()
"""


@contextmanager
def busy_neighbour() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", _PROGRAM], stdout=subprocess.PIPE) as child:
        try:
            if not (child.stdout and child.stdout.readline()):
                raise SystemExit("PyTorch cannot run on the GPU: see its error above")
            yield
        finally:
            child.terminate()
