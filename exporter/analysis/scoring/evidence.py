"""One sequential test, which adds any signal's measurements up over time.

It is a cumulative sum (Page's CUSUM) from 0 to 1. A score at or past 1 adds itself, and a lower one
takes away what it lacks of 1. Without noise, a score of 1 fills the sum in `--sustain`. Noise slows
every step, and no step is so large that a hiccup could fill it.
"""

from collections.abc import Callable
from enum import Enum, auto
from functools import cache
from math import hypot, inf, log, sqrt
from struct import Struct
from typing import NamedTuple

from exporter.analysis.scoring import thresholds as limit
from exporter.analysis.scoring.inputs import ScoringSettings
from exporter.analysis.verdict import Reason
from exporter.records import Rows, maker

Excuse = Callable[[], bool] | None  # True keeps a test from confirming. It is costly, so asked late


class Measurement(NamedTuple):
    """Observed against expected, over a stretch of traffic that no other measurement covers."""

    stage: str
    baseline: str
    reason: Reason  # what enough high scores would show
    seconds: float
    score: float  # 0 as expected and 1 at the bar, with every doubt in the pod's favour
    variance: float = 0.0  # of the score, from sampling
    doubt: float = 0.0  # how much higher the score would be without that favour
    observed: float = 0.0  # these two are means over `weight` executions or requests
    expected: float = 0.0
    weight: int = 1
    clears: bool = False  # low scores show that the pod is healthy
    urgency: float = 1.0  # how many times quicker than `--sustain` a score of 1 decides


class Level(Enum):
    UNKNOWN = auto()  # too little, too old or too doubtful to say
    CLEAR = auto()
    SUSPECTED = auto()
    CONFIRMED = auto()


class Summary(NamedTuple):
    """The recent measurements together, none left out."""

    score: float
    error: float
    doubt: float
    observed: float
    expected: float

    @property
    def ratio(self) -> float:
        return self.observed / self.expected if self.expected else 1.0

    @property
    def past_the_bar(self) -> bool:
        return self.score - limit.SUSPECT_SIGMAS * self.error >= 1


_summary, _SUMMARY = maker(Summary), Struct(f"{len(Summary._fields)}d")
_NEVER = -inf


@cache
def _subject(stage: str, baseline: str, reason: Reason, clears: bool) -> Measurement:
    return Measurement(stage, baseline, reason, 0.0, 0.0, clears=clears)


