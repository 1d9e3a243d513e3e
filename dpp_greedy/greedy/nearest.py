"""Each item's distance to its nearest pick."""

from typing import Any, NamedTuple

import numpy as np

from dpp_greedy.greedy.scoring import Scoring
from dpp_greedy.greedy.state import BUFFER_PICKS, Floats, GreedyState, Integers, Store
from submodular.core.kernels import Kernel
from submodular.core.kernels.entries import Entries
from submodular.core.kernels.rows import Rows
from submodular.core.native.compiling import compiled_methods


@compiled_methods
class SquaredDistances(NamedTuple):
    rows: Rows

    def fill_between(
        self, items: Integers, theirs: "SquaredDistances", others: Integers, out: Floats
    ) -> None:
        self.rows.distances_to(items, theirs.rows, others, out)


@compiled_methods
class MatrixDistances(NamedTuple):
    entries: Entries

    def fill_between(self, items: Integers, theirs: object, others: Integers, out: Floats) -> None:
        self.entries.fill_block(items, others, out)


@compiled_methods
class Nearest(NamedTuple):
    """The updater of rules that keep the nearest pick. A distance is `offset + sign · entry`."""

    entries: Any  # with `fill_between`
    picked: Any  # on the rows to which the picks refer
    offset: float
    sign: float

    def find_nearest(self, items: Integers, picks: Integers, buffer: Floats) -> None:
        """Write each item's least distance to these picks to `buffer[-1]`."""
        least, offset, sign = buffer[-1], self.offset, self.sign
        for i in range(len(items)):
            least[i] = np.inf
        for first in range(0, len(picks), BUFFER_PICKS):
            some = picks[first : first + BUFFER_PICKS]
            self.entries.fill_between(items, self.picked, some, buffer)
            for j in range(len(some)):
                entries = buffer[j]
                for i in range(len(items)):
                    least[i] = min(least[i], offset + sign * entries[i])

    def catch_up(self, state: GreedyState, items: Integers, seen: int, buffer: Floats) -> float:
        self.find_nearest(items, state.picks[seen : state.made[0]], buffer)
        for i in range(len(items)):
            item = np.uint64(items[i])
            state.residual[item] = min(state.residual[item], buffer[-1, i])
        return 0.0

    def confirm(self, state: GreedyState, scoring: Scoring, item: int) -> float:
        return state.residual[item]

    def append_pick(self, state: GreedyState, item: int, residual: float) -> None:
        """The list of picks is all that is needed."""


def nearest_among(items: Kernel, picked: Kernel) -> Nearest:
    """Measure by squared distance under a radial kernel, by a stored matrix, or else by 1 − K."""
    if items.profile is not None:
        return Nearest(SquaredDistances(items.rows), SquaredDistances(picked.rows), 0.0, 1.0)
    if items.X is None:
        return Nearest(MatrixDistances(items.entries()), None, 0.0, 1.0)
    return Nearest(items.entries(), picked.entries(), 1.0, -1.0)


class NearestStore(Store):
    def __init__(self, kernel: Kernel) -> None:
        self.updater, self._entry_cost = nearest_among(kernel, kernel), kernel.entry_cost

    def update_cost(self, made: int) -> float:
        return self._entry_cost

    def stage(self, made: int) -> int:
        """A single near pick puts most items below the cutoff, which spares them the others."""
        return 16 * (1 + made // 256)

    def updater_on(self, items: Kernel, picked: Kernel) -> Nearest:
        return nearest_among(items, picked)
