"""An approximate minimum degree ordering (Amestoy, Davis and Duff, 1996) that can be paused.

Eliminating a row joins its neighbours into a clique, which is kept as a list under that row's
number. Each remaining row lists its cliques, then its other neighbours. Rows with equal lists
merge into one of greater weight.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.kernels.blocks import Matrix
from submodular.core.native.compiling import jit_in_place, jitable_in_place

NONE = -1
Numbers = NDArray[np.int32]

# Places in `Graph.tally`.
LEFT, PIVOTS, READS, WIDEST, _LEAST, _USED, _STAMP = range(7)


class EliminationGraph(NamedTuple):
    links: Numbers  # The rows' lists, and after them the cliques'.
    start: NDArray[np.int64]
    mark: NDArray[np.int64]  # Relative to the tally's stamp.
    tally: NDArray[np.int64]
    length: Numbers
    cliques: Numbers  # How many of a row's links are cliques.
    weight: Numbers  # 0 once a row is gone, and negated while it is in the newest clique.
    degree: Numbers  # A bound for a row, and the total weight for a clique.
    first: Numbers  # By degree. With the next two, a doubly linked list of rows for each.
    later: Numbers
    earlier: Numbers
    hashed: Numbers  # By hash, the first of the newest clique's rows.
    pivots: Numbers  # In the order of elimination.
    width: Numbers  # How many rows went with a pivot.
    owner: Numbers  # The row that a row merged into or went with; itself for a pivot.
    parent: Numbers  # The pivot whose clique took a clique over.


def new_graph(matrix: Matrix) -> EliminationGraph:
    """Start on a symmetric CSR array. Hubs are left out with a weight of 0, to be ordered last."""
    n, size = matrix.shape[0], matrix.nnz
    tables = np.full((12, n), NONE, np.int32)
    links, tally = np.empty(2 * size + 2 * n, np.int32), np.zeros(7, np.int64)
    links[:size] = matrix.indices
    graph = EliminationGraph(
        links, matrix.indptr.astype(np.int64), np.zeros(n, np.int64), tally, *tables
    )
    graph.weight[:] = np.diff(matrix.indptr) <= 16 + 10 * math.sqrt(n)
    _begin(graph)
    return graph


@jit_in_place
def _begin(graph: EliminationGraph) -> None:
    links, start, n = graph.links, graph.start, len(graph.weight)
    graph.tally[_USED], graph.tally[_STAMP] = start[n], 1
    for row in range(n):
        graph.owner[row], graph.cliques[row], graph.width[row] = row, 0, 0
        if graph.weight[row]:
            end = start[row]
            for at in range(start[row], start[row + 1]):
                links[end] = other = links[at]
                end += other != row and graph.weight[other] > 0
            graph.length[row] = end - start[row]
            _enlist(graph, np.int64(row), end - start[row])
            graph.tally[LEFT] += 1


@jit_in_place
def eliminate(graph: EliminationGraph, most_reads: int) -> None:
    """Eliminate rows until none is left, or the tally of links read reaches `most_reads`."""
    tally = graph.tally
    while tally[LEFT] and tally[READS] < most_reads:
        while graph.first[tally[_LEAST]] == NONE:
            tally[_LEAST] += 1
        pivot = np.int64(graph.first[tally[_LEAST]])
        _unlist(graph, pivot)
        if tally[_USED] + graph.degree[pivot] > len(graph.links):
            _compact(graph)
        graph.width[pivot], graph.weight[pivot] = graph.weight[pivot], 0
        members = graph.links[tally[_USED] : _gather(graph, pivot)]
        _prune(graph, pivot, members)
        _merge_equals(graph, members)
        _rank_again(graph, pivot, members)


@jitable_in_place
def _gather(graph: EliminationGraph, pivot: np.int64) -> int:
    """List the pivot's neighbours as a clique that takes over its old ones, and return the end."""
    links, weight, begin = graph.links, graph.weight, graph.tally[_USED]
    end, own, count = begin, graph.start[pivot], graph.cliques[pivot]
    for place in range(count + 1):
        low, high = own + count, own + graph.length[pivot]
        if place < count:
            clique = links[own + place]
            low, high = graph.start[clique], graph.start[clique] + graph.length[clique]
            graph.parent[clique] = pivot
        for at in range(low, high):
            row = np.int64(links[at])
            if weight[row] > 0:
                weight[row], links[end] = -weight[row], row
                end += 1
                _unlist(graph, row)
    graph.start[pivot] = begin
    return end


