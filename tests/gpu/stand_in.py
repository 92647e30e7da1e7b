"""A stand-in for libnvidia-ml.so.1, whose GPUs can be changed while a process reads them.

nvml = NvmlStandIn(tmp_path)  # one busy, healthy L4
with Sidecar(triton, environment=nvml.environment):
    nvml.set(temperature=91, clock_reasons=HW_THERMAL | HW_SLOWDOWN)
    nvml.set(everything=Fault.GPU_LOST)
"""

import os
import shutil
import subprocess
import uuid
from enum import StrEnum
from pathlib import Path

from exporter.demo.downloads import UnavailableError

IDLE, SW_POWER_CAP, HW_SLOWDOWN, SW_THERMAL, HW_THERMAL, POWER_BRAKE = 1, 4, 8, 0x20, 0x40, 0x80
# 999 is a future driver, without the calls that NVIDIA has deprecated.
DRIVERS = {470: "470.256.02", 525: "525.147.05", 535: "535.230.02", 590: "590.48.01", 999: "999.0"}


class Fault(StrEnum):
    """What a call does instead of answering."""

    NO_PERMISSION = "!4"
    DRIVER_NOT_LOADED = "!9"
    GPU_LOST = "!15"
    RESET_REQUIRED = "!16"
    VERSION_MISMATCH = "!18"
    UNKNOWN = "!999"  # what a container gets once its device permission is gone
    HANG = "!hang"


# In NVML's own units. None is "not supported".
Values = dict[str, int | str | None]

# No capture of an L4 exists. Its limits are the data sheet's, and its gaps those of the L40S.
L4: Values = {
    "name": "NVIDIA L4",
    "vbios": "95.04.29.00.07",
    "utilization": 82,
    "memory_total_mib": 23034,
    "memory_reserved_mib": 335,
    "memory_used_mib": 9216,
    "power_mw": 70_500,
    "power_limit_mw": 72_000,
    "temperature": 66,
    "sm_mhz": 1755,
    "sm_max_mhz": 2040,
    "memory_mhz": 6250,
    "memory_max_mhz": 6251,
    "clock_reasons": SW_POWER_CAP,
    "clock_reasons_supported": 0x1FF,
    "field_type": 3,  # unsigned long long
    "field_74": 200_740_215_000,  # nanoseconds held back by power
    "field_75": 0,  # by heat
    "field_79": 0,  # for reliability
    "field_81": 0,  # below the base clock
    "pcie_generation": 4,
    "pcie_generation_max": 4,
    "pcie_width": 16,
    "pcie_width_max": 16,
    "pcie_replays": 0,
    "ecc_corrected": 0,
    "ecc_uncorrected": 0,
    "remapped_corrected": 0,
    "remapped_uncorrected": 0,
    "remap_pending": 0,
    "remap_failed": 0,
    "retirement_pending": None,
    "processes": 1,
    "mig_mode": None,
    "mig_uuid": None,
    "xids": "",
    "everything": None,
}
# These two take their figures and gaps from captures in utkuozdemir/nvidia_gpu_exporter (MIT).
IDLE_RTX_4080: Values = L4 | {
    "name": "NVIDIA GeForce RTX 4080 SUPER",
    "utilization": 0,
    "power_mw": 26_200,
    "power_limit_mw": 320_000,
    "sm_mhz": 210,
    "sm_max_mhz": 3165,
    "clock_reasons": IDLE,
    "pcie_generation": 1,
    "ecc_corrected": None,
    "ecc_uncorrected": None,
    "remapped_corrected": None,
}
H100_MIG: Values = L4 | {
    "name": "NVIDIA H100 80GB HBM3",
    "utilization": None,
    "power_mw": 433_780,
    "power_limit_mw": 700_000,
    "sm_mhz": 1980,
    "sm_max_mhz": 1980,
    "clock_reasons": 0,
    "remapped_corrected": None,
    "mig_mode": 1,
    "mig_uuid": "MIG-5c89852c-d268-c3f3-1b07-005d5ae1dc3f",
    "processes": 3,
}


class NvmlStandIn:
    """Give `environment` to a process before it starts. Each folder's GPUs have their own UUIDs."""

    def __init__(self, folder: Path, *gpus: Values, driver: int = 535) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        _compile(folder / "libnvidia-ml.so.1", driver)
        self._state = folder / "nvml-state"
        self._gpus = [
            {"uuid": f"GPU-{uuid.uuid5(uuid.NAMESPACE_URL, f'{folder}/{index}')}", **values}
            for index, values in enumerate(gpus or [L4])
        ]
        self._system: Values = {
            "init": 1,
            "driver": DRIVERS[driver],
            "count": len(self._gpus),
            "everything": None,
        }
        self.uuids = [str(gpu["uuid"]) for gpu in self._gpus]
        search_path = filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")])
        self.environment = {
            "LD_LIBRARY_PATH": os.pathsep.join(search_path),
            "NVML_STAND_IN_STATE": str(self._state),
        }
        self._write()

    def set(self, gpu: int = 0, /, **values: int | str | None) -> None:
        """Changes keys of L4 on one GPU. `everything` takes a Fault for all its calls, or None."""
        self._update(self._gpus[gpu], values)

    def set_system(self, **values: int | str | None) -> None:
        """Changes `init`, `driver`, `count` or `everything`, which here covers every call."""
        self._update(self._system, values)

    def raise_xids(self, *xids: int, gpu: int = 0) -> None:
        self.set(gpu, xids=" ".join(map(str, [self._gpus[gpu]["xids"], *xids])))

    def _update(self, scope: Values, values: Values) -> None:
        if unknown := values.keys() - scope.keys():
            raise KeyError(f"the stand-in has no {', '.join(sorted(unknown))}")
        scope.update(values)
        self._write()

    def _write(self) -> None:
        lines = [
            f"{scope}.{key}={value}\n"
            for scope, values in [("system", self._system), *enumerate(self._gpus)]
            for key, value in values.items()
            if value is not None
        ]
        draft = self._state.with_suffix(".new")
        draft.write_text("".join(lines), errors="surrogateescape")
        draft.replace(self._state)


def _compile(library: Path, driver: int) -> None:
    compiler = shutil.which("gcc") or shutil.which("cc")
    if not compiler:
        raise UnavailableError("the NVML stand-in needs a C compiler: install gcc")
    source = Path(__file__).with_name("nvml_stand_in.c")
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", f"-DDRIVER={driver}"]
    subprocess.run([compiler, *flags, "-o", str(library), str(source)], check=True)
