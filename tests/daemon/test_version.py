"""Triton's version is asked for once a process, so a new process must be noticed."""

import socket
from types import SimpleNamespace

import pytest

from exporter.demo.process import LOOPBACK
from exporter.sources.base import SourceError
from exporter.sources.triton.api import ApiSource
from exporter.sources.triton.transports import CallError


class Proxied:
    def __init__(self, port):
        self.url = f"grpc://{LOOPBACK}:{port}"
        self.release = "2.33.0"

    async def version(self):
        return self.release

    async def statistics(self, _=None):
        if not self.release:
            raise CallError("is down")
        return SimpleNamespace(model_stats=[])

    async def close(self):
        pass


async def test_an_upgrade_is_seen_behind_a_proxy_whose_socket_outlives_triton():
    with socket.create_server((LOOPBACK, 0)) as proxy:
        triton = Proxied(proxy.getsockname()[1])
        source = ApiSource(triton, triton, tuple)
        assert (await source.read()).triton_version == "2.33.0"
        triton.release = None
        with pytest.raises(SourceError):
            await source.read()
        triton.release = "2.51.0"
        assert (await source.read()).triton_version == "2.51.0"
