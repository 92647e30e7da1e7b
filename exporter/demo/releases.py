"""Real Triton builds that run on a CPU, taken from NVIDIA's nvidia-pytriton wheels."""

import functools
import json
import os
import platform
import shutil
import subprocess
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path

from exporter.demo.downloads import UnavailableError, cached, conda_environment, unpack_wheel

LATEST = "2.51"


@dataclass(frozen=True)
class _Wheel:
    version: str
    sha256: str
    glibc: tuple[int, int]
    pythons: tuple[str, ...]  # that its Python backend can embed


_WHEELS = {
    "2.51": _Wheel(
        "0.7.0",
        "21f063ff93bb426d0c06b7a55e7eb9efcfe62c0dddd9a908e9877e18710128df",
        (2, 35),
        ("3.11", "3.12", "3.13", "3.10", "3.9", "3.8"),
    ),
    "2.33": _Wheel(
        "0.2.0",
        "25702845ab2df3d43458c575bc97709924ff0877ccf239e0fcb07975cfbe11de",
        (2, 31),
        ("3.8",),
    ),
}
RELEASES = tuple(_WHEELS)
# The backend's stub was built against NumPy 1, which Python 3.13 does not have.
_NUMPY = {"3.8": "1.24.4", "3.13": "2.1.3"}

_DESCRIBE_PYTHON = """
import json, sys, sysconfig
version = "%d.%d" % sys.version_info[:2]
print(json.dumps([version, sys.executable, sys.base_prefix, sysconfig.get_config_var("LIBDIR")]))
"""


@dataclass(frozen=True)
class _Python:
    version: str
    program: str
    home: str
    library_folder: str


@dataclass(frozen=True)
class Installation:
    root: Path  # holds bin/, backends/ and caches/
    environment: dict[str, str]


@functools.cache
def install(release: str = LATEST) -> Installation:
    wheel = _WHEELS[release]
    _check_machine(release, wheel)
    python = _find_python(wheel.pythons)
    site = f"venv/lib/python{python.version}/site-packages"

    def unpack(folder: Path) -> None:
        pattern = rf"nvidia_pytriton-{wheel.version}-[\w.-]*x86_64\.whl"
        unpack_wheel("nvidia-pytriton", pattern, folder, wheel.sha256)
        # Newer stubs ignore PYTHONPATH, and take their packages from the first python3 on PATH.
        subprocess.run([python.program, "-m", "venv", "--without-pip", folder / "venv"], check=True)
        numpy = _NUMPY.get(python.version, "1.26.4")
        tag = "cp" + python.version.replace(".", "")
        pattern = rf"numpy-{numpy}-{tag}-{tag}-manylinux[\w.]*x86_64\.whl"
        unpack_wheel("numpy", pattern, folder / site)
        # Each model instance imports it, so compile it once.
        subprocess.run([python.program, "-m", "compileall", "-qq", folder / site], check=False)
        root = folder / "pytriton/tritonserver"
        stub = root / "backends/python/triton_python_backend_stub"
        if not stub.exists():
            shutil.copy(root / "python_backend_stubs" / python.version / stub.name, stub)
        for program in (stub, root / "bin/tritonserver"):
            program.chmod(0o755)

    folder = cached(
        f"triton-{release}-py{python.version}-{zlib.crc32(python.home.encode()):08x}", unpack
    )
    environment = {
        "PATH": f"{folder}/venv/bin:{os.environ.get('PATH', os.defpath)}",
        "PYTHONHOME": python.home,
        "PYTHONPATH": str(folder / site),
        "LD_LIBRARY_PATH": python.library_folder,
        "OPENBLAS_NUM_THREADS": "1",
    }
    return Installation(folder / "pytriton/tritonserver", environment)


def _check_machine(release: str, wheel: _Wheel) -> None:
    libc, version = platform.libc_ver()
    glibc = tuple(map(int, version.split(".")[:2])) if libc == "glibc" else ()
    if (platform.system(), platform.machine()) != ("Linux", "x86_64") or glibc < wheel.glibc:
        raise UnavailableError(
            f"Triton {release}'s wheel needs x86-64 Linux with glibc {wheel.glibc[0]}."
            f"{wheel.glibc[1]} or newer, and this is {platform.platform()}. "
            "Use such a machine or container, or attach to a Triton that you already run"
        )


def _find_python(versions: tuple[str, ...]) -> _Python:
    for program in (sys.executable, *(f"python{version}" for version in versions)):
        python = _embeddable(program)
        if python and python.version in versions:
            return python
    if shutil.which("micromamba"):
        python = _embeddable(str(conda_environment(f"python={versions[0]}") / "bin/python"))
        if python:
            return python
    raise UnavailableError(
        f"Triton's Python backend needs Python {' or '.join(versions)} with its shared library. "
        f"Install one (apt-get install libpython{versions[0]}, or uv python install "
        f"{versions[0]}), or put micromamba on PATH"
    )


def _embeddable(program: str) -> _Python | None:
    try:
        done = subprocess.run([program, "-c", _DESCRIBE_PYTHON], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    python = _Python(*json.loads(done.stdout))
    library = Path(python.library_folder, f"libpython{python.version}.so.1.0")
    return python if library.exists() else None
