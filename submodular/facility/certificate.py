"""A proven bound on facility location.

Give each target j a level λ_j. A set covers j by at most λ_j plus what its members have above λ_j,
so no set is worth more than Σ λ_j plus the most that its members' surpluses can add up to.
With the picks' similarities as levels this is the usual bound for submodular functions.
Levels that are drawn in toward their mean are often tighter.
"""

from typing import Protocol

import numpy as np

from submodular.core.constraints import Constraints, most_in_total, open_items
from submodular.core.kernels.blocks import Indices, Matrix
from submodular.core.progress import Progress
from submodular.facility.comparing import Floats, spans

# Beyond so many pairs, the bound is only that no target is covered above its ceiling.
MOST_PAIRS = 150_000**2
_PAIRS_PER_BATCH = 2**24
_SHRINKAGES = (0.0, 0.3, 0.6, 1.0)
_ROUNDING = 1e-11


class Similarities(Protocol):
    """An (items, targets) matrix, `Stored` or `Streamed`. What it returns is exact in float64."""

    shape: tuple[int, int]

    @property
    def ceilings(self) -> Floats: ...

    def covered(self, items: Indices) -> Floats: ...

    def above(self, items: Indices, bars: Floats) -> Matrix: ...


def upper_bound(
    matrix: Similarities, constraints: Constraints, picks: Indices, show: bool | None
) -> float:
    """Return a bound on the `value` of every selection that meets the constraints."""
    items, ceilings = open_items(constraints.start()), matrix.ceilings
    if not (len(items) and constraints.most_picks and len(ceilings)):
        return 0.0
    floors = matrix.covered(constraints.given)
    bound = ceilings.sum() - floors.sum()
    if len(items) * len(ceilings) <= MOST_PAIRS:
        covered = np.maximum(matrix.covered(picks), floors)
        excess = np.maximum(covered - covered.mean(), 0)
        levels = np.maximum([covered - share * excess for share in _SHRINKAGES], floors)
        surpluses = np.empty((len(levels), len(items)))
        with Progress(len(items), show, "row") as bar:
            for span in spans(len(items), max(1024, _PAIRS_PER_BATCH // len(ceilings))):
                entries = matrix.above(items[span], levels[-1]).tocoo()
                for level, surplus in zip(levels, surpluses, strict=True):
                    rises = np.maximum(entries.data - level[entries.col], 0)
                    surplus[span] = np.bincount(entries.row, rises, entries.shape[0])
                bar.update(span.stop)
        for level, surplus in zip(levels, surpluses, strict=True):
            bound = min(bound, (level - floors).sum() + most_in_total(constraints, items, surplus))
    return float(bound + _ROUNDING * ceilings.sum())
