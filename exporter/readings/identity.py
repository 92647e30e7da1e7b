"""The names that models and instances go by."""

from dataclasses import dataclass

MAX_MODELS = 2048
MAX_GPUS = 64
MAX_LABEL_LENGTH = 256


@dataclass(frozen=True, slots=True, order=True)
class ModelKey:
    name: str
    version: str
    # Set only under Triton's model namespacing, which only its metrics page reveals.
    namespace: str = ""

    @property
    def fits_in_labels(self) -> bool:
        return max(map(len, (self.name, self.version, self.namespace))) <= MAX_LABEL_LENGTH


@dataclass(frozen=True, slots=True, order=True)
class InstanceKey:
    """One instance of a model. Triton gives the copies on several GPUs the same name."""

    name: str
    device: str  # cpu, gpu0, gpu1, ..., or model where the backend places it
