"""Each item's distance to its nearest pick."""

from typing import NamedTuple

import numpy as np

from dpp_greedy.greedy.state import BUFFER_PICKS, Floats, Integers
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
class Nearest(NamedTuple):
    """A distance is `offset + sign · entry`."""

    entries: Entries | SquaredDistances
    picked: Entries | SquaredDistances  # on the rows to which the picks refer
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


def nearest_among(items: Kernel, picked: Kernel) -> Nearest:
    """Measure by squared distance under a radial kernel, and otherwise by 1 − K."""
    if items.profile is not None:
        return Nearest(SquaredDistances(items.rows), SquaredDistances(picked.rows), 0.0, 1.0)
    return Nearest(items.entries(), picked.entries(), 1.0, -1.0)
