"""Foresees scrapes, so that a round builds the page if one is coming and else spares itself."""

# Every usual scrape interval divides a minute, so scrapes come a minute after earlier ones,
# however many scrapers there are.
PERIOD_SECONDS = 60.0
JITTER_SECONDS = 0.5


class ScrapeForecast:
    """One thread may note scrapes while another asks."""

    def __init__(self) -> None:
        self._scraped_at: tuple[float, ...] = ()
        self._unsure_until = float("-inf")

    def note(self, now: float, *, foreseen: bool) -> None:
        if not foreseen:  # a new scraper, or an odd interval
            self._unsure_until = now + PERIOD_SECONDS
        if not self._scraped_at or now - self._scraped_at[-1] > JITTER_SECONDS / 2:
            oldest = now - PERIOD_SECONDS - JITTER_SECONDS
            self._scraped_at = (*(at for at in self._scraped_at if at >= oldest), now)

    def expects(self, start: float, end: float) -> bool:
        """Whether a scrape is likely between these moments."""
        return start < self._unsure_until or any(
            start - JITTER_SECONDS <= at + PERIOD_SECONDS <= end + JITTER_SECONDS
            for at in self._scraped_at
        )
