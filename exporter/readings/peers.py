"""What sidecars tell each other on /peer/v1, and the checks that a stranger's reply must pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import hypot
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, PlainSerializer, ValidationError

from exporter.readings.distributions import SIZE_BOUNDS
from exporter.readings.validation import Validator
from exporter.records import derived, maker, pack, unpack

MAX_SUMMARY_BYTES = 512 * 1024
MAX_SUMMARY_MODELS = 256
MAX_TEXT_LENGTH = 253
# Within these, no sum, product or quotient of a peer's numbers overflows or divides by zero.
SMALLEST, LARGEST = 1e-9, 1e12

Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]
Count = Annotated[int, Field(ge=1, le=int(LARGEST))]
Positive = Annotated[float, Field(ge=SMALLEST, le=LARGEST)]
Amount = Annotated[float, Field(ge=0, le=LARGEST)]
Share = Annotated[float, Field(ge=0, le=1)]


class SizeCost(NamedTuple):
    """The executions in one bucket of batch sizes."""

    bucket: Annotated[int, Field(ge=0, le=len(SIZE_BOUNDS))]
    executions: Count
    rows: Count
    seconds: Positive


size_cost = maker(SizeCost)


def pack_costs(costs: Sequence[SizeCost]) -> bytes:
    return pack([*zip(*costs, strict=True)])


def unpack_costs(packed: bytes) -> tuple[SizeCost, ...]:
    return tuple(map(size_cost, zip(*unpack(packed), strict=True)))


@dataclass(frozen=True)
class Workload:
    """One model's traffic over one window, and what it cost."""

    seconds: Positive
    requests: Count  # that finished
    arrival_rate: Positive  # requests a second
    costs: Annotated[
        tuple[SizeCost, ...],
        Field(min_length=1, max_length=len(SIZE_BOUNDS) + 1),
        PlainSerializer(tuple),  # its own are Deferred
    ]
    # This model's part of the busy time of all the models on its kind of device.
    device_share: Annotated[float, Field(ge=SMALLEST, le=1)] = 1.0
    contention: Share | None = None  # extra time, as a share, for each execution that overlaps
    bytes_per_row: Positive | None = None
    queue_seconds: Amount | None = None  # mean per request
    idle_queue_seconds: Amount | None = None  # the same, in a typical interval with idle instances
    copy_seconds: Amount | None = None  # input and output stages, mean per request
    p50_seconds: Positive | None = None
    p99_seconds: Positive | None = None
    slowed: bool = False  # against its own history
    contention_guess: Share = 0.0  # in place of `contention`, until its load has varied enough
    noise: Positive | None = None  # one standard deviation of an execution's time, as a share
    past_ratio: Positive | None = None  # its time over that of its own history
    judged_slow: bool = False  # by its own sidecar
    latest_pace: Positive | None = None  # the last slice's time over the window's, for its batches

    @property
    def likely_contention(self) -> float:
        return self.contention_guess if self.contention is None else self.contention

    @derived
    def executions(self) -> int:
        return sum([cost.executions for cost in self.costs])

    @derived
    def largest_bucket(self) -> int:
        return self.costs[-1].bucket

    @derived
    def rows(self) -> int:
        return sum([cost.rows for cost in self.costs])

    @derived
    def busy_seconds(self) -> float:
        return sum([cost.seconds for cost in self.costs])


@dataclass(frozen=True, slots=True)
class StepCost:
    """A decoupled model's time per decode step, as a plane through its recent mean."""

    streams: Positive  # that share a step
    input: Positive  # as in `Streams.steps`
    seconds: Positive
    # The share by which the time grows for twice the streams, and for twice each one's input.
    by_streams: Share = 0.0
    by_input: Share = 0.0
    streams_error: Amount = 0.0  # the standard errors of those two
    input_error: Amount = 0.0
    noise: Amount = 0.0  # of one interval's mean, as a share of it
    source: Text = ""
    request_rate: Amount = 0.0
    neighbours_busy: Amount = 0.0  # other models' busy time a second

    def distances(self, streams: float, size: float) -> tuple[float, float]:
        """How far other steps lie from the mean, along those two slopes."""
        more = streams / self.streams
        return more - 1, size / self.input - more if size and self.input > SMALLEST else 0.0

    def at(self, streams: float, size: float) -> float:
        more, larger = self.distances(streams, size)
        return self.seconds * max(1 + self.by_streams * more + self.by_input * larger, 0.1)

    def error(self, streams: float, size: float) -> float:
        """The standard error of `at`."""
        more, larger = self.distances(streams, size)
        return self.seconds * hypot(more * self.streams_error, larger * self.input_error)


