"""The worth of every possible swap, from one comparison of all rows with all rows."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.constraints import Allowance, Constraints, open_items
from submodular.core.native.compiling import jit_in_place
from submodular.facility.search.neighbours import covered_by, nearest_points
from submodular.facility.search.space import Indices, Space

_TARGETS_PER_SWEEP = 2048
_LEAST_IMPROVEMENT = 1e-9


def helpful_items(space: Space, constraints: Constraints, picks: Indices) -> Indices:
    """Return every item that would raise the value in place of some pick, best first."""
    rows, allowance = np.arange(space.n), constraints.after(picks)
    items = np.setdiff1d(open_items(constraints.start()), picks, assume_unique=True)
    floors = covered_by(space, rows, constraints.given)
    nearest, similarities = nearest_points(space, rows, space.points(picks), 2, floors)
    # Sorted by their pick, the targets of one cell lie together.
    rows = np.argsort(nearest[:, 0], kind="stable")
    best, second = np.ascontiguousarray(similarities[rows].T)
    starts = np.searchsorted(nearest[rows, 0], np.arange(len(picks) + 1))
    gains, changes = np.zeros(len(items)), np.full(len(items), -np.inf)

    def visit(cells: Indices, lane: int, span: slice, scores: NDArray[np.float64]) -> None:
        cell_starts = starts[cells[0] : cells[-1] + 2]
        _price(
            scores,
            items[span],
            picks[cells],
            cell_starts,
            best,
            second,
            allowance,
            gains[span],
            changes[span],
        )

    cuts = 1 + np.flatnonzero(np.diff(starts[:-1] // _TARGETS_PER_SWEEP))
    for cells in np.split(np.arange(len(picks)), cuts):
        # One target more than the cells hold, so that a run of empty cells is swept too.
        targets = rows.take(np.arange(starts[cells[0]], starts[cells[-1] + 1] + 1), mode="clip")
        space.sweep(items, space.points(targets), partial(visit, cells))
    improvements = gains + changes
    order = np.argsort(-improvements, kind="stable")
    return items[order[improvements[order] > _LEAST_IMPROVEMENT * (best.sum() - floors.sum())]]


@jit_in_place
def _price(
    scores: Any,
    items: Any,
    picks: Any,
    starts: Any,
    best: Any,
    second: Any,
    allowance: Allowance,
    gains: Any,
    changes: Any,
) -> None:
    """Add to each item's gain, and keep the mildest change from then dropping a pick."""
    for position, item in enumerate(items):
        for cell, pick in enumerate(picks):
            line = scores[position, starts[cell] - starts[0] :]
            firsts, seconds = best[starts[cell] : starts[cell + 1]], second[starts[cell] :]
            gain = change = 0.0
            for target in range(len(firsts)):
                rise, fall = line[target] - firsts[target], seconds[target] - firsts[target]
                gain += rise if rise > 0 else 0.0
                change += 0.0 if rise > 0 else (rise if rise > fall else fall)
            gains[position] += gain
            if change > changes[position] and allowance.allows_instead(item, pick):
                changes[position] = change
