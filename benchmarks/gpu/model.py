"""A Triton model that multiplies matrices on the GPU. It runs inside Triton's Python backend."""

from typing import Any

import torch
import triton_python_backend_utils as backend

TOKENS, WIDTH, LAYERS = 1024, 4096, 48


class TritonPythonModel:
    def initialize(self, _: dict[str, str]) -> None:
        self.weights = torch.randn(WIDTH, WIDTH, dtype=torch.half, device="cuda") / WIDTH**0.5

    def execute(self, requests: list[Any]) -> list[Any]:
        tensors = [backend.get_input_tensor_by_name(each, "INPUT") for each in requests]
        rows = sum(each.shape()[0] for each in tensors)
        state = torch.randn(rows * TOKENS, WIDTH, dtype=torch.half, device="cuda")
        for _ in range(LAYERS):
            state = state @ self.weights
        torch.cuda.synchronize()
        outputs = [backend.Tensor.from_dlpack("OUTPUT", each.to_dlpack()) for each in tensors]
        return [backend.InferenceResponse([output]) for output in outputs]
