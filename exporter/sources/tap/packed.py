"""Keeps an unloaded model's counts in a few hundred bytes.

They cannot be forgotten: its slots stay in the file, and a later load counts on from them.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from exporter.readings.tap import TapModel
from exporter.sources.tap.slots import decode_instance, decode_model
from exporter.tap import layout

_MODEL_BYTES = layout.MODELS.entry.size
_INSTANCE_BYTES = layout.INSTANCES.entry.size
# First executions end an instance's slot. They mean nothing after an unload, and compress badly.
_FIRSTS_BYTES = layout.NOTED_EXECUTION.size * (layout.FIRST_EXECUTIONS + layout.SIZE_BUCKETS)


@dataclass(frozen=True, slots=True)
class PackedSlots:
    index: int  # of the model's slot
    compressed: bytes

    @classmethod
    def of(cls, index: int, model: bytes, instances: Iterable[bytes]) -> Self:
        counts = (entry[:-_FIRSTS_BYTES] + bytes(_FIRSTS_BYTES) for entry in instances)
        return cls(index, zlib.compress(b"".join((model, *counts))))

    def unpack(self) -> TapModel:
        slots = zlib.decompress(self.compressed)
        starts = range(_MODEL_BYTES, len(slots), _INSTANCE_BYTES)
        instances = (decode_instance(slots[start : start + _INSTANCE_BYTES]) for start in starts)
        counts = {instance.key: instance.counts for instance in instances}
        return replace(decode_model(slots[:_MODEL_BYTES]).counts, instances=counts)
