"""How close a workload is to all that its instances can do."""

from exporter.analysis.scoring import thresholds as limit
from exporter.readings.config import ModelConfig
from exporter.readings.peers import Workload


def busy_share(workload: Workload, config: ModelConfig) -> float:
    return workload.busy_seconds / workload.seconds / max(config.instance_count, 1)


def execution_seconds(workload: Workload) -> float:
    return workload.busy_seconds / workload.executions


def overlap(workload: Workload) -> float:
    """How many executions run on the device at once, on average, all models' included."""
    return workload.busy_seconds / workload.seconds / workload.device_share


def overfull(workload: Workload, config: ModelConfig) -> bool:
    """Whether its load is overstated, so that it would pass for faster than it was.

    That happens at the device's limit, and where a full TensorRT instance reports more busy time
    than there is.
    """
    running = workload.busy_seconds / workload.seconds
    return (
        workload.likely_contention * running > limit.DEVICE_LIMIT
        or busy_share(workload, config) * limit.SATURATED_SHARE > 1
    )


def most_contention(workload: Workload, config: ModelConfig) -> float:
    """At worst, overlapping executions take turns. A lone instance can still meet the power cap."""
    if config.instance_count > len(config.devices) or workload.device_share < limit.SATURATED_SHARE:
        return 1.0
    return 0.5 if config.on_gpu else 0.0


def always_busy(workload: Workload, config: ModelConfig) -> bool:
    return busy_share(workload, config) >= limit.SATURATED_SHARE


def saturated(workload: Workload, config: ModelConfig, work_share: float = 1.0) -> bool:
    """Always busy, with more waiting than the next free instance can take.

    Being busy is not enough: a dynamic batcher keeps its instances busy long before it is full.
    A workload has only the model's own work, which is `work_share` of what holds its instances.
    """
    turn = execution_seconds(workload) / work_share / max(config.instance_count, 1)
    busy = busy_share(workload, config) / work_share
    waited = (workload.queue_seconds or 0.0) - config.max_queue_delay_seconds
    return busy >= limit.SATURATED_SHARE and waited > limit.BACKLOG_TURNS * turn


def row_rate(workload: Workload) -> float:
    return workload.arrival_rate * workload.rows / workload.requests
