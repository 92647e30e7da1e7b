"""Doubles its input, and costs what a batched model does: a fixed time, and a little a row."""

import time

import triton_python_backend_utils as triton

BASE_SECONDS = 0.02
ROW_SECONDS = 0.001


class TritonPythonModel:
    def execute(self, requests):
        inputs = [triton.get_input_tensor_by_name(each, "INPUT").as_numpy() for each in requests]
        time.sleep(BASE_SECONDS + ROW_SECONDS * sum(len(rows) for rows in inputs))
        return [triton.InferenceResponse([triton.Tensor("OUTPUT", rows * 2)]) for rows in inputs]
