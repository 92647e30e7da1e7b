"""Turns a noisy score into a steady yes or no."""

from exporter.analysis.scoring.inputs import ScoringSettings

CLEAR_SCORE = 0.7


class Sustain:
    """Holds once the score has been 1 or more for `sustain`, until it is well under 1 again.

    score            before it holds          while it holds
    1 or more        the clock runs           stays
    CLEAR_SCORE..1   the clock runs back      stays
    under that       the clock is reset       clears after half of `sustain`
    unknown          the clock stops; after `sustain` (a window at least) all is forgotten
    hidden           the same, but a short spell between high scores counts for up to half

    A slow pod is the first to saturate in a burst, which hides its fault: hence the last row.
    It also holds where something else vouches for the whole of `sustain`, a quarter of it measured.
    """

    def __init__(self, settings: ScoringSettings) -> None:
        self._settings = settings
        self._updated_at = 0.0
        self._known_at = 0.0
        self._high_seconds: float | None = None
        self._hidden_seconds = 0.0
        self._low_since: float | None = None
        self.holds = False

    @property
    def rising(self) -> bool:
        return self._high_seconds is not None

    def update(self, score: float | None, now: float, *, may_hold: bool = True) -> None:
        settings = self._settings
        elapsed = self._elapsed(now)
        self._updated_at = now
        if score is None:
            if now - self._known_at > max(settings.sustain, settings.window):
                self._clear()
            return
        self._known_at = now
        if self.holds:
            self._while_holding(score, now)
        elif score >= 1:
            self._high_seconds = 0.0 if self._high_seconds is None else self._high_seconds + elapsed
            lasted = self._high_seconds
            if self._hidden_seconds <= settings.sustain:
                lasted += min(self._hidden_seconds, settings.sustain / 2)
            self.holds = may_hold and lasted >= settings.sustain - settings.interval / 2
        elif score >= CLEAR_SCORE and self._high_seconds and self._high_seconds > elapsed:
            self._high_seconds = min(self._high_seconds, settings.sustain) - elapsed
        else:
            self._clear()

    def hidden(self, now: float) -> None:
        """There is traffic, but it cannot show whether the trouble goes on."""
        if self.rising:
            self._hidden_seconds += self._elapsed(now)
        self.update(None, now)

    def vouch(self, seconds: float, now: float) -> None:
        """The trouble has shown in another way for this long. Only scores can prolong a hold."""
        if self.holds or self._high_seconds is None:
            return
        sustain, slack = self._settings.sustain, self._settings.interval / 2
        if self._high_seconds + slack >= sustain / 4 and seconds + slack >= sustain:
            self.holds, self._known_at = True, now

    def doubt(self, score: float, now: float) -> None:
        """Takes a score that has an innocent explanation. It can be suspect, and no more."""
        self.update(min(score, CLEAR_SCORE / 2 if self.holds else CLEAR_SCORE), now)
        if score >= 1 and self._high_seconds is None:
            self._high_seconds = 0.0

    def _elapsed(self, now: float) -> float:
        """A pause of the sidecar is no evidence of anything."""
        return min(now - self._updated_at, 2 * self._settings.slice_seconds)

    def _while_holding(self, score: float, now: float) -> None:
        if score >= CLEAR_SCORE:
            self._low_since = None
        elif self._low_since is None:
            self._low_since = now
        elif now - self._low_since >= self._settings.sustain / 2:
            self._clear()

    def _clear(self) -> None:
        self.holds = False
        self._hidden_seconds = 0.0
        self._high_seconds = self._low_since = None
