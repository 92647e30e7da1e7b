"""Tells one Triton process from the next, which nothing in Triton's replies does."""

import time
from pathlib import Path
from urllib.parse import urlsplit

from exporter.readings.triton import ServerId

_QUICKEST_RESTART_SECONDS = 0.5
_LOCAL_HOSTS = ("127.0.0.1", "::1", "localhost")
_TCP, _TCP6 = Path("/proc/net/tcp"), Path("/proc/net/tcp6")
_LISTENING = b"0A"


class ServerWatch:
    """Make one before a request, and `confirm` it once the reply is in."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._began_at = time.monotonic()
        self._server = _server_id(url)

    def confirm(self) -> ServerId | None:
        """Raises ValueError if the reply may be another process's."""
        slow = time.monotonic() - self._began_at > _QUICKEST_RESTART_SECONDS
        if slow and _server_id(self._url) != self._server:
            raise ValueError("started or stopped while it was read")
        return self._server


def _server_id(url: str) -> ServerId | None:
    """The socket that listens at a loopback URL. None elsewhere, or if unsure."""
    parts = urlsplit(url)
    if parts.hostname not in _LOCAL_HOSTS or not parts.port:
        return None
    port = b":%04X" % parts.port
    inodes = _listeners(_TCP, port) or _listeners(_TCP6, port)
    return ServerId(parts.port, inodes[0]) if len(inodes) == 1 else None


def _listeners(table: Path, port: bytes) -> list[str]:
    inodes = []
    try:
        # Listeners come first. Small reads keep the kernel from walking every connection.
        with table.open("rb", buffering=256) as lines:
            next(lines, None)
            for line in lines:
                fields = line.split()
                if fields[3] != _LISTENING:
                    break
                if fields[1].endswith(port):
                    inodes.append(fields[9].decode())
    except (OSError, IndexError):
        return []
    return inodes
