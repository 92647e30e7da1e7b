"""Whether each source works, and what to do where it does not."""

from dataclasses import dataclass
from enum import StrEnum


class SourceState(StrEnum):
    UP = "up"
    DOWN = "down"
    OFF = "off"  # not set up, or not on this machine: a normal state


@dataclass(frozen=True, slots=True)
class SourceHealth:
    name: str  # triton_metrics, triton_api, tap, log, nvml, host, peers
    state: SourceState
    problem: str = ""
    fix: str = ""
    read_seconds: float | None = None
    failures: int = 0
    timed_out: bool = False
    asked_at: float | None = None  # when the read that failed began
