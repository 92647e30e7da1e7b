"""XID errors. The driver queues them from registration on, so each reading drains the queue."""

import contextlib
import ctypes
import time
from typing import Any

import pynvml

from exporter.readings.gpu import HARDWARE_XIDS, XidRecord
from exporter.sources.nvml.device import Handle

MAX_EVENTS_PER_READ = 256  # the rest of a storm waits for the next reading
MAX_XIDS = 16  # distinct ones a GPU; further ones count as UNKNOWN_XID, unless they are hardware's
UNKNOWN_XID = 999  # NVML's own number for one that it cannot name
_WAIT_MILLISECONDS = 1  # not 0, which NVIDIA's cuda.core documents as no limit


class XidWatch:
    def __init__(self) -> None:
        self._events: Any = None
        self._records: dict[int, dict[int, XidRecord]] = {}  # by handle, then by XID

    def watch(self, handle: Handle) -> bool:
        """Starts to watch this GPU, if that has not been done. False where it cannot be."""
        if _address(handle) not in self._records:
            try:
                self._events = self._events or pynvml.nvmlEventSetCreate()
                kinds = pynvml.nvmlEventTypeXidCriticalError
                pynvml.nvmlDeviceRegisterEvents(handle, kinds, self._events)
            except pynvml.NVMLError:
                return False
            self._records[_address(handle)] = {}
        return True

    def collect(self) -> None:
        # An empty queue is a timeout error. Any other shows in the GPU's own measures.
        with contextlib.suppress(pynvml.NVMLError):
            for _ in range(MAX_EVENTS_PER_READ if self._records else 0):
                event = pynvml.nvmlEventSetWait_v2(self._events, _WAIT_MILLISECONDS)
                if (records := self._records.get(_address(event.device))) is not None:
                    _count(records, event.eventData)

    def records(self, handle: Handle) -> tuple[XidRecord, ...]:
        return tuple(self._records.get(_address(handle), {}).values())


def _count(records: dict[int, XidRecord], xid: int) -> None:
    if xid not in records and len(records) >= MAX_XIDS and xid not in HARDWARE_XIDS:
        xid = UNKNOWN_XID
    earlier = records[xid].count if xid in records else 0
    records[xid] = XidRecord(xid, earlier + 1, time.time(), time.monotonic())


def _address(handle: Handle) -> int:
    return ctypes.cast(handle, ctypes.c_void_p).value or 0
