"""What a followed Triton log has shown."""

from collections.abc import Mapping
from dataclasses import dataclass

from exporter.readings.distributions import Histogram
from exporter.readings.startup import StartupEvent


@dataclass(frozen=True, slots=True)
class LogReading:
    at: float
    # Requests per client execution, over SIZE_BOUNDS, by model name and instance name. Warm-up is
    # left out. It never falls, whatever happens to Triton or the file.
    executions: Mapping[str, Mapping[str, Histogram]]
    events: tuple[StartupEvent, ...] = ()  # of the latest run, in time order
    caught_up: bool = True  # False while a backlog is still being read
    dropped_lines: int = 0
    stopped: bool = False  # the latest run has begun to shut down
