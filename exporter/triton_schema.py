"""Triton's protobuf schema, without the rest of tritonclient.

Importing `tritonclient.grpc` pulls in NumPy and its BLAS threads for tensors that the daemon never
sends. The generated modules need none of that, so they are imported under an empty stand-in for
their package. A later `import tritonclient.grpc` still works.
"""

import importlib
import importlib.util
import sys
from typing import Any

_PACKAGE = "tritonclient.grpc"


def _generated(name: str) -> Any:
    spec = None if _PACKAGE in sys.modules else importlib.util.find_spec(_PACKAGE)
    if spec is None:
        return importlib.import_module(f"{_PACKAGE}.{name}")
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    try:
        return importlib.import_module(f"{_PACKAGE}.{name}")
    finally:
        del sys.modules[_PACKAGE]


model_config_pb2 = _generated("model_config_pb2")
service_pb2 = _generated("service_pb2")
