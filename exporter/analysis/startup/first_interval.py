"""Cold starts seen without the tap, by setting a model's first traffic against what follows.

Totals cannot single out an execution. So this speaks only when the daemon saw the load's very
first client traffic, and its mean at some batch size was far above the later mean at that size.
"""

from exporter.analysis.activity import ModelActivity
from exporter.analysis.findings import Finding
from exporter.analysis.startup.cold import SETTLED_EXECUTIONS, is_far_slower
from exporter.analysis.startup.findings import cold_first_interval
from exporter.readings.distributions import BatchCost


class FirstInterval:
    """Watches one load of one model."""

    def __init__(self) -> None:
        self.finding: Finding | None = None
        self._first: ModelActivity | None = None
        self._undecided: dict[int, BatchCost] = {}  # later executions, by size bucket
        self._done = False

    def observe(self, activity: ModelActivity) -> None:
        if self._done:
            return
        if self._first:
            self._compare(self._first, activity)
            self._done = bool(self.finding) or not self._undecided
        elif activity.earlier_requests:
            self._done = True
        elif activity.costs:
            self._first = activity
            self._undecided = dict.fromkeys(activity.costs, BatchCost())

    def _compare(self, first: ModelActivity, activity: ModelActivity) -> None:
        for bucket in self._undecided.keys() & activity.costs.keys():
            later = self._undecided[bucket] = self._undecided[bucket] + activity.costs[bucket]
            if later.executions < SETTLED_EXECUTIONS:
                continue
            del self._undecided[bucket]
            early, usual = first.costs[bucket], later.seconds / later.executions
            if early.executions and is_far_slower(early.seconds, usual * early.executions):
                stages = {
                    "input": first.input_seconds,
                    "infer": first.infer_seconds,
                    "output": first.output_seconds,
                }
                known = {name: value for name, value in stages.items() if value is not None}
                self.finding = cold_first_interval(
                    first.key.name,
                    activity.config,
                    executions=early.executions,
                    rows=round(early.rows / early.executions),
                    seconds=early.seconds,
                    usual_seconds=usual,
                    stages=known if len(known) == len(stages) else {},
                )
