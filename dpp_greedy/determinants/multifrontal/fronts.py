"""From an ordering to a tree of fronts: dense blocks that each eliminate a few rows.

A front holds its own rows and the later rows that they reach, and passes what is left of those
to its parent. Children come directly before their parent, so what they pass on forms a stack.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.determinants.multifrontal.ordering import NONE, PIVOTS, EliminationGraph, Numbers
from submodular.core.kernels.rows import SparseRows
from submodular.core.native.compiling import jit_in_place

# What joining a front to its parent saves, in multiply-adds: for each entry, and for the front.
_PASSING_COST, _FRONT_COST = 16, 32


class Fronts(NamedTuple):
    order: Numbers  # The matrix's row at each position.
    position: Numbers
    front_at: Numbers  # By position.
    first: Numbers  # Front f eliminates the positions first[f] to first[f + 1].
    parent: Numbers
    reach_start: NDArray[np.int64]  # Where each front's later positions stand in `reached`.


def group_into_fronts(graph: EliminationGraph, rows: SparseRows) -> Fronts:
    """Finish an ordering. The graph is used up."""
    n, pivots = len(graph.owner), graph.pivots[: graph.tally[PIVOTS]]
    owner = graph.owner
    while not np.array_equal(owner, further := owner.take(owner)):
        owner = further
    hubs = np.flatnonzero(graph.width.take(owner) == 0)
    if len(hubs):
        graph.parent[pivots[graph.parent[pivots] == NONE]] = owner[hubs] = hubs[0]
        graph.width[hubs[0]], graph.degree[hubs[0]] = len(hubs), 0
        pivots = np.append(pivots, np.int32(hubs[0]))

    order, position, front_at, first, parent, *scratch = np.zeros((7, n + 1), np.int32)
    fronts = Fronts(order, position, front_at, first, parent, np.zeros(n + 1, np.int64))
    count = _arrange(graph, pivots, owner, fronts, *scratch)
    fronts = fronts._replace(
        first=first[: count + 1], parent=parent[:count], reach_start=fronts.reach_start[: count + 1]
    )
    _trace(rows, fronts, fronts.reach_start[1:], np.zeros(count, np.int32), order[:0])
    fronts.reach_start.cumsum(out=fronts.reach_start)
    return fronts


def reached_positions(fronts: Fronts, rows: SparseRows) -> Numbers:
    """Return each front's later positions, in rising order, one front after another."""
    reached, seen = np.empty(fronts.reach_start[-1], np.int32), np.zeros_like(fronts.parent)
    _trace(rows, fronts, fronts.reach_start.copy(), seen, reached)
    return reached


def stack_size(fronts: Fronts, passed: NDArray[np.int64]) -> int:
    """Return the most entries that wait for a parent at once."""
    received = np.bincount(fronts.parent - NONE, passed, len(passed) + 1)[1:]
    return int((passed - received).cumsum().max())


@jit_in_place
def _arrange(
    graph: EliminationGraph,
    pivots: Numbers,
    owner: Numbers,
    fronts: Fronts,
    span: Numbers,
    sequence: Numbers,
) -> int:
    """Put the pivots in postorder, join cheap ones to their parents, and count the fronts."""
    parent, free = graph.parent, len(pivots)
    for pivot in pivots:
        span[pivot] += 1
        if parent[pivot] != NONE:
            span[parent[pivot]] += span[pivot]
    for pivot in pivots[::-1]:  # `span` turns into the end of the room left for the children.
        if parent[pivot] == NONE:
            end, free = free, free - span[pivot]
        else:
            end = span[parent[pivot]]
            span[parent[pivot]] -= span[pivot]
        sequence[end - 1], span[pivot] = pivot, end - 1

    front_of, count, width = span, 0, 0
    for place in range(len(pivots)):
        pivot = sequence[place]
        front_of[pivot], width, above = count, width + graph.width[pivot], parent[pivot]
        if above != NONE and above == sequence[place + 1]:
            own, joint = float(graph.degree[pivot]), float(graph.width[above] + graph.degree[above])
            wasted = width * (joint - own) * (width + joint + own)
            if wasted <= _PASSING_COST * own * own + _FRONT_COST:
                continue
        fronts.parent[count], fronts.first[count + 1] = above, fronts.first[count] + width
        count, width = count + 1, 0
    for front in range(count):
        above, sequence[front] = fronts.parent[front], fronts.first[front]
        fronts.parent[front] = NONE if above == NONE else front_of[above]
    for row in range(len(owner)):
        front = front_of[owner[row]]
        at = sequence[front]
        fronts.order[at], fronts.position[row], fronts.front_at[at] = row, at, front
        sequence[front] += 1
    return count


@jit_in_place
def _trace(
    rows: SparseRows, fronts: Fronts, ends: NDArray[np.int64], seen: Numbers, reached: Numbers
) -> None:
    """Add each position to the fronts between its neighbours' and its own, or only count it."""
    for at in range(len(rows.row_start) - 1):
        row, own = fronts.order[at], fronts.front_at[at]
        for entry in range(rows.row_start[row], rows.row_start[row + 1]):
            front = fronts.front_at[np.uint32(fronts.position[np.uint32(rows.column_of[entry])])]
            while front < own and seen[front] != at:
                if len(reached):
                    reached[ends[front]] = at
                seen[front] = at
                ends[front] += 1
                front = fronts.parent[front]
