"""The rounds of pool and sweep, under any rule and wherever the rows live."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, Protocol, TypeVar

import numpy as np

from dpp_greedy.greedy.problem import Picks
from dpp_greedy.greedy.state import Integers

P = TypeVar("P")

_STAGES = 3
# Guesses for each sure pick. Wrong ones waste arithmetic, so this follows how they fare.
_FIRST_DARING, _MOST_DARING = 1.2, 3.0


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


class Guessing(ABC, Generic[P]):
    """A home whose passes are so dear that it spares some by guessing.

    A pool is spent once its best falls to the cutoff. But the items outside have fallen too, so
    its next picks would usually still be right. Those are the *guesses*, made in a few *stages*.

    The next sweep follows every item through the stages, and its pool holds the leaders before
    the first and after each. That gives it several cutoffs, each of which holds once the stages
    before it have come true. Guesses never become picks: the new pool makes them again, or better
    ones.
    """

    @abstractmethod
    def guess(self, pool: P, stops: list[int]) -> list[Integers]:
        """Return the guesses in stages that end at these counts of picks, or in fewer."""

    @abstractmethod
    def accept_stage(self, pool: P) -> P:
        """Note that the next stage has come true, and return the pool with its new cutoff."""


def rounds(home: Home[P], total: int) -> Iterator[None]:
    """Pick until `total` picks are made or no item is left, and yield after each step."""
    stages: list[Integers] = []
    daring = _FIRST_DARING
    while home.made < total:
        start, first = home.made, len(home.new_picks)
        if (pool := home.sweep()) is None:
            if not home.admit_repeats():
                return
            continue
        yield from _spend(home, pool, total)
        if not isinstance(home, Guessing):
            continue
        right = 0
        for stage in stages:
            if not np.array_equal(home.new_picks[first + right :][: len(stage)], stage):
                daring *= 0.9
                break
            pool, right = home.accept_stage(pool), right + len(stage)
            yield from _spend(home, pool, total)
        else:
            daring = min(daring * 1.1, _MOST_DARING) if stages else daring
        sure = home.made - start - right if start else 0  # The first pool knew of no pick.
        stages = home.guess(pool, _stops(home.made, total, daring * sure if sure > 1 else 0))


def _stops(made: int, total: int, guesses: float) -> list[int]:
    """Return where the stages end. It is worth a greater risk to spare the last pass."""
    count = total - made if total - made < 1.4 * guesses else int(guesses)
    return sorted({made + count * stage // _STAGES for stage in range(1 + _STAGES)})[1:]


def _spend(home: Home[P], pool: P, total: int) -> Iterator[None]:
    has_more = True
    while has_more and home.made < total:
        has_more = home.pick(pool)
        yield
