"""A round holds up neither a scrape nor a signal, and a stuck one leaves no stale page."""

from urllib.error import HTTPError

import pytest

from exporter.demo.process import fetch, wait_until
from tests.daemon.support import lone_sidecar

# Imported by the daemon at start-up. Once asked to, a round spins for ever on reading the clock.
SITE_CUSTOMIZE = """
import pathlib, threading, time

def wall_clock(real=time.time, folder=pathlib.Path(__file__).parent):
    if threading.current_thread().name == "rounds" and (folder / "stick").exists():
        (folder / "stuck").touch()
        while True:
            pass
    return real()

def monotonic(real=time.monotonic, folder=pathlib.Path(__file__).parent):
    return real() + 60 * (folder / "later").exists()

time.time, time.monotonic = wall_clock, monotonic
"""


def test_a_round_that_never_ends(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
    with lone_sidecar(tmp_path, PYTHONPATH=str(tmp_path)) as sidecar:
        (tmp_path / "stick").touch()
        wait_until((tmp_path / "stuck").exists, "a round")
        assert sidecar.scrape().value("triton_up") == 0

        (tmp_path / "later").touch()
        for path in ("/metrics", "/status.json", "/peer/v1", "/healthz"):
            with pytest.raises(HTTPError) as refusal:
                fetch(sidecar.url + path)
            with refusal.value as reply:
                assert (reply.code, b"not finished a round" in reply.read()) == (503, True)

        sidecar.child.terminate()
        assert sidecar.child.wait(timeout=30) == 0
