"""A proven bound on facility location.

Give each row j a level λ_j. A set covers j by at most λ_j plus what its members have above λ_j,
so no set is worth more than Σ λ_j plus the most that its members' surpluses can add up to.
With the picks' similarities as levels this is the usual bound for submodular functions.
Levels that are drawn in toward their mean are often tighter.
"""

from functools import partial, singledispatch
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.constraints import Constraints, open_items
from submodular.core.native.compiling import jit_in_place
from submodular.facility.search.neighbours import covered_by
from submodular.facility.search.space import Indices, Space
from submodular.optimisers.certificates import most_in_total

# Beyond so many pairs, the bound is only that no row is covered better than by itself.
MOST_PAIRS = 150_000**2
_TARGETS_PER_SWEEP = 2048
_SHRINKAGES = (0.0, 0.3, 0.6)


def upper_bound(space: Space, constraints: Constraints, picks: Indices, show: bool | None) -> float:
    """Return a bound on the `value` of every selection that meets the constraints."""
    space, rows, items = space.in_floats(), np.arange(space.n), open_items(constraints.start())
    if not (len(items) and constraints.most_picks):
        return 0.0
    floors = covered_by(space, rows, constraints.given)
    bound = space.ceilings.sum() - floors.sum()
    if len(items) * space.n <= MOST_PAIRS:
        covered = np.maximum(covered_by(space, rows, picks), floors)
        excess = np.maximum(covered - covered.mean(), 0)
        levels = np.maximum([floors, *(covered - share * excess for share in _SHRINKAGES)], floors)
        with space.showing_progress(len(items) * space.n, show):
            surpluses = surpluses_over(space, items, levels)
        for level, surplus in zip(levels, surpluses.T, strict=True):
            bound = min(bound, (level - floors).sum() + most_in_total(constraints, items, surplus))
    return float(space.unit * (bound + 2 * space.rounding * space.ceilings.sum()))


@singledispatch
def surpluses_over(space: Space, items: Indices, levels: Any) -> NDArray[np.float64]:
    """Return, for each item and each set of levels, what its similarities have above them."""
    surpluses = np.zeros((len(items), len(levels)))

    def visit(part: Any, lane: int, span: slice, scores: NDArray[np.float64]) -> None:
        _add_surpluses(scores, part, surpluses[span])

    for targets in np.array_split(np.arange(space.n), 1 + space.n // _TARGETS_PER_SWEEP):
        space.sweep(items, space.points(targets), partial(visit, levels.take(targets, 1)))
    return surpluses


@jit_in_place
def _add_surpluses(scores: Any, levels: Any, surpluses: Any) -> None:
    for row in range(len(surpluses)):
        for kind in range(len(levels)):
            total = 0.0
            for target in range(levels.shape[1]):
                surplus = scores[row, target] - levels[kind, target]
                total += surplus if surplus > 0 else 0.0
            surpluses[row, kind] += total
