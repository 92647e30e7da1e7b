"""Answers /metrics, from a page that the round has built ahead wherever a scrape was foreseen."""

import zlib
from collections.abc import Iterable, Iterator

from aiohttp import web

from exporter.web.catalogue import METRICS
from exporter.web.catalogue.metric import InstanceDetail, Scrape
from exporter.web.exposition import CONTENT_TYPE, render_families, render_process_metrics
from exporter.web.forecast import ScrapeForecast
from exporter.web.publication import Publication

_PLAIN, _GZIP = "metrics", "metrics.gz"
_GZIP_FRAMING = 16 + zlib.MAX_WBITS


class Scrapes:
    def __init__(self, instance_detail: InstanceDetail) -> None:
        self._instance_detail = instance_detail
        self._forecasts = {_PLAIN: ScrapeForecast(), _GZIP: ScrapeForecast()}

    def prepare(self, upcoming: Publication, start: float, end: float) -> None:
        """For a publication that will be the latest from `start` until `end`."""
        for form, forecast in self._forecasts.items():
            if forecast.expects(start, end):
                self._body(upcoming, form)

    def answer(self, published: Publication, accept_encoding: str, now: float) -> web.Response:
        form, headers = _PLAIN, {"Content-Type": CONTENT_TYPE, "Vary": "Accept-Encoding"}
        if "gzip" in accept_encoding:
            form, headers["Content-Encoding"] = _GZIP, "gzip"
        self._forecasts[form].note(now, foreseen=published.has_body(form))
        return web.Response(body=self._body(published, form), headers=headers)

    def _body(self, published: Publication, form: str) -> bytes:
        pieces = self._pieces(published)
        return published.body(form, lambda: b"".join(_gzipped(pieces) if form == _GZIP else pieces))

    def _pieces(self, published: Publication) -> Iterator[bytes]:
        yield from render_families(METRICS, Scrape(published.snapshot, self._instance_detail))
        yield render_process_metrics()
        yield published.passthrough.encode()


def _gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(level=1, wbits=_GZIP_FRAMING)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()