class WarmUp(NamedTuple):
    """How a model that is now fast began."""

    seconds: Positive  # its age when it was first seen to be fast for good
    slowdown: Positive  # until then; 1 if it was fast at the first look


@dataclass(frozen=True, slots=True)
class Vitals:
    """The GPU and the host over one window. With several GPUs, each figure is the worst one's."""

    utilization: Share | None = None
    power_watts: Amount | None = None
    power_limit_watts: Amount | None = None
    temperature_celsius: Amount | None = None
    # Clocks and links slow down at idle by design, so these are taken only while the GPU works.
    sm_clock_hertz: Amount | None = None
    memory_clock_hertz: Amount | None = None
    pcie_generation: Amount | None = None
    pcie_width: Amount | None = None
    # The share of readings in which the clocks were held down for this reason.
    thermal_share: Share | None = None
    brake_share: Share | None = None
    hardware_slowdown_share: Share | None = None
    power_cap_share: Share | None = None
    pcie_replay_rate: Amount | None = None
    corrected_error_rate: Amount | None = None
    memory_faults: Amount | None = None  # new uncorrected errors, and remaps pending or failed
    recent_xid: Amount | None = None
    processes: Amount | None = None
    memory_used_bytes: Amount | None = None
    steal_share: Share | None = None
    pressure_share: Share | None = None
    throttled_share: Share | None = None


class PodShare(NamedTuple):
    """The share of a pod's capacity that is in use, and the model that gives way first."""

    model: Text  # empty with no traffic
    low: Amount
    likely: Amount
    high: Amount


@dataclass(frozen=True, slots=True)
class PeerSummary:
    """A pod's last window. New fields need a default, so that mixed releases work together."""

    protocol: Literal[1]
    sidecar_id: Text
    # When it was made. On the wire and once decoded, 0 is the moment that it was sent: clocks
    # never cross between nodes.
    at: Annotated[float, Field(ge=-LARGEST, le=0)]
    pod: Text = ""
    node: Text = ""
    cohort: Text = ""
    triton_version: Text | None = None
    gpu_name: Text | None = None
    gpu_memory_bytes: Amount | None = None  # as Triton reports it: tells types apart without NVML
    vitals: Vitals = field(default_factory=Vitals)
    # By a digest of the model's name, version and config. None while it has no usable window.
    models: Annotated[Mapping[Text, Workload | None], Field(max_length=MAX_SUMMARY_MODELS)] = field(
        default_factory=dict
    )
    cpu_model: Text | None = None
    state: Text = ""  # the pod's own verdict, as a PodState's value
    # The ratio of the model whose executions decide that verdict, keyed as `models` is.
    slowdowns: Annotated[Mapping[Text, Positive], Field(max_length=1)] = field(default_factory=dict)
    failure_shares: Annotated[Mapping[Text, Share], Field(max_length=MAX_SUMMARY_MODELS)] = field(
        default_factory=dict
    )  # of recent requests, keyed as `models` is
    steps: Annotated[Mapping[Text, StepCost], Field(max_length=MAX_SUMMARY_MODELS)] = field(
        default_factory=dict
    )  # of decoupled models, keyed alike
    warm_ups: Annotated[Mapping[Text, WarmUp], Field(max_length=MAX_SUMMARY_MODELS)] = field(
        default_factory=dict
    )  # keyed alike
    load: PodShare | None = None


@dataclass(frozen=True, slots=True)
class PeerReply:
    address: str
    received_at: float
    summary: PeerSummary | None  # None where the peer gave no valid answer
    sent_at: float = 0.0  # on the clock of the summary's `at`


_VALIDATOR = Validator(PeerSummary)


def encode_summary(summary: PeerSummary, now: float) -> bytes:
    return with_date(encode_undated(summary), summary.at, now)


def encode_undated(summary: PeerSummary) -> bytes:
    """All but `at`, which is the one field that differs between replies."""
    return _VALIDATOR.adapter.dump_json(summary, exclude={"at"}, exclude_defaults=True)


def with_date(undated: bytes, made_at: float, now: float) -> bytes:
    return b'{"at":%r,%b' % (float(min(made_at - now, 0)), undated[1:])


def decode_summary(body: bytes) -> PeerSummary:
    """Raises ValueError, with a message that repeats nothing of the body."""
    if len(body) > MAX_SUMMARY_BYTES:
        raise ValueError(f"the summary is larger than {MAX_SUMMARY_BYTES} bytes")
    try:
        return _VALIDATOR.from_json(body, strict=True)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        where = first["loc"][0] if first["loc"] else "body"
        raise ValueError(f"not a version 1 summary: {where}: {first['msg']}") from None
