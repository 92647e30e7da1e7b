"""One exporter process beside a demo Triton."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from exporter.demo.process import LOOPBACK, Process, fetch, free_port
from exporter.demo.triton import Endpoints


class Page:
    """A scraped /metrics page."""

    def __init__(self, text: str) -> None:
        self.text = text
        families = text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]

    def select(self, name: str, /, **labels: str) -> list[Sample]:
        return [
            sample
            for sample in self.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]

    def value(self, name: str, /, **labels: str) -> float | None:
        """The sum of the matching series, or None where there are none."""
        matches = self.select(name, **labels)
        return sum(sample.value for sample in matches) if matches else None


class Sidecar(Process):
    """`flags` come last, so they override the addresses taken from `triton`."""

    def __init__(
        self,
        triton: Endpoints,
        flags: Sequence[str] = (),
        *,
        port: int | None = None,
        environment: Mapping[str, str] = {},
    ) -> None:
        port = port or free_port()
        self.address = f"{LOOPBACK}:{port}"
        self.url = f"http://{self.address}"
        command = [
            *(sys.executable, "-m", "exporter", "run"),
            f"--listen={self.address}",
            f"--triton-metrics={triton.metrics_url}",
            f"--triton-grpc={triton.grpc_address}",
            f"--triton-http={triton.http_url}",
            f"--pod={triton.folder.name}",
            *([f"--tap-dir={triton.tap_dir}"] if triton.tap_dir else []),
            *flags,
        ]
        super().__init__(command, environment, triton.folder / f"sidecar-{port}.log", port)

    def scrape(self) -> Page:
        return Page(fetch(f"{self.url}/metrics").decode())

    def status(self) -> Any:
        return json.loads(fetch(f"{self.url}/status.json"))
