"""What a compiled run knows, and the two protocols through which a rule updates it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.scoring import Scoring
from submodular.core.checks.arrays import Floats
from submodular.core.kernels import Kernel

Integers = NDArray[np.int64]

# An updater's buffer takes a block of so many picks, and then has two rows to spare.
BUFFER_PICKS = 64


class GreedyState(NamedTuple):
    """An item's residual is what the picks that it has seen leave of its first one.

    Residuals only fall, so an item that is behind keeps a priority that is an upper bound.
    """

    variance: Floats  # (n,), each residual before any pick
    residual: Floats  # (n,)
    priority: Integers  # (n,)
    seen: NDArray[np.int32]  # (n,), how many picks are in the residual
    picks: Integers  # given items first
    pivots: Floats  # each pick's residual when it was chosen
    made: Integers  # (1,), the number of picks so far


def new_state(variance: Floats, most_picks: int) -> GreedyState:
    n = len(variance)
    return GreedyState(
        variance,
        np.empty(n),
        np.empty(n, np.int64),
        np.empty(n, np.int32),
        np.empty(most_picks, np.int64),
        np.empty(most_picks),
        np.zeros(1, np.int64),
    )


class Updater(Protocol):
    """A rule's compiled half: a `NamedTuple` with `@compiled_methods`."""

    def catch_up(self, state: GreedyState, items: Integers, seen: int, buffer: Floats) -> float:
        """Take the picks from `seen` on out of the items' residuals. `buffer` is scratch.

        Return 0, or a bound on their error relative to √(variance · (variance − residual)).
        """

    def confirm(self, state: GreedyState, scoring: Scoring, item: int) -> float:
        """Return the true residual of an item that has caught up, or NaN if none is possible."""

    def append_pick(self, state: GreedyState, item: int, residual: float) -> None:
        """Add the item that was confirmed last."""


class Store(Protocol):
    """Holds one run's updater, and does for it what compiled code cannot.

    A subclass needs only `updater` and `update_cost`, and `updater_on` for files and Dask.
    """

    updater: Updater
    rank_floor: float = 0.0  # a residual below this share of the variance is rounding
    buffer_width: int = 0  # what `catch_up` needs, however few the items; it takes as many at once
    screens: bool = False  # whether `catch_up` works in float32
    merged: int = 0  # where `catch_up` starts, once that many picks were merged into others

    def update_cost(self, made: int) -> float:
        """Return the multiply-adds that take one more pick out of one residual."""

    def updater_on(self, items: Kernel, picked: Kernel) -> Updater:
        """Return the updater for other rows, where `state.picks` are rows of `picked`."""
        raise TypeError(f"a {type(self).__name__} needs all its rows in memory")

    def stage(self, made: int) -> int:
        """Return how many picks an item takes at a time, if it may stop once it is low enough."""
        return made

    def single_tries(self, made: int) -> int:
        """Return how many items the pool should update singly before it updates a batch."""
        return 3

    def make_room(self, state: GreedyState) -> int:
        """Get ready for another pick, and return how many can be made in one compiled call."""
        return len(state.picks)

    def start_over(self, state: GreedyState) -> None:
        """Let every residual be worked out afresh."""
        state.residual[:], state.seen[:] = state.variance, self.merged

    @contextmanager
    def on_trial(self, state: GreedyState) -> Iterator[None]:
        """Forget the picks made inside. `make_room` must have allowed them all at once."""
        made = state.made[0]
        yield
        state.made[0] = made

    def note_picks(self, state: GreedyState) -> None:
        """Fetch what the updater needs of the new picks."""
        return

    def check(self, picks: Integers) -> None:
        """Check the entries that the picks rest on, if the caller supplied them."""
        return
