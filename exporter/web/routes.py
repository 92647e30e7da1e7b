"""The sidecar's routes."""

import json
import time
from collections.abc import Callable
from functools import partial

from aiohttp import web
from google.protobuf.json_format import MessageToDict
from pydantic_core import to_json

from exporter.readings.peers import encode_undated, with_date
from exporter.sources.peers import PEER_PATH
from exporter.web.publication import Publication
from exporter.web.recent_requests import ReadRequests, recent_requests_handler
from exporter.web.scrapes import Scrapes

NOT_PROMETHEUS = (
    "This is triton-exporter, which Prometheus scrapes. It is not a Prometheus server and cannot "
    "answer queries. Run Prometheus, have it scrape /metrics on this port, and point Grafana's "
    "data source at Prometheus (port 9090). deploy/compose sets all of that up. For an answer "
    "without Prometheus, open / on this port in a browser."
)


class Routes:
    def __init__(
        self,
        latest: Callable[[], Publication],
        read_requests: ReadRequests | None,
        scrapes: Scrapes,
    ) -> None:
        self._latest = latest
        self._scrapes = scrapes
        self.table = [
            web.get("/", self._page),
            web.get("/metrics", self._metrics),
            web.get("/status.json", self._status),
            web.get("/configs.json", self._configs),
            web.get(
                "/requests.json", recent_requests_handler(read_requests, lambda: latest().snapshot)
            ),
            web.get(PEER_PATH, self._summary),
            # People give Grafana this address with or without /metrics.
            web.route("*", "/{base:(metrics/)?}api/v1/{rest:.*}", _not_prometheus),
        ]

    async def _metrics(self, request: web.Request) -> web.Response:
        encodings = request.headers.get("Accept-Encoding", "")
        return self._scrapes.answer(self._latest(), encodings, time.monotonic())

    async def _page(self, _: web.Request) -> web.Response:
        # Most sidecars are never looked at, and so never load the template engine.
        from exporter.web.status_page import CONTENT_SECURITY_POLICY, render_status_page

        published = self._latest()
        return web.Response(
            body=published.body(
                "page", lambda: render_status_page(published.snapshot).encode(errors="replace")
            ),
            content_type="text/html",
            charset="utf-8",
            headers={
                "Content-Security-Policy": CONTENT_SECURITY_POLICY,
                "Cache-Control": "no-store",
            },
        )

    async def _status(self, _: web.Request) -> web.Response:
        published = self._latest()
        return _json(
            published.body("status", lambda: to_json(published.snapshot, inf_nan_mode="null"))
        )

    async def _configs(self, _: web.Request) -> web.Response:
        published = self._latest()

        as_json = partial(MessageToDict, preserving_proto_field_name=True)

        def configs() -> bytes:
            loaded = published.api.models.items() if published.api else ()
            models = [
                {"name": key.name, "version": key.version, "config": as_json(each.message)}
                for key, each in loaded
                if each.message is not None
            ]
            return json.dumps({"models": models}).encode()

        return _json(published.body("configs", configs))

    async def _summary(self, _: web.Request) -> web.Response:
        published = self._latest()
        undated = published.body("summary", lambda: encode_undated(published.summary))
        return _json(with_date(undated, published.summary.at, time.monotonic()))


def _json(body: bytes) -> web.Response:
    return web.Response(body=body, content_type="application/json")


async def _not_prometheus(_: web.Request) -> web.Response:
    # Prometheus's own form of error, which Grafana shows word for word.
    error = {"status": "error", "errorType": "bad_data", "error": NOT_PROMETHEUS}
    return web.json_response(error, status=400)
