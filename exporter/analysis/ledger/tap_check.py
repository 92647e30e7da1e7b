"""Holds the tap's count of a model's executions against Triton's own."""

from exporter.analysis.findings import Finding, Severity
from exporter.readings.identity import ModelKey

LASTING_ROUNDS = 4
TOLERANCE = 0.01


class TapCheck:
    """The two are read at different moments, so neither may trail the other's previous count."""

    def __init__(self) -> None:
        self._previous: tuple[int, int] | None = None
        self._rounds_apart = 0

    @property
    def trusted(self) -> bool:
        return self._rounds_apart < LASTING_ROUNDS

    def compare(self, tap: int, triton: int) -> None:
        previous, self._previous = self._previous, (tap, triton)
        if previous is None or tap < previous[0] or triton < previous[1]:
            return  # both restart with a load, though not in the same instant
        behind = max(previous[1] - tap, previous[0] - triton)
        if behind > TOLERANCE * triton:
            self._rounds_apart += 1
        elif self.trusted or abs(tap - triton) <= TOLERANCE * triton:
            self._rounds_apart = 0

    def finding(self, model: ModelKey) -> Finding | None:
        if self.trusted or self._previous is None:
            return None
        tap, triton = self._previous
        return Finding(
            "tap_mismatch",
            Severity.WARNING,
            model.name,
            f"The tap counts {tap} executions of version {model.version} and Triton counts "
            f"{triton}, so the tap's series for it are withdrawn.",
            "Check that --tap-dir is this Triton's TRITON_TAP_DIR. If it is, this backend reports "
            "its executions in a way that the tap cannot see: please report it.",
        )
