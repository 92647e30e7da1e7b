"""A round holds up neither a scrape nor a signal, and a stuck one fails the liveness probe."""

import http.client

import pytest

from exporter.demo.process import LOOPBACK, wait_until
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

time.time = wall_clock
"""


def test_a_round_that_never_ends(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
    with lone_sidecar(tmp_path, PYTHONPATH=str(tmp_path)) as sidecar:
        (tmp_path / "stick").touch()
        wait_until((tmp_path / "stuck").exists, "a round")
        assert sidecar.scrape().value("triton_up") == 0

        probe = http.client.HTTPConnection(LOOPBACK, sidecar.port, timeout=0.5)
        probe.request("GET", "/healthz")
        with pytest.raises(TimeoutError):
            probe.getresponse()
        probe.close()

        sidecar.child.terminate()
        assert sidecar.child.wait(timeout=30) == 0
