import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pydantic_core import to_json

from exporter.demo.process import LOOPBACK
from tests.doctor.pods import BRAKED


class CannedExporter(HTTPServer):
    """Serves whatever snapshot a test needs. test_on_triton.py has the real sidecar."""

    def __init__(self):
        super().__init__((LOOPBACK, 0), _Handler)
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.pages = {"/configs.json": b'{"models": []}', "/metrics": b"triton_up 1\n"}
        self.show(BRAKED)

    def show(self, snapshot):
        self.pages["/status.json"] = to_json(snapshot)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        page = self.server.pages.get(self.path)
        self.send_response(404 if page is None else 200)
        self.end_headers()
        self.wfile.write(page or b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def exporter():
    with CannedExporter() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
