"""The node's CPU from /proc, and Triton's CPU quota where its process can be seen."""

import os
import time
from pathlib import Path

from exporter.readings.host import HostReading
from exporter.sources.base import SourceOffError
from exporter.sources.blocking import BlockingCall

MAX_FILE_BYTES = 16 * 1024  # all that is wanted stands at the top of its file
MAX_PROCESSES = 4096  # searched for Triton
SEARCH_SECONDS = 60.0  # between searches, which cost a read for each process
_TRITON_NAME = "tritonserver"
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


class HostSource:
    def __init__(self, proc: Path = Path("/proc")) -> None:
        self._proc = proc
        # Made once: pathlib interns each part, and churn in that table costs 1 MiB for good.
        self._release, self._pressure = proc / "sys/kernel/osrelease", proc / "pressure/cpu"
        self._cpu_model: str | None = None
        self._triton: Path | None = None
        self._cpu_stat: Path | None = None
        self._search_at = 0.0
        self._call = BlockingCall("host", self._read)

    async def read(self) -> HostReading:
        return await self._call()

    async def close(self) -> None:
        self._call.close()

    def _read(self) -> HostReading:
        at = time.monotonic()
        times = _cpu_times(_text(self._proc / "stat"))
        if not times:
            raise SourceOffError(
                f"{self._proc / 'stat'} shows no CPU times",
                "CPU steal and pressure need Linux's /proc, which some sandboxes leave empty.",
            )
        if self._cpu_model is None:  # once: reading cpuinfo interrupts every core
            self._cpu_model = _field(_text(self._proc / "cpuinfo"), "model name", ":") or ""
        total, idle, steal = times
        quota = self._triton_quota(at)
        return HostReading(
            at,
            cpu_model=self._cpu_model or None,
            kernel=_text(self._release).strip() or None,
            cpu_seconds=total,
            busy_seconds=total - idle - steal,
            steal_seconds=steal,
            pressure_seconds=_pressure_seconds(_text(self._pressure)),
            periods=_integer(_field(quota, "nr_periods", " ")),
            throttled_periods=_integer(_field(quota, "nr_throttled", " ")),
        )

    def _triton_quota(self, now: float) -> str:
        """The cpu.stat of Triton's cgroup, or "" unless exactly one Triton is visible."""
        if now >= self._search_at or (self._triton and not _is_triton(self._triton)):
            processes = [path for path in self._proc.iterdir() if path.name.isdigit()]
            found = list(filter(_is_triton, processes)) if len(processes) <= MAX_PROCESSES else []
            self._triton = found[0] if len(found) == 1 else None
            cgroup = _cpu_cgroup(self._triton) if self._triton else None
            self._cpu_stat = cgroup / "cpu.stat" if cgroup else None
            self._search_at = now + SEARCH_SECONDS
        return _text(self._cpu_stat) if self._cpu_stat else ""


def _is_triton(process: Path) -> bool:
    return _text(process / "comm").strip() == _TRITON_NAME


def _cpu_cgroup(process: Path) -> Path | None:
    """Looks through the process's own mounts, where a container has its cgroup at the top."""
    groups: dict[str, str] = {}
    for line in _text(process / "cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        groups |= dict.fromkeys(controllers.split(","), group.strip("/"))
    version_1 = "cpu" in groups
    mount = process / "root/sys/fs/cgroup" / ("cpu" if version_1 else "")
    group = groups.get("cpu" if version_1 else "", "")
    # A path with ".." is relative to this container's cgroup, and means nothing under that mount.
    folders = [mount] if ".." in Path(group).parts else [mount / group, mount]
    for folder in folders:
        # Under a host's mount the top is the whole machine, which does not hold the process.
        if _text(folder / "cgroup.procs").split() and not _is_root_cgroup(folder):
            return folder
    return None


def _is_root_cgroup(folder: Path) -> bool:
    """Version 1's root alone has a release agent, and version 2's alone has no type."""
    return os.path.exists(folder / "release_agent") or (  # noqa: PTH110 (Path.exists can raise)
        bool(_text(folder / "cgroup.controllers")) and not _text(folder / "cgroup.type")
    )


def _cpu_times(stat: str) -> tuple[float, float, float] | None:
    """Seconds in total, idle and stolen. The guest columns after these repeat user time."""
    columns = [_integer(word) for word in (_field(stat, "cpu", " ") or "").split()[:8]]
    seconds = [ticks / _TICKS_PER_SECOND for ticks in columns if ticks is not None]
    if len(seconds) < 8 or not any(seconds):
        return None
    _user, _nice, _system, idle, iowait, _irq, _softirq, steal = seconds
    return sum(seconds), idle + iowait, steal


def _pressure_seconds(pressure: str) -> float | None:
    microseconds = _integer((_field(pressure, "some", " ") or "").partition("total=")[2])
    return None if microseconds is None else microseconds / 1e6


def _field(text: str, name: str, separator: str) -> str | None:
    for line in text.splitlines():
        key, _, value = line.partition(separator)
        if key.strip() == name:
            return value.strip()
    return None


def _integer(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) <= 20 else None


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES).decode(errors="replace")
    except OSError:
        return ""
