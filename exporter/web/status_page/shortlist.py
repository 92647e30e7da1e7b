"""The head of a list, which remembers how much was cut so that the page can say so."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")
Other = TypeVar("Other")


@dataclass(frozen=True, slots=True)
class Shortlist(Generic[Item]):
    shown: Sequence[Item]
    left_out: int

    def map(self, convert: Callable[[Item], Other]) -> "Shortlist[Other]":
        return Shortlist([convert(item) for item in self.shown], self.left_out)


def shortlist(ranked: Sequence[Item], limit: int) -> Shortlist[Item]:
    return Shortlist(ranked[:limit], max(len(ranked) - limit, 0))
