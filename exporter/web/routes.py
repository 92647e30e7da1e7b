"""The sidecar's routes."""

import gzip
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from aiohttp import web
from google.protobuf.json_format import MessageToDict
from pydantic_core import to_json

from exporter.analysis.snapshot import Snapshot
from exporter.readings.peers import PeerSummary, encode_summary
from exporter.readings.triton import ApiReading
from exporter.sources.peers import PEER_PATH
from exporter.web.catalogue import METRICS
from exporter.web.catalogue.metric import InstanceDetail, Scrape
from exporter.web.exposition import CONTENT_TYPE, render, render_process_metrics
from exporter.web.recent_requests import ReadRequests, recent_requests_handler

NOT_PROMETHEUS = (
    "This is triton-exporter, which Prometheus scrapes. It is not a Prometheus server and cannot "
    "answer queries. Run Prometheus, have it scrape /metrics on this port, and point Grafana's "
    "data source at Prometheus (port 9090). deploy/compose sets all of that up. For an answer "
    "without Prometheus, open / on this port in a browser."
)


@dataclass(frozen=True, slots=True)
class Publication:
    """What one round leaves for the routes."""

    snapshot: Snapshot
    summary: PeerSummary
    api: ApiReading | None = None
    passthrough: str = ""
    _bodies: dict[str, bytes] = field(default_factory=dict)

    def body(self, name: str, build: Callable[[], bytes]) -> bytes:
        """Each body is built once a round, however many ask."""
        if name not in self._bodies:
            self._bodies[name] = build()
        return self._bodies[name]


class Routes:
    def __init__(
        self,
        latest: Callable[[], Publication],
        read_requests: ReadRequests | None,
        instance_detail: InstanceDetail,
    ) -> None:
        self._latest = latest
        self._instance_detail = instance_detail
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
        published = self._latest()

        def page() -> bytes:
            ours = render(METRICS, Scrape(published.snapshot, self._instance_detail))
            return b"".join((ours, render_process_metrics(), published.passthrough.encode()))

        headers = {"Content-Type": CONTENT_TYPE, "Vary": "Accept-Encoding"}
        if "gzip" not in request.headers.get("Accept-Encoding", ""):
            return web.Response(body=published.body("metrics", page), headers=headers)
        body = published.body("metrics.gz", lambda: gzip.compress(page(), compresslevel=1))
        return web.Response(body=body, headers={**headers, "Content-Encoding": "gzip"})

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
        return _json(encode_summary(self._latest().summary, time.monotonic()))


def _json(body: bytes) -> web.Response:
    return web.Response(body=body, content_type="application/json")


async def _not_prometheus(_: web.Request) -> web.Response:
    # Prometheus's own form of error, which Grafana shows word for word.
    error = {"status": "error", "errorType": "bad_data", "error": NOT_PROMETHEUS}
    return web.json_response(error, status=400)
