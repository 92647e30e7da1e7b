"""The shipped library: what it needs, what it exports, and where it does nothing."""

import importlib.util
import os
import re
import subprocess
import sys

import pytest

from exporter.readings.startup import Step
from exporter.tap import build
from tests.tap.driver import read_tap


def readelf(option, library=build.LIBRARY):
    return subprocess.check_output(["readelf", "--wide", option, library], text=True)


def test_it_needs_only_glibc_and_none_newer_than_2_28():
    needed = set(re.findall(r"Shared library: \[(.*)\]", readelf("--dynamic")))
    versions = re.findall(r"GLIBC_(\d+)\.(\d+)", readelf("--version-info"))

    assert needed <= {"libc.so.6", "libdl.so.2", "libpthread.so.0"}
    assert max((int(major), int(minor)) for major, minor in versions) <= (2, 28)


def test_it_exports_only_tritons_names_and_imports_none():
    symbols = [line.split() for line in readelf("--dyn-syms").splitlines() if " GLOBAL " in line]
    exported = [fields[7] for fields in symbols if fields[6] != "UND"]
    imported = [fields[7] for fields in symbols if fields[6] == "UND"]

    assert "TRITONBACKEND_ModelInstanceReportBatchStatistics" in exported
    assert [name for name in exported if not name.startswith("TRITON")] == []
    assert [name for name in imported if "@GLIBC" not in name] == []


def test_it_does_nothing_in_other_processes(tmp_path):
    environment = {**os.environ, "LD_PRELOAD": str(build.LIBRARY), "TRITON_TAP_DIR": str(tmp_path)}
    script = f"grep -q libtriton_tap /proc/self/maps && {sys.executable} -c 'print(1)'"
    done = subprocess.run(["sh", "-c", script], env=environment, capture_output=True, text=True)

    assert (done.returncode, done.stdout, done.stderr) == (0, "1\n", "")
    assert list(tmp_path.iterdir()) == []


def test_it_finds_a_triton_that_was_loaded_privately(programs, tmp_path):
    """As Triton's Python and Java bindings load it."""
    core = programs.driver.with_name("libtritonserver.so")
    script = f"""if True:
        import ctypes
        ctypes.CDLL("{core}", ctypes.RTLD_LOCAL)
        load_models = ctypes.CFUNCTYPE(None)(lambda: print("in Triton"))
        ctypes.CDLL(None).TRITONSERVER_ServerNew(None, load_models)
    """
    environment = {**os.environ, "LD_PRELOAD": str(build.LIBRARY), "TRITON_TAP_DIR": str(tmp_path)}

    assert (
        subprocess.check_output([sys.executable, "-c", script], env=environment) == b"in Triton\n"
    )
    assert read_tap(tmp_path).processes[0].events[-1].step == Step.SERVER_READY


def test_a_file_size_limit_turns_it_off_and_kills_nothing(programs, tmp_path):
    environment = {"LD_PRELOAD": str(build.LIBRARY), "TRITON_TAP_DIR": str(tmp_path)}
    command = ["/bin/sh", "-c", f"ulimit -f 100 && exec {programs.driver}"]
    done = subprocess.run(command, env=environment, input="", capture_output=True, text=True)

    assert done.returncode == 0
    assert "File too large" in done.stderr


def test_a_build_that_cannot_be_done_says_why(tmp_path, monkeypatch):
    with pytest.raises(build.BuildError, match="x86_64 or aarch64 Linux, not linux s390x"):
        build.compile_tap(tmp_path / "tap.so", "s390x")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(build.BuildError, match="ziglang"):
        build.compile_tap(tmp_path / "tap.so")
