"""The rounds of pool and sweep, under any rule and wherever the rows live."""

from collections.abc import Iterator
from typing import Protocol, TypeVar

from dpp_greedy.greedy.problem import Picks
from dpp_greedy.greedy.state import Integers

P = TypeVar("P")


class Home(Protocol[P]):
    """The items of one run. Only this knows where their rows live, and what its pools are."""

    @property
    def made(self) -> int:
        """The number of picks so far, given items included."""

    @property
    def new_picks(self) -> Integers:
        """Those picks that were not given."""

    def sweep(self) -> P | None:
        """Return a pool of the leading items, or None if none is left."""

    def pick(self, pool: P) -> bool:
        """Make some picks, and say whether the pool may yield more."""

    def admit_repeats(self) -> bool:
        """Admit the next kind of item that has had to wait, and say whether there was one.

        Near-copies of a pick come first, and then rows that equal one.
        """

    def finish(self) -> Picks:
        """Return the picks."""


def rounds(home: Home[P], total: int) -> Iterator[None]:
    """Pick until `total` picks are made or no item is left, and yield after each step."""
    while home.made < total:
        pool = home.sweep()
        if pool is None and not home.admit_repeats():
            return
        while pool is not None and home.made < total:
            if not home.pick(pool):
                pool = None
            yield
