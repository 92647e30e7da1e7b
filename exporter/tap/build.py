"""Compiles the tap. The package's build runs this file, so it uses the standard library alone."""

import importlib.util
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

FOLDER = Path(__file__).parent
SOURCES = sorted((FOLDER / "src").glob("*.c"))
LIBRARY = FOLDER / "libtriton_tap.so"
FAILURE_NOTE = FOLDER / "build-failure.txt"  # in a package that has no library, the reason
GLIBC = "2.17"
MACHINES = ("x86_64", "aarch64")
FLAGS = (
    *("-std=gnu11", "-D_GNU_SOURCE", "-O2", "-Wall", "-Wextra", "-Werror"),
    *("-shared", "-fPIC", "-fvisibility=hidden"),
    "-ftls-model=initial-exec",  # any other model may allocate on a thread's first execution
)
LIBRARIES = ("-ldl", "-lpthread")


class BuildError(Exception):
    pass


def compile_tap(target: Path = LIBRARY, machine: str = platform.machine()) -> None:
    if sys.platform != "linux" or machine not in MACHINES:
        raise BuildError(f"it is for {' or '.join(MACHINES)} Linux, not {sys.platform} {machine}")
    if not importlib.util.find_spec("ziglang"):
        raise BuildError("the ziglang package, which compiles it, was not installed")
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        zig = [sys.executable, "-m", "ziglang", "cc", f"--target={machine}-linux-gnu.{GLIBC}"]
        done = subprocess.run(
            [*zig, *FLAGS, "-flto", "-s", *SOURCES, *LIBRARIES, "-o", draft],
            # A build may have no home folder to keep a cache in.
            env={**os.environ, "ZIG_GLOBAL_CACHE_DIR": scratch, "ZIG_LOCAL_CACHE_DIR": scratch},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise BuildError(f"the compiler failed: {done.stderr.strip()[-2000:]}")
        draft.replace(target)  # a running Triton may have the old one mapped


if __name__ == "__main__":
    compile_tap()
