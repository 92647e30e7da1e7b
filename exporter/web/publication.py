"""What one round leaves for the routes."""

from collections.abc import Callable
from dataclasses import dataclass, field

from exporter.analysis.snapshot import Snapshot
from exporter.readings.peers import PeerSummary
from exporter.readings.triton import ApiReading


@dataclass(frozen=True, slots=True)
class Publication:
    snapshot: Snapshot
    summary: PeerSummary
    api: ApiReading | None = None
    passthrough: str = ""
    _bodies: dict[str, bytes] = field(default_factory=dict)

    def has_body(self, name: str) -> bool:
        return name in self._bodies

    def body(self, name: str, build: Callable[[], bytes]) -> bytes:
        """Each body is built once a round, however many ask."""
        if name not in self._bodies:
            self._bodies[name] = build()
        return self._bodies[name]
