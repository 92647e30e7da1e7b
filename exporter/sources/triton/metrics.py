"""The source for Triton's metrics port."""

import time
from dataclasses import replace

from exporter.readings.triton import MetricsReading
from exporter.sources.base import SourceError
from exporter.sources.http import MIB, HttpClient, HttpError
from exporter.sources.triton.metrics_page import parse_page, passthrough
from exporter.sources.triton.server_id import ServerWatch

MAX_PAGE_BYTES = 16 * MIB
FIX = (
    "If Triton is running, point --triton-metrics at its metrics page (port 8002, path /metrics) "
    "and leave its --allow-metrics on. No port opens until its models have loaded."
)


class MetricsSource:
    def __init__(self, url: str, client: HttpClient, *, keep_page: bool = False) -> None:
        self._url = url
        self._client = client
        self._keep_page = keep_page

    async def read(self) -> MetricsReading:
        watch = ServerWatch(self._url)
        try:
            # One model with an odd name must not cost the others their metrics.
            text = (await self._client.get(self._url, MAX_PAGE_BYTES)).decode(errors="replace")
            reading = parse_page(text, time.monotonic())
            server = watch.confirm()
        except (HttpError, ValueError) as error:
            raise SourceError(f"{self._url} {error}", FIX) from None
        page = passthrough(text) if self._keep_page else ""
        return replace(reading, passthrough=page, server_id=server)

    async def close(self) -> None:
        await self._client.close()
