"""Whether each instance has done its slow first executions before clients arrive."""

from collections.abc import Iterable, Iterator
from typing import Any

from exporter.analysis.findings import Severity
from exporter.analysis.lint import fixes
from exporter.analysis.lint.rule import Problem, Traffic, backend, listed, schedules_itself
from exporter.readings.config import ConfigMessage

COVERED_FACTOR = 2  # a sample stands for the batch sizes within this factor of its own
NOTABLE_SHARE = 0.05
REPEATS = 3  # TorchScript profiles on its first run and compiles on its second
PLACEHOLDER_DIM = 16

_DEFERRING_BACKENDS = ("pytorch", "onnxruntime", "tensorflow")


def no_warmup(config: ConfigMessage, traffic: Traffic | None) -> Problem | None:
    if config.model_warmup or schedules_itself(config):
        return None
    sizes = _sizes_to_cover(config, traffic, warmed=[]) or [1]
    return Problem(
        Severity.WARNING if backend(config) in _DEFERRING_BACKENDS else Severity.INFO,
        "There is no model_warmup, so after each load the first client requests on every "
        "instance pay for whatever the backend sets up lazily.",
        _add_samples(config, sizes),
    )


def warmup_skipped(config: ConfigMessage, _: Traffic | None) -> Problem | None:
    skipped = [sample.name for sample in config.model_warmup if not sample.batch_size]
    if not skipped:
        return None
    fixed = fixes.copy_of(config)
    for sample in fixed.model_warmup:
        sample.batch_size = sample.batch_size or 1
    return Problem(
        Severity.WARNING,
        f"Warm-up sample {listed(map(fixes.quoted, skipped))} has no batch_size, so Triton skips "
        "it and says so only in its verbose log.",
        fixes.replace(fixed, ["model_warmup"]),
    )


def warmup_invalid(config: ConfigMessage, _: Traffic | None) -> Problem | None:
    faults = [
        f"{fixes.quoted(sample.name)} {fault}"
        for sample in config.model_warmup
        if sample.batch_size
        for fault in _faults(config, sample)
    ]
    if not faults:
        return None
    fixed = fixes.copy_of(config)
    for sample in fixed.model_warmup:
        _repair(config, sample)
    return Problem(
        Severity.ERROR,
        f"The model will not load: warm-up sample {listed(faults)}.",
        fixes.replace(fixed, ["model_warmup"], _placeholder_advice(config)),
    )


def warmup_misses_sizes(config: ConfigMessage, traffic: Traffic | None) -> Problem | None:
    warmed = sorted({sample.batch_size for sample in config.model_warmup} - {0})
    if not warmed or config.max_batch_size < 2 or schedules_itself(config):
        return None
    sizes = _sizes_to_cover(config, traffic, warmed)
    if not sizes:
        return None
    if traffic:
        share = traffic.share(lambda size: not _covered(size, warmed))
        severity = Severity.WARNING
        evidence = f"{share:.0%} of {traffic.executions:,} executions were at sizes far from that"
    else:
        severity = Severity.INFO
        evidence = f"the model can also run at {listed(sizes)}"
    return Problem(
        severity,
        f"Warm-up runs only at batch size {listed(warmed)}, and {evidence}. "
        "The first execution at a new size can be slow.",
        _add_samples(config, sizes),
    )


def _covered(size: int, warmed: Iterable[int]) -> bool:
    return any(size <= each * COVERED_FACTOR and each <= size * COVERED_FACTOR for each in warmed)


def _sizes_to_cover(config: ConfigMessage, traffic: Traffic | None, warmed: list[int]) -> list[int]:
    """The few sizes to add, so that every size in use has a sample near it."""
    limit = max(config.max_batch_size, 1)
    if traffic:
        if traffic.share(lambda size: not _covered(size, warmed)) < NOTABLE_SHARE:
            return []
        wanted = sorted(traffic.by_size, key=traffic.by_size.__getitem__, reverse=True)
    else:
        wanted = [1, limit, *config.dynamic_batching.preferred_batch_size]
    added: list[int] = []
    for size in wanted:
        if 0 < size <= limit and not _covered(size, [*warmed, *added]):
            added.append(size)
    return sorted(added)


def _faults(config: ConfigMessage, sample: Any) -> Iterator[str]:
    if 0 < config.max_batch_size < sample.batch_size:
        yield f"has batch_size {sample.batch_size}, above max_batch_size {config.max_batch_size}"
    for tensor in _left_out(config, sample):
        yield f"lacks input {fixes.quoted(tensor.name)}"
    for name, given in sorted(sample.inputs.items()):
        if -1 in given.dims:
            yield f"has a dimension of -1 in {fixes.quoted(name)}"
        if not given.WhichOneof("input_data_type"):
            yield f"gives no zero_data, random_data or input_data_file for {fixes.quoted(name)}"


def _left_out(config: ConfigMessage, sample: Any) -> list[Any]:
    return [each for each in config.input if not each.optional and each.name not in sample.inputs]


def _repair(config: ConfigMessage, sample: Any) -> None:
    if config.max_batch_size > 0:
        sample.batch_size = min(sample.batch_size, config.max_batch_size)
    for tensor in _left_out(config, sample):
        sample.inputs[tensor.name].data_type = tensor.data_type
        sample.inputs[tensor.name].dims.extend(tensor.dims)
    for given in sample.inputs.values():
        given.dims[:] = _concrete(given.dims)
        if not given.WhichOneof("input_data_type"):
            given.zero_data = True


def _concrete(dims: Iterable[int]) -> list[int]:
    return [PLACEHOLDER_DIM if dim == -1 else dim for dim in dims]


def _placeholder_advice(config: ConfigMessage) -> str:
    if not config.input:
        return "Put in the model's own inputs, which this config does not list."
    if any(-1 in tensor.dims for tensor in config.input):
        return f"Change each variable dimension from {PLACEHOLDER_DIM} to a length in real use."
    return ""


def _add_samples(config: ConfigMessage, sizes: Iterable[int]) -> str:
    # Zeros, since random integers are out of range for token ids and other indices.
    inputs = "".join(
        f"  inputs {{ key: {fixes.quoted(tensor.name)} value {{ data_type: {_type_name(tensor)}"
        f" dims: {_concrete(tensor.dims)} zero_data: true }} }}\n"
        for tensor in config.input
        if not tensor.optional
    )
    samples = (
        f'model_warmup {{\n  name: "batch_{size}" batch_size: {size} count: {REPEATS}\n{inputs}}}'
        for size in sizes
    )
    return fixes.add("\n".join(samples), _placeholder_advice(config))


def _type_name(tensor: Any) -> str:
    """A newer Triton can use a type that the schema has no name for."""
    known = tensor.DESCRIPTOR.fields_by_name["data_type"].enum_type.values_by_number
    return str(known[tensor.data_type].name if tensor.data_type in known else tensor.data_type)