@jitable_in_place
def _prune(graph: EliminationGraph, pivot: np.int64, members: Numbers) -> None:
    """Drop the links that the new clique implies, and bound each member's degree outside it."""
    links, weight, mark, stamp = graph.links, graph.weight, graph.mark, graph.tally[_STAMP]
    for row in members:  # Leaves in `mark` each clique's weight outside the new one.
        for at in range(graph.start[row], graph.start[row] + graph.cliques[row]):
            clique = np.uint32(links[at])
            known = mark[clique] if mark[clique] >= stamp else stamp + graph.degree[clique]
            mark[clique] = known + weight[row]
    for row in members:
        begin = end = graph.start[row]
        outside = 0
        total: Any = 0
        for at in range(begin, begin + graph.cliques[row]):
            clique = np.uint32(links[at])
            if graph.parent[clique] == NONE:
                if mark[clique] == stamp:
                    graph.parent[clique] = pivot
                else:
                    links[end], outside = clique, outside + mark[clique] - stamp
                    end, total = end + 1, total + clique
        middle = end
        for at in range(begin + graph.cliques[row], begin + graph.length[row]):
            other = np.uint32(links[at])
            if weight[other] > 0:
                links[end], outside = other, outside + weight[other]
                end, total = end + 1, total + other
        graph.tally[READS] += graph.length[row] + 8
        if outside == 0:  # It causes no fill, so it goes with the pivot.
            graph.width[pivot] -= weight[row]
            weight[row], graph.owner[row] = 0, pivot
            continue
        links[end] = links[middle]  # There is room, since a link to the pivot has gone.
        links[middle] = pivot
        graph.cliques[row], graph.length[row] = middle + 1 - begin, end + 1 - begin
        graph.degree[row] = min(graph.degree[row], outside)
        graph.earlier[row] = bucket = np.uint32(total) % np.uint32(len(weight))
        graph.later[row], graph.hashed[bucket] = graph.hashed[bucket], row
    graph.tally[_STAMP] += len(weight) + 1


@jitable_in_place
def _merge_equals(graph: EliminationGraph, members: Numbers) -> None:
    links, weight, start, length = graph.links, graph.weight, graph.start, graph.length
    for member in members:
        if weight[member] == 0:
            continue
        bucket = graph.earlier[member]
        row, graph.hashed[bucket] = graph.hashed[bucket], NONE
        while row != NONE and graph.later[row] != NONE:
            stamp = graph.tally[_STAMP]
            graph.tally[_STAMP] += 1
            for at in range(start[row], start[row] + length[row]):
                graph.mark[links[at]] = stamp
            last, other = row, graph.later[row]
            while other != NONE:
                at, end = start[other], start[other] + length[other]
                while at < end and graph.mark[links[at]] == stamp:
                    at += 1
                if at == end and length[other] == length[row]:
                    weight[row] += weight[other]
                    weight[other], graph.owner[other] = 0, row
                    graph.later[last] = graph.later[other]
                else:
                    last = other
                other = graph.later[other]
            row = graph.later[row]


@jitable_in_place
def _rank_again(graph: EliminationGraph, pivot: np.int64, members: Numbers) -> None:
    tally, weight, size, count = graph.tally, graph.weight, 0, 0
    for row in members:
        members[count], size = row, size - weight[row]
        count += weight[row] != 0
    tally[LEFT] -= graph.width[pivot]
    for row in members[:count]:
        weight[row] = -weight[row]
        _enlist(graph, np.int64(row), min(graph.degree[row] + size, tally[LEFT]) - weight[row])
    graph.degree[pivot], graph.length[pivot], graph.pivots[tally[PIVOTS]] = size, count, pivot
    tally[WIDEST] = max(tally[WIDEST], size + graph.width[pivot])
    tally[PIVOTS] += 1
    tally[READS] += 16
    tally[_USED] += count


@jitable_in_place
def _compact(graph: EliminationGraph) -> None:
    """Close up the live cliques, which together are no longer than the rows' lists were."""
    end = graph.start[len(graph.weight)]
    for clique in graph.pivots[: graph.tally[PIVOTS]]:
        if graph.parent[clique] == NONE:
            for place in range(graph.length[clique]):
                graph.links[end + place] = graph.links[graph.start[clique] + place]
            graph.start[clique] = end
            end += graph.length[clique]
    graph.tally[_USED] = end


@jitable_in_place
def _enlist(graph: EliminationGraph, row: np.int64, degree: int) -> None:
    following = graph.first[degree]
    if following != NONE:
        graph.earlier[following] = row
    graph.later[row], graph.earlier[row] = following, NONE
    graph.first[degree], graph.degree[row] = row, degree
    graph.tally[_LEAST] = min(graph.tally[_LEAST], degree)


@jitable_in_place
def _unlist(graph: EliminationGraph, row: np.int64) -> None:
    before, after = graph.earlier[row], graph.later[row]
    if after != NONE:
        graph.earlier[after] = before
    if before != NONE:
        graph.later[before] = after
    else:
        graph.first[graph.degree[row]] = after