class Evidence:
    """Each busy model has about eight of these, so its figures are kept packed."""

    __slots__ = (
        *("_began_at", "_gap", "_measured_at", "_recent", "_renewed_at", "_settings", "_summary"),
        *("_was_clear", "_within_bar_at", "confirmed", "subject", "total"),
    )

    subject: Measurement  # the latest, without its figures, once one has been added

    def __init__(self, settings: ScoringSettings) -> None:
        self._settings = settings
        self._recent = Rows(7, limit.MAX_SUMMARY_MEASUREMENTS)
        self._measured_at = self._began_at = self._within_bar_at = 0.0
        self._renewed_at = _NEVER
        self._gap = 0.0  # between measurements, of late
        self._was_clear = False
        self.total = 0.0
        self.confirmed = False
        self._summary = b""

    @property
    def summary(self) -> Summary | None:
        """None once its measurements are out of date."""
        return _summary(_SUMMARY.unpack(self._summary)) if self._summary else None

    @property
    def latest(self) -> Summary:
        """The last measurement by itself, however old."""
        _, _, score, variance, *figures = next(iter(self._recent))
        return Summary(score, sqrt(variance), *figures)

    @property
    def _longest_hold(self) -> float:
        return limit.MAX_HOLD_SUSTAINS * max(self._settings.sustain, self._settings.slice_seconds)

    def add(self, seen: Measurement, now: float, tests: int = 1, excuse: Excuse = None) -> None:
        """Adds one measurement. `tests` run side by side, and `excuse` may stop it confirming."""
        if not ((summary := self.summary) and summary.past_the_bar):
            self._within_bar_at = now
        if kept := len(self._recent):
            self._gap += (now - self._measured_at - self._gap) / kept
        figures = seen.score, seen.variance, seen.doubt, seen.observed, seen.expected
        self._recent.add(seen.seconds, seen.weight, *figures)
        self.subject = _subject(seen.stage, seen.baseline, seen.reason, seen.clears)
        self._measured_at = now
        if self.total <= 0 and now - self._renewed_at > self._longest_hold and not self.confirmed:
            self._began_at = now  # or it is a relapse, and the same spell
        # Once confirmed, the sum may fall below 0, so that a fault can pause without clearing.
        floor = -limit.CLEARING_EVIDENCE if self.confirmed else 0.0
        step = self._step(seen, tests)
        if step < 0 and now - self._within_bar_at > limit.RECURRING_WINDOWS * self._settings.window:
            return  # steps up are capped, so short and severe spells would never outweigh the rest
        self.total = min(max(self.total + step, floor), 1.0)
        if self.total > 1 - 1e-9 and (self.confirmed or not (excuse and excuse())):
            self.confirmed, self._renewed_at = True, now
        elif self.total <= -limit.CLEARING_EVIDENCE:
            self._clear()

    def _step(self, seen: Measurement, tests: int) -> float:
        sustain = max(self._settings.sustain, seen.seconds)
        score = max(seen.score, -2 * sqrt(seen.variance))  # no credit for being fast
        gain = score if score >= 1 else score - 1
        noise = (limit.LOG_ODDS + log(tests)) * seen.variance
        step = gain / hypot(noise, max(sustain / seen.seconds / seen.urgency, 1))
        if self._settings.sustain <= self._settings.interval:
            return step  # the user asks for no patience at all
        return min(step, seen.seconds / (limit.HICCUP_SHARE * sustain + 2 * seen.seconds))

    def advance(self, now: float) -> Level:
        """Lets old evidence lapse, refreshes `summary`, and says where the test stands."""
        patience = max(self._settings.window, limit.IDLE_WINDOWS * self._gap)
        unmeasured = now - self._measured_at
        if self.confirmed:
            if now - self._renewed_at > self._hold(patience):
                self._clear()
        elif unmeasured > patience + self._longest_hold:
            self._clear()
        summary = self._summarise() if unmeasured <= patience else None
        self._summary = _SUMMARY.pack(*summary) if summary else b""
        if self.confirmed:
            return Level.CONFIRMED
        if not summary:
            return Level.UNKNOWN
        if self.total >= limit.SUSPECT_EVIDENCE:
            return Level.SUSPECTED
        if self.subject.clears and not self._was_clear and summary.score >= 1:  # born slow?
            return Level.SUSPECTED if summary.past_the_bar else Level.UNKNOWN
        doubted = summary.doubt > limit.CLEAR_SCORE and summary.score + summary.doubt >= 1
        if doubted or summary.error > 1:
            return Level.UNKNOWN
        self._was_clear = True
        return Level.CLEAR

    def _hold(self, patience: float) -> float:
        """How long a verdict stands unrenewed. After a brief spell, too short a time to page."""
        brief = max(limit.BRIEF_SHARE * self._settings.sustain, self._settings.slice_seconds)
        spell = self._renewed_at - self._began_at
        longest = max(self._longest_hold, patience)
        return brief if spell <= brief else min(limit.HOLD_SPELLS * spell, longest)

    def _clear(self) -> None:
        self.total, self.confirmed = 0.0, False

    def _summarise(self) -> Summary | None:
        seconds = count = score = variance = doubt = observed = expected = 0.0
        for used, row in enumerate(self._recent, 1):
            length, weight, its_score, its_variance, its_doubt, its_observed, its_expected = row
            seconds += length
            count += weight
            score += weight * its_score
            variance += weight**2 * its_variance
            doubt += weight * its_doubt
            observed += weight * its_observed
            expected += weight * its_expected
            if seconds >= self._settings.window and variance <= (limit.CLEAR_SCORE * count) ** 2:
                self._recent.keep(0, used)
                break
        totals = score, sqrt(variance), doubt, observed, expected
        return _summary([total / count for total in totals]) if count else None
