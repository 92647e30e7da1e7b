"""All the daemon's sources, built from its settings and polled together."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

from exporter.readings.gpu import GpuReading
from exporter.readings.identity import ModelKey
from exporter.readings.log import LogReading
from exporter.readings.round import Round
from exporter.settings import Settings
from exporter.sources.base import Source, SourceOffError
from exporter.sources.host import HostSource
from exporter.sources.http import SidecarClient
from exporter.sources.nvml import NvmlSource
from exporter.sources.peers import DnsSource, PeerSource
from exporter.sources.poller import Poller
from exporter.sources.tap import TapSource
from exporter.sources.triton.access import TritonAccess
from exporter.sources.triton.api import ApiSource
from exporter.sources.triton.metrics import MetricsSource
from exporter.sources.triton.transports import GrpcTransport, HttpTransport

MAX_PATIENCE_SECONDS = 1.0

_NO_TAP = SourceOffError(
    "no --tap-dir is set",
    "For batch sizes per instance and latency percentiles, run `triton-exporter tap install DIR` "
    "and pass --tap-dir DIR (docs/tap.md).",
)
_NO_LOG = SourceOffError(
    "no --log-file is set",
    "For load times and the reasons of failed loads, pass Triton's log with --log-file.",
)
_NO_PEERS = SourceOffError(
    "no peers are set",
    "To see a pod that is slow from birth, name other sidecars with --peer or --peer-dns.",
)
_NO_GPU = SourceOffError("--gpu is off", "To check the GPU, leave --gpu at auto.")

ChoosePeers = Callable[[Sequence[str], float], Sequence[str]]


class Sources:
    def __init__(self, settings: Settings, sidecar_id: str, choose_peers: ChoosePeers) -> None:
        self._settings = settings
        self._patience = min(settings.interval * 0.4, MAX_PATIENCE_SECONDS)
        self._triton_gpus: tuple[str, ...] = ()
        self._resolved: tuple[str, ...] = ()
        self._addresses = self._listed = tuple(dict.fromkeys(map(str, settings.peer)))

        access = TritonAccess(settings)
        page = MetricsSource(
            settings.triton_metrics, access.metrics_client(), keep_page=settings.passthrough
        )
        api = ApiSource(
            GrpcTransport(settings.triton_grpc, access),
            HttpTransport(settings.triton_http, access),
            lambda: self._metrics.reading.models if self._metrics.reading else (),
        )
        self.tap = TapSource(settings.tap_dir, self._serving) if settings.tap_dir else None
        name = settings.peer_dns_address
        self._dns = DnsSource(name, settings.interval) if name else None
        self._peers = PeerSource(
            SidecarClient(settings, settings.peer_token_file),
            sidecar_id,
            lambda: choose_peers(self._peer_addresses(), time.monotonic()),
        )

        self._metrics = Poller("triton_metrics", page)
        self._api = Poller("triton_api", api)
        self._tap = Poller("tap", self.tap or _NO_TAP)
        self._log = Poller("log", self._log_source())
        self._gpus = Poller("nvml", self._gpu_source())
        self._host = Poller("host", HostSource())
        self._pollers: list[Poller[Any]] = [
            *(self._metrics, self._api, self._tap, self._log, self._gpus, self._host),
            Poller("peers", self._peers if settings.peer or name else _NO_PEERS),
            *([Poller("peer_dns", self._dns)] if self._dns else []),
        ]

    async def read(self) -> Round:
        """Waits a little for the sources. One that takes longer is heard in a later round."""
        # The page goes first: it names Triton's GPUs, and the ledger relies on the order.
        await asyncio.wait([self._metrics.poll()], timeout=self._patience)
        if self._metrics.reading and self._metrics.reading.gpus:  # kept for when Triton is down
            self._triton_gpus = tuple(gpu.uuid for gpu in self._metrics.reading.gpus)
        await asyncio.wait([each.poll() for each in self._pollers[1:]], timeout=self._patience)
        return Round(
            time.monotonic(),
            time.time(),
            self._metrics.reading,
            self._api.reading,
            self._tap.reading,
            self._log.reading,
            self._gpus.reading,
            self._host.reading,
            self._peers.replies,
            tuple(each.health for each in self._pollers),
        )

    async def close(self) -> None:
        await asyncio.gather(*(each.close() for each in self._pollers))

    def _serving(self) -> set[ModelKey] | None:
        page, api = self._metrics.reading, self._api.reading
        if not (page or api):
            return None
        on_page = [key for key, model in page.models.items() if model.counters] if page else []
        return {ModelKey(key.name, key.version) for key in on_page}.union(api.models if api else ())

    def _peer_addresses(self) -> tuple[str, ...]:
        """The same object until DNS changes, which spares the scorer a look at each address."""
        if self._dns and self._dns.addresses is not self._resolved:
            self._resolved = self._dns.addresses
            self._addresses = tuple(dict.fromkeys(self._listed + self._resolved))
        return self._addresses

    def _log_source(self) -> Source[LogReading] | SourceOffError:
        if self._settings.log_file is None:
            return _NO_LOG
        from exporter.sources.log import LogSource  # its patterns take a while to compile

        return LogSource(self._settings.log_file)

    def _gpu_source(self) -> Source[GpuReading] | SourceOffError:
        def wanted() -> tuple[str, ...]:
            return self._settings.gpu_uuid or self._triton_gpus

        if self._settings.gpu == "off":
            return _NO_GPU
        if self._settings.gpu_node is None:
            return NvmlSource(wanted)
        from exporter.sources.node_gpus import NodeGpuSource

        return NodeGpuSource(self._settings.gpu_node, SidecarClient(self._settings), wanted)
