"""Facility location on a graph, in which each target is linked to the candidates that matter."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import is_sparse, read_only
from submodular.core.constraints import Allowance
from submodular.core.kernels.blocks import Indices, Matrix
from submodular.core.kernels.rows import compiled_view
from submodular.core.native.compiling import compiled_methods, jit_in_place
from submodular.facility.comparing import Floats

# Each sweep takes the candidates whose gain is within this share of the best.
_NEAR_BEST = 0.85


class Lists(NamedTuple):
    """The rows of a matrix. Without `column`, each has an entry for every column."""

    start: NDArray[np.int64]  # (rows + 1,)
    column: NDArray[np.uint32]
    worth: NDArray[Any]


class Graph(NamedTuple):
    """What each candidate is worth to each target. A target counts only its best pick."""

    by_candidate: Lists
    by_target: Lists  # empty where `by_candidate` is dense
    floors: Floats  # (targets,), what each gets without any pick

    @classmethod
    def of(cls, worth: Matrix, floors: Floats) -> "Graph":
        """Take a (candidates, targets) array, or a sparse array."""
        if is_sparse(worth):
            return cls(_lists(worth.tocsr()), _lists(worth.tocsc()), floors)
        entries, none = compiled_view(worth).reshape(-1), read_only(np.empty(0, np.uint32))
        starts = read_only(np.arange(len(worth) + 1) * worth.shape[1])
        return cls(Lists(starts, none, entries), Lists(starts[:0], none, entries[:0]), floors)

    def value(self, picks: Indices) -> float:
        """Return the worth of some picks in a sparse graph."""
        (start, targets, worth), best = self.by_candidate, self.floors.copy()
        is_picked = np.zeros(len(start) - 1, np.bool_)
        is_picked[picks] = True
        links = is_picked.repeat(np.diff(start))
        np.maximum.at(best, targets[links], worth[links].astype(np.float64))
        return float(best.sum())


@compiled_methods
class _Free(NamedTuple):
    """An `Allowance` without limits, which compiles in a fraction of the time."""

    free: NDArray[np.bool_]

    def allows(self, item: int) -> bool:
        return self.free[item]

    def take(self, item: int) -> None:
        self.free[item] = False

    def allows_instead(self, item: int, member: int) -> bool:
        return self.free[item]

    def take_instead(self, item: int, member: int) -> None:
        self.free[member], self.free[item] = True, False


def simplest(allowance: Allowance) -> Any:
    return allowance if allowance.group.size or allowance.costs.size else _Free(allowance.free)


def greedy(
    graph: Graph, allowance: Allowance, most: int, costs: Floats, least: float, compiles: bool
) -> Indices:
    """Take up to `most` candidates that gain more than `least`, by their gain for each cost.

    Sweeps under a falling threshold read the graph in order, where a heap would jump about.
    """
    best, bounds = graph.floors.copy(), np.full(len(costs), np.inf)
    picks, size, threshold = np.empty(most, np.int64), 0, np.inf
    state = *graph.by_candidate, best, bounds, costs, least, simplest(allowance), picks
    while size < most and threshold >= 0:
        size = (_sweep if compiles else _sweep_on_arrays)(*state, size, threshold)
        threshold = _NEAR_BEST * bounds.max(initial=-1.0)
    return picks[:size]


def _lists(matrix: Matrix) -> Lists:
    columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return Lists(*map(read_only, (matrix.indptr.astype(np.int64), columns, matrix.data)))


@jit_in_place
def _sweep(
    start: Any,
    targets: Any,
    worth: Any,
    best: Floats,
    bounds: Floats,
    costs: Floats,
    least: float,
    allowance: Allowance,
    picks: Any,
    size: int,
    threshold: float,
) -> int:
    """A bound of −1 marks a candidate that is out of the running."""
    for candidate in range(len(bounds)):
        if bounds[candidate] >= threshold and size < len(picks):
            edges, gain = range(np.uint64(start[candidate]), np.uint64(start[candidate + 1])), 0.0
            for edge in edges:
                rise = worth[edge] - best[targets[edge]]
                gain += rise if rise > 0 else 0.0
            is_in = gain > least and allowance.allows(candidate)
            bounds[candidate] = gain / costs[candidate] if is_in else -1.0
            if bounds[candidate] >= threshold:
                for edge in edges:
                    if worth[edge] > best[targets[edge]]:
                        best[targets[edge]] = worth[edge]
                allowance.take(candidate)
                picks[size], bounds[candidate] = candidate, -1.0
                size += 1
    return size


def _sweep_on_arrays(*state: Any) -> int:
    start, targets, worth, best, bounds, costs, least, allowance, picks, size, threshold = state
    for candidate in np.flatnonzero(bounds >= threshold).tolist():
        edges = slice(start[candidate], start[candidate + 1])
        before = best.take(targets[edges])
        after = np.maximum(worth[edges], before)
        gain = np.add.reduce(after - before)
        is_in = gain > least and allowance.allows(candidate)
        bounds[candidate] = gain / costs[candidate] if is_in else -1.0
        if bounds[candidate] >= threshold:
            allowance.take(candidate)
            best[targets[edges]], picks[size], bounds[candidate] = after, candidate, -1.0
            if (size := size + 1) == len(picks):
                break
    return size
