"""The slow-pod score: observations go in, verdicts come out. docs/scoring.md gives the method.

window -> Workload -> assessment (curve, compute, waiting) -> model (sustain, warming) -> pod
             peers come from `roster`, and the pod's own past from `history`
"""

from exporter.analysis.scoring.inputs import Observation, ScoringSettings
from exporter.analysis.scoring.pod import PodScorer

__all__ = ["Observation", "PodScorer", "ScoringSettings"]
