"""Counts each model that a limit shuts out once, however long it stays loaded."""

from collections.abc import Set

from exporter.readings.identity import ModelKey
from exporter.readings.round import Round


class DroppedModels:
    def __init__(self) -> None:
        self.total = 0
        self._from_page = self._from_api = 0
        self._refused: Set[ModelKey] = set()

    def by_sources(self, latest: Round) -> None:
        """Sources give only a number, and both see the same models: the larger one's rise."""
        before = max(self._from_page, self._from_api)
        if latest.metrics:
            self._from_page = latest.metrics.dropped_models
        if latest.api:
            self._from_api = latest.api.dropped_models
        self.total += max(self._from_page - before, self._from_api - before, 0)

    def by_ledger(self, refused: Set[ModelKey]) -> None:
        """`refused` are the loaded models that have no account."""
        self.total += len(refused - self._refused)
        self._refused = refused
