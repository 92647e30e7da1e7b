"""Reads the files that the tap keeps, one for each Triton process."""

from exporter.sources.tap.source import TapSource

__all__ = ["TapSource"]
