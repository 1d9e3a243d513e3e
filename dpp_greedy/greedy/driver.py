"""The rounds of pool and sweep, wherever the items live."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.problem import Picks


class Items(Protocol):
    """The items of one run. Only this knows whether they are in memory or somewhere else."""

    @property
    def made(self) -> int:
        """The number of picks so far, given items included."""

    @property
    def new_picks(self) -> NDArray[np.int64]:
        """Those picks that were not given."""

    def sweep(self) -> Any:
        """Return a pool of the leading items, with up-to-date gains, or None if none is left."""

    def pick(self, pool: Any) -> bool:
        """Make some picks, and say whether the pool may yield more."""

    def admit_repeats(self) -> bool:
        """Make rows that equal a pick ordinary items, and say whether they were not already."""

    def finish(self) -> Picks:
        """Return the picks."""


def rounds(items: Items, total: int) -> Iterator[None]:
    """Pick until `total` picks are made or no item is left, and yield after each step."""
    while items.made < total:
        pool = items.sweep()
        if pool is None and not items.admit_repeats():
            return
        while pool is not None and items.made < total:
            if not items.pick(pool):
                pool = None
            yield
