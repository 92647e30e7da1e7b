"""The node's loop: read every GPU, and serve the last reading to sidecars and to Prometheus."""

import asyncio
import logging
import time

from aiohttp import web

from exporter import __version__
from exporter.analysis.findings import Finding
from exporter.analysis.gpu_findings import GpuWatch
from exporter.analysis.snapshot import Snapshot
from exporter.analysis.verdict import PodState, Verdict
from exporter.readings.gpu import NvmlProblem
from exporter.settings import ListenerSettings
from exporter.sources.node_gpus import GPUS_PATH, MAX_TEXT_LENGTH, NodeReply
from exporter.sources.nvml import NvmlSource
from exporter.sources.poller import Poller
from exporter.web.catalogue import daemon, gpu
from exporter.web.catalogue.metric import Scrape
from exporter.web.exposition import CONTENT_TYPE, render, render_process_metrics
from exporter.web.listener import listen

_OWN = (daemon.findings, daemon.source_up, daemon.source_read_seconds, daemon.source_failures)
_METRICS = (
    *(each for each in daemon.SECTION.metrics if each.compute in _OWN),
    *gpu.SECTION.metrics,
)
_NO_TRITON = Verdict(PodState.UNSCORED, "A node's exporter reads no Triton.")
_log = logging.getLogger(__name__)


class NodeDaemon:
    def __init__(self, settings: ListenerSettings) -> None:
        self._settings = settings
        self._nvml = Poller("nvml", NvmlSource(wanted=None))
        self._findings: tuple[Finding, ...] = ()

    async def run(self) -> None:
        routes = [web.get(GPUS_PATH, self._gpus), web.get("/metrics", self._metrics)]
        watch = GpuWatch()
        try:
            async with listen(self._settings, routes):
                fields = {"address": str(self._settings.listen), "version": __version__}
                _log.info("listening", extra={"fields": fields})
                while True:
                    await self._nvml.poll()
                    nvml = self._nvml
                    self._findings = watch.observe(nvml.reading, nvml.health, time.monotonic())
                    await asyncio.sleep(self._settings.interval)
        finally:
            await self._nvml.close()

    async def _gpus(self, _: web.Request) -> web.Response:
        reading, health, now = self._nvml.reading, self._nvml.health, time.monotonic()
        if reading:
            reply = NodeReply(now=now, at=reading.at, gpus=reading.gpus)
        else:
            problem = NvmlProblem.STUCK.value if health.timed_out else health.problem
            reply = NodeReply(now=now, problem=problem[:MAX_TEXT_LENGTH], fix=health.fix)
        return web.json_response(text=reply.model_dump_json())

    async def _metrics(self, _: web.Request) -> web.Response:
        reading = self._nvml.reading
        snapshot = Snapshot(
            timestamp=time.time(),
            exporter_version=__version__,
            pod="",
            node="",
            cohort="",
            triton_up=False,
            triton_version=None,
            verdict=_NO_TRITON,
            sources=(self._nvml.health,),
            gpus=reading.gpus if reading else (),
            findings=self._findings,
        )
        body = render(_METRICS, Scrape(snapshot)) + render_process_metrics()
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})
