"""Puts a judgement into sentences for the person on call."""

from exporter.analysis.findings import Finding, Severity
from exporter.analysis.scoring import capacity
from exporter.analysis.scoring.baselines import BLIND_SLOW_RATIO
from exporter.analysis.scoring.judge import Judgement
from exporter.analysis.scoring.sustain import CLEAR_SCORE
from exporter.analysis.scoring.window import MIN_EXECUTIONS
from exporter.analysis.verdict import PodState
from exporter.readings.config import ModelConfig
from exporter.readings.peers import Workload
from exporter.text import duration

_LLM_BACKENDS = frozenset({"vllm", "tensorrtllm"})
_SUBJECTS = {
    "compute": "An execution takes",
    "queue": "A request waits in the queue for",
    "tail": "The slowest 1% of requests take over",
}
_OVERDUE = (
    "It is still speeding up, but its peers were warm by the end of their grace. "
    "If it clears by itself, raise --grace."
)
TOO_FEW = f"Too few requests: a window needs {MIN_EXECUTIONS} executions."
UNTIMED = "Time per execution is unknown: it takes Triton's statistics API or the tap."


def why_never_scored(config: ModelConfig | None) -> str:
    if config is None:
        return "Its config is unknown: Triton's gRPC or HTTP API must be readable."
    if config.ensemble:
        return "An ensemble runs nothing itself; the models of its steps are scored."
    if config.decoupled or config.backend in _LLM_BACKENDS:
        return "Decoupled and LLM backends time only the hand-off of a request, not its work."
    return ""


def reason(judgement: Judgement) -> str:
    seen = judgement.comparison
    if judgement.state is PodState.WARMING:
        return "Past its grace, but still speeding up."
    if seen.baseline:
        sentence = _comparison(judgement, seen.baseline)
        if judgement.held_back:
            return f"{sentence} Only suspect: {judgement.held_back}."
        if judgement.state is PodState.SLOW and seen.assessments[seen.baseline].score < CLEAR_SCORE:
            return f"It was slow{_size(judgement)}, and has not cleared yet. {sentence}"
        return f"{sentence} {_OVERDUE}" if judgement.overdue else sentence
    if judgement.state is PodState.SLOW:
        return f"It was slow when last measured{_size(judgement)}, and cannot be measured now."
    if seen.peer_gap:
        return f"No comparable work among its peers: their baseline {seen.peer_gap}."
    if seen.history_gap:
        return f"No comparable peers, and its own history {seen.history_gap}."
    return "No baseline yet: no comparable peers, and too little history of its own."


def _size(judgement: Judgement) -> str:
    blamed = judgement.blamed
    return f" ({blamed.stage} time {blamed.ratio:.2f}x the usual)" if blamed else ""


def _comparison(judgement: Judgement, baseline: str) -> str:
    assessment = judgement.comparison.assessments[baseline]
    stage = assessment.stage if assessment.score >= 0.5 else "compute"
    slowdown = assessment.slowdown(stage, baseline)
    peers = len(assessment.references)
    source = (
        f"on {peers} peer{'s' * (peers != 1)}" if baseline == "peers" else "earlier on this pod"
    )
    return (
        f"{_SUBJECTS[stage]} {duration(slowdown.observed_seconds)}, {slowdown.ratio:.2f}x the "
        f"{duration(slowdown.expected_seconds)} for the same work {source}."
    )


def notes(judgement: Judgement, peers: int) -> list[str]:
    """What limits this verdict."""
    seen, found = judgement.comparison, []
    if not peers:
        found.append("With no comparable peers, a pod that is slow from birth cannot be seen.")
    elif peers == 1:
        found.append("With one comparable peer, a pod that is slow from birth is only suspect.")
    if seen.peer_gap and seen.baseline:
        found.append(f"Judged on history alone: the peers' baseline {seen.peer_gap}.")
    if deciding := seen.deciding:
        if deciding.inputs_unknown:
            found.append(
                "Inputs vary in size, which only the tap sees: without it here and on the peers, "
                f"a pod is slow only at {BLIND_SLOW_RATIO:g}x its peers' time or more."
            )
        if deciding.compute.doubtful:
            found.append("Its work differs from the baseline's, so the score allows a margin.")
    return found


def regression(model: str, judgement: Judgement) -> Finding:
    seen = _comparison(judgement, "history") if judgement.comparison.by_history else ""
    return Finding(
        "regression",
        Severity.WARNING,
        model,
        f"{seen} Its peers are as slow, so the node is not to blame.".strip(),
        "Look for what the whole fleet shares: a change in inputs, a dependency, or a driver.",
    )


def overloaded(model: str, workload: Workload, config: ModelConfig) -> Finding:
    busy = min(capacity.busy_share(workload, config), 1.0)
    wait = (
        f", and requests wait {duration(workload.queue_seconds)}" if workload.queue_seconds else ""
    )
    return Finding(
        "overloaded",
        Severity.WARNING,
        model,
        f"Instances are busy {busy:.0%} of the time at {workload.arrival_rate:.0f} requests "
        f"a second{wait}. Nothing shows that this pod is slower than others.",
        "Add replicas or even out the load. Replacing the pod or its node will not help.",
    )


def stalled(model: str, waiting: int, seconds: float) -> Finding:
    return Finding(
        "stalled",
        Severity.ERROR,
        model,
        f"Nothing has finished for {duration(seconds)}, with {waiting} "
        f"request{'s' * (waiting != 1)} waiting, though Triton answers.",
        "Save `triton-exporter doctor --bundle`, then restart the pod: Triton's health checks "
        "do not notice a hung model.",
    )
