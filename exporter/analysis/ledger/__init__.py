"""Turns cumulative readings, which restart at awkward moments, into totals that never do."""

from exporter.analysis.ledger.ledger import Balance, Ledger

__all__ = ["Balance", "Ledger"]
