"""What every source offers, and how it says that it cannot."""

from typing import Protocol, TypeVar

Reading_co = TypeVar("Reading_co", covariant=True)


class SourceError(Exception):
    """A source cannot be read now. Both texts reach the log and the page: no secrets in them."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.fix = fix


class SourceOffError(SourceError):
    """A source is not set up, or not on this machine, which is no fault."""


class Source(Protocol[Reading_co]):
    async def read(self) -> Reading_co:
        """Raises SourceError. Never blocks the loop, and may be cancelled at its deadline."""

    async def close(self) -> None:
        """Returns at once, even if a read hangs."""
