"""A well-made config, and a way to paste a fix into one as a person would."""

import re

from google.protobuf import text_format

from exporter.triton_schema import model_config_pb2

WARMUP_INPUT = 'inputs { key: "pixels" value { data_type: TYPE_FP32 dims: 4 zero_data: true } }'
TENSORRT_ACCELERATOR = """optimization { execution_accelerators { gpu_execution_accelerator {
  name: "tensorrt" parameters { key: "precision_mode" value: "FP16" } %s } } }"""


def warmup(*sizes):
    return "\n".join(
        f'model_warmup {{ name: "w{size}" batch_size: {size} {WARMUP_INPUT} }}' for size in sizes
    )


WELL_MADE = {
    "name": 'name: "classifier"',
    "backend": 'platform: "tensorrt_plan"',
    "limit": "max_batch_size: 32",
    "input": 'input [ { name: "pixels" data_type: TYPE_FP32 dims: [ 4 ] } ]',
    "output": 'output [ { name: "scores" data_type: TYPE_FP32 dims: [ -1 ] } ]',
    "batcher": "dynamic_batching { max_queue_delay_microseconds: 100 }",
    "groups": "instance_group [ { count: 2 kind: KIND_GPU } ]",
    "warmup": warmup(1, 32),
}
VARIABLE_INPUT = 'input { name: "pixels" data_type: TYPE_FP32 dims: -1 }'


def text(**changes):
    return "\n".join({**WELL_MADE, **changes}.values()) + "\n"


def config(**changes):
    return text_format.Parse(text(**changes), model_config_pb2.ModelConfig())


def paste(message, fix):
    """Follows the fix's own instruction. Parsing the whole text again refuses a repeated field."""
    instruction, snippet = fix.split("\n", 1)
    kept = type(message)()
    kept.CopyFrom(message)
    if replaced := re.search(r"Replace ([\w, ]+) in config.pbtxt with:$", instruction):
        for field in replaced[1].split(", "):
            kept.ClearField(field)
    else:
        assert instruction.endswith("Add to config.pbtxt:")
    return text_format.Parse(text_format.MessageToString(kept) + snippet, type(message)())
