"""The names that models and instances go by."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, order=True)
class ModelKey:
    name: str
    version: str
    # Set only under Triton's model namespacing, which only its metrics page reveals.
    namespace: str = ""


@dataclass(frozen=True, slots=True, order=True)
class InstanceKey:
    """One instance of a model. Triton gives the copies on several GPUs the same name."""

    name: str
    device: str  # cpu, gpu0, gpu1, ..., or model where the backend places it
