"""The conclusion on a pod: its state, its score and, where it is slow, why."""

from dataclasses import dataclass
from enum import StrEnum

from exporter.analysis.findings import Finding
from exporter.readings.identity import ModelKey


class PodState(StrEnum):
    STARTING = "starting"
    WARMING = "warming"
    UNSCORED = "unscored"
    HEALTHY = "healthy"
    SUSPECT = "suspect"
    SLOW = "slow"
    STALLED = "stalled"
    DOWN = "down"


class Cause(StrEnum):
    THERMAL = "thermal"
    POWER_BRAKE = "power_brake"
    CLOCK_STUCK = "clock_stuck"
    PCIE = "pcie"
    MEMORY_ERRORS = "memory_errors"
    GPU_SHARED = "gpu_shared"
    HOST_CPU = "host_cpu"
    QUEUEING = "queueing"
    GPU_CLEAN = "gpu_clean"
    GPU_NOT_CHECKED = "gpu_not_checked"


@dataclass(frozen=True, slots=True)
class Evidence:
    """One measure beside the peers' value, both ready to print."""

    measure: str
    here: str
    peers: str | None = None


@dataclass(frozen=True, slots=True)
class RankedCause:
    cause: Cause
    summary: str
    evidence: tuple[Evidence, ...]
    next_step: str


@dataclass(frozen=True, slots=True)
class Slowdown:
    stage: str  # compute, queue or tail
    baseline: str  # peers or history
    ratio: float
    observed_seconds: float  # per execution for compute, per request for queue, p99 for tail
    expected_seconds: float


@dataclass(frozen=True, slots=True)
class PeerComparison:
    """A comparable peer, measured against the same baseline as this pod."""

    pod: str
    node: str
    slowdown: float | None
    requests_per_second: float
    mean_batch_size: float | None


@dataclass(frozen=True, slots=True)
class ModelVerdict:
    key: ModelKey
    state: PodState
    reason: str
    score: float | None = None
    slowdowns: tuple[Slowdown, ...] = ()
    peers: tuple[PeerComparison, ...] = ()
    notes: tuple[str, ...] = ()  # what limits this verdict
    comparable_peers: int | None = None  # None where the model is not compared at all


@dataclass(frozen=True, slots=True)
class Verdict:
    state: PodState
    reason: str
    score: float | None = None  # the worst model's
    models: tuple[ModelVerdict, ...] = ()
    causes: tuple[RankedCause, ...] = ()  # likeliest first; only while slow
    findings: tuple[Finding, ...] = ()
