"""Shares a log's messages out among the runs of Triton that wrote them."""

from exporter.analysis.logs.executions import InstanceLog
from exporter.analysis.logs.headers import headers
from exporter.analysis.logs.messages import ABOUT_THE_PROCESS, Kind
from exporter.analysis.logs.run import ExecutionListener, Run
from exporter.analysis.logs.scan import Process, Scanner

MAX_RUNS = 200
MAX_RECORDS = 100_000  # events, models and instances, of all the runs kept
_BOOT_SECONDS = 5  # the lines of one boot lie this close together
_PRELUDE_SECONDS = 60


class LogParser:
    """Past its limits it forgets the oldest runs."""

    def __init__(self, now: float, max_runs: int = MAX_RUNS) -> None:
        self.runs: list[Run] = []
        self.forgotten_runs = 0
        self.has_triton_lines = False
        self.listener: ExecutionListener | None = None  # hears of each client execution
        self._max_runs = max_runs
        self._scanner = Scanner(now)
        self._current: dict[Process, Run] = {}
        self._prelude: tuple[Process, float] | None = None
        self._dropped_earlier = 0

    @property
    def whole_seconds(self) -> bool:
        return self._scanner.whole_seconds

    @property
    def dropped_lines(self) -> int:
        return self._dropped_earlier + sum(run.dropped_lines for run in self.runs)

    def feed(self, lines: str) -> None:
        self.has_triton_lines = self.has_triton_lines or any(headers(lines))
        for process, messages in self._scanner.passages(lines):
            kind, at, fields = messages[0]
            if kind in ABOUT_THE_PROCESS:
                self._place(kind, at, process, fields)
            else:
                self._prelude = None
                (self._current.get(process) or self._begin(process, at)).take(messages)
        while len(self.runs) > 1 and sum(run.size for run in self.runs) > MAX_RECORDS:
            self._forget_oldest()

    def finish(self) -> None:
        for run in self.runs:
            for instance in run.instances.values():
                instance.finish()

    def _place(self, kind: Kind, at: float, process: Process, fields: tuple[str, ...]) -> None:
        if kind is Kind.BOOT:
            self._boot(at, process, *fields)
        elif kind is Kind.PRELUDE:
            if self._prelude_before(at, process) is None:
                self._prelude = process, at
        elif run := next((run for run in reversed(self.runs) if run.origin == process[0]), None):
            [run.triton_version] = fields

    def _prelude_before(self, at: float, process: Process) -> float | None:
        whose, began = self._prelude or (None, 0.0)
        return began if whose == process and 0 <= at - began <= _PRELUDE_SECONDS else None

    def _boot(self, at: float, process: Process, line: str) -> None:
        # In a container every run has the same process id, so only these lines mark a restart.
        run = self._current.get(process)
        if run is None or not _belongs(run, at, line):
            run = self._begin(process, self._prelude_before(at, process) or at)
        run.boot(at, line)
        self._prelude = None

    def _begin(self, process: Process, at: float) -> Run:
        run = self._current[process] = Run(process[0], at, self._heard)
        self.runs.append(run)
        if len(self.runs) > self._max_runs:
            self._forget_oldest()
        return run

    def _forget_oldest(self) -> None:
        oldest = self.runs.pop(0)
        self.forgotten_runs += 1
        self._dropped_earlier += oldest.dropped_lines
        self._current = {key: run for key, run in self._current.items() if run is not oldest}

    def _heard(self, instance: InstanceLog, requests: int) -> None:
        if self.listener:
            self.listener(instance, requests)


def _belongs(run: Run, at: float, line: str) -> bool:
    """Whether a boot line is of this run, and not the beginning of the next."""
    if not run.past_boot:
        return line not in run.boot_lines or abs(at - run.last_at) < _BOOT_SECONDS
    # Warnings go to another stream than the rest, and may turn up a few lines late.
    late = at <= run.last_at and abs(at - run.first_at) < _BOOT_SECONDS
    return late and line not in run.boot_lines
