"""Runs the config rules on loaded models, with the batch sizes that their clients really run."""

from collections.abc import Mapping
from dataclasses import dataclass

from exporter.analysis.findings import Finding
from exporter.analysis.ledger.model import ModelAccount
from exporter.analysis.lint import lint_config
from exporter.readings.config import ConfigMessage
from exporter.readings.identity import ModelKey

# Shares of traffic move slowly, so a model is linted again only once its traffic has grown so much.
GROWTH = 1.1


@dataclass(frozen=True, slots=True)
class _Linted:
    message: ConfigMessage
    executions: int
    findings: tuple[Finding, ...]


class LiveLint:
    def __init__(self) -> None:
        self._linted: dict[ModelKey, _Linted] = {}

    def findings(self, accounts: Mapping[ModelKey, ModelAccount]) -> list[Finding]:
        previous, self._linted = self._linted, {}
        for key, account in accounts.items():
            statistics = account.counters.statistics
            message = statistics.last.message if statistics.last else None
            if message is None:
                continue
            executions = statistics.client_sizes.total()
            linted = previous.get(key)
            if not (
                linted
                and linted.message is message
                and linted.executions <= executions <= linted.executions * GROWTH
            ):
                linted = _Linted(message, executions, lint_config(message, statistics.client_sizes))
            self._linted[key] = linted
        return [finding for linted in self._linted.values() for finding in linted.findings]
