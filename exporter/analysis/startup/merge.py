"""One timeline from the tap's and the log's, where both saw the same process."""

from dataclasses import replace

from exporter.analysis.startup.timeline import Load, Timeline

_SLACK_SECONDS = 2.0  # a log in ISO 8601 has whole seconds only


def same_process(tap: Timeline, log: Timeline) -> bool:
    """A log's latest run may still be the process before the tap's."""
    moments = (log.started_at, log.ready_at, *(load.first_at for load in log.loads[:1]))
    first_line = min((at for at in moments if at is not None), default=None)
    if tap.started_at is None or first_line is None:
        return False
    return first_line >= tap.started_at - _SLACK_SECONDS


def merged(tap: Timeline, log: Timeline) -> Timeline:
    """The log knows the queue, each load's end and why it failed. The tap knows the steps."""
    loads = tap.latest_loads()
    for key, logged in log.latest_loads().items():
        tapped = loads.get(key)
        if tapped is None or tapped.first_at < logged.first_at - _SLACK_SECONDS:
            loads[key] = logged
        elif logged.ended_at is None or tapped.first_at <= logged.ended_at + _SLACK_SECONDS:
            loads[key] = _combined(tapped, logged)
    ready_at = tap.ready_at if log.ready_at is None else log.ready_at
    ordered = sorted(loads.values(), key=lambda load: load.first_at)
    return Timeline(tap.started_at, ready_at, tuple(ordered))


def _combined(tapped: Load, logged: Load) -> Load:
    if logged.outcome == "loading" and tapped.outcome != "loading":
        return tapped  # the log is behind
    began_at = tapped.began_at if logged.began_at is None else logged.began_at
    return replace(logged, began_at=began_at, marks=tapped.marks or logged.marks)
