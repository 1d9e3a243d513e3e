"""The multifrontal Cholesky factorisation (Duff and Reid, 1983), keeping only its pivots.

The probes are solved as the columns of the factor appear, so no column is stored.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.determinants.cholesky import PROBES, Factored
from dpp_greedy.determinants.multifrontal.fronts import Fronts, reached_positions
from dpp_greedy.determinants.multifrontal.ordering import Numbers
from dpp_greedy.determinants.operators import Floats
from submodular.core.kernels.rows import SparseRows
from submodular.core.native.blas import dgemm, dtrsm, link_blas
from submodular.core.native.compiling import jit_in_place, jitable_in_place
from submodular.core.native.lanes import load_row, multiply_add, store_row, zero_lanes

_PANEL, _STRIP, _LEAST_BLAS_WORK = 96, 256, 1500
# Compiled code returns after about so many operations, so that Ctrl-C is prompt.
_WORK_PER_CALL = 2e9
# Places in `Workspace.state`.
_FRONT, _DONE, _DEPTH, _TOP = range(4)
_LANES = (0,) * PROBES


class Workspace(NamedTuple):
    reached: Numbers
    block: Floats  # The current front, by rows. Only its lower triangle counts.
    stack: Floats  # The lower triangles that wait for a parent.
    waiting: Numbers  # Whose they are.
    local: Numbers  # Each position's row in the current front.
    targets: Numbers
    column: Floats
    pivots: Floats
    probes: Floats
    state: NDArray[np.int64]
    sizes: Numbers  # This and the next two hold BLAS's arguments.
    signs: Floats
    letters: NDArray[np.uint8]


def multifrontal_cholesky(
    rows: SparseRows,
    fronts: Fronts,
    room: tuple[int, int],
    scale: Floats,
    probes: Floats,
    shift: float,
) -> Factored:
    """Factorise S A S + shift · I, where S = diag(scale) gives a unit diagonal.

    `room` is the most rows in a front, and the most entries on the stack.
    """
    link_blas()
    n, (widest, stacked) = len(scale), room
    space = Workspace(
        reached=reached_positions(fronts, rows),
        block=np.zeros(widest**2),
        stack=np.empty(stacked),
        waiting=np.empty(n, np.int32),
        local=np.empty(n, np.int32),
        targets=np.empty(widest, np.int32),
        column=np.empty(widest),
        pivots=np.empty(n),
        probes=np.array(probes, order="C"),
        state=np.zeros(4, np.int64),
        sizes=np.zeros(4, np.int32),
        signs=np.array([1.0, -1.0]),
        letters=np.array(list(b"LUTN"), np.uint8),
    )
    while space.state[_FRONT] < len(fronts.parent):
        if not _advance(rows, scale, fronts, space, shift):
            return None
    return space.pivots, space.probes.T @ space.probes


@jit_in_place
def _advance(
    rows: SparseRows, scale: Floats, fronts: Fronts, space: Workspace, shift: float
) -> bool:
    """Eliminate some panels, and say whether every pivot was positive."""
    state, work = space.state, 0.0
    while state[_FRONT] < len(fronts.parent) and work < _WORK_PER_CALL:
        front, done = state[_FRONT], state[_DONE]
        first, width = np.int64(fronts.first[front]), fronts.first[front + 1] - fronts.first[front]
        later = space.reached[fronts.reach_start[front] : fronts.reach_start[front + 1]]
        size, stop = width + len(later), min(width, done + _PANEL)
        if done == 0:
            _load(rows, scale, fronts, space, first, width, later, shift)
            _add_children(fronts, space, front, size)
        by_hand = size if (stop - done) * (size - done) ** 2 < _LEAST_BLAS_WORK else stop
        if not _factorise(space, size, first, done, stop, by_hand):
            return False
        if by_hand < size:
            _update_by_blas(space, size, done, stop)
        _solve_probes(space, first, width, later, done, stop)
        work += (stop - done + 32.0) * ((size - done) ** 2 + 200)
        state[_DONE] = stop
        if stop == width:
            _pass_on(space, front, width, size)
    return True


@jitable_in_place
def _load(
    rows: SparseRows,
    scale: Floats,
    fronts: Fronts,
    space: Workspace,
    first: np.int64,
    width: int,
    later: Numbers,
    shift: float,
) -> None:
    block, size = space.block, width + len(later)
    for i in range(size):
        space.local[first + i if i < width else later[i - width]] = i
        for at in range(np.uint64(i * size), np.uint64(i * size + i + 1)):
            block[at] = 0.0
    for j in range(width):
        row, block[j * size + j] = fronts.order[first + j], 1 + shift
        for entry in range(np.uint64(rows.row_start[row]), np.uint64(rows.row_start[row + 1])):
            other = np.uint32(rows.column_of[entry])
            if fronts.position[other] > first + j:
                value = rows.nonzeros[entry] * scale[row] * scale[other]
                block[space.local[fronts.position[other]] * size + j] = value


@jitable_in_place
def _add_children(fronts: Fronts, space: Workspace, front: int, size: int) -> None:
    state, targets = space.state, space.targets
    while state[_DEPTH] and fronts.parent[space.waiting[state[_DEPTH] - 1]] == front:
        state[_DEPTH] -= 1
        child = space.waiting[state[_DEPTH]]
        later = space.reached[fronts.reach_start[child] : fronts.reach_start[child + 1]]
        state[_TOP] -= len(later) * (len(later) + 1) // 2
        for i in range(len(later)):
            targets[i] = space.local[later[i]]
            line, passed = space.block[targets[i] * size :], state[_TOP] + i * (i + 1) // 2
            for j in range(i + 1):
                line[np.uint32(targets[j])] += space.stack[np.uint64(passed + j)]


@jitable_in_place
def _factorise(
    space: Workspace, size: int, first: np.int64, start: int, stop: int, end: int
) -> bool:
    """Eliminate the front's rows from `start` to `stop` out of the rows before `end`."""
    block, column = space.block, space.column
    for k in range(start, stop):
        pivot = space.pivots[first + k] = block[k * size + k]
        if not pivot > 0:
            return False
        block[k * size + k] = root = np.sqrt(pivot)
        inverse = 1 / root
        for i in range(k + 1, end):
            line = np.uint64(i * size)
            column[i] = block[i * size + k] = entry = block[i * size + k] * inverse
            for j in range(np.uint64(k + 1), np.uint64(i + 1)):
                block[line + j] -= entry * column[j]
    return True


@jitable_in_place
def _update_by_blas(space: Workspace, size: int, start: int, stop: int) -> None:
    """Eliminate a factorised panel out of the rows below it. BLAS sees the transpose."""
    block, sizes, letters = space.block, space.sizes, space.letters
    left, upper = _address(letters, 0), _address(letters, 1)
    turned, plain = _address(letters, 2), _address(letters, 3)
    one, minus = _address(space.signs, 0), _address(space.signs, 1)
    step, depth = _address(sizes, 0), _address(sizes, 1)
    down, across = _address(sizes, 2), _address(sizes, 3)
    sizes[0], sizes[1], sizes[2] = size, stop - start, size - stop
    head, body = _address(block, start * size + start), _address(block, stop * size + start)
    dtrsm(left, upper, turned, plain, depth, down, one, head, step, body, step)
    for top in range(stop, size, _STRIP):  # Not dsyrk, which can crash OpenBLAS when large.
        bottom = min(top + _STRIP, size)
        sizes[2], sizes[3] = bottom - top, bottom - stop
        own, out = _address(block, top * size + start), _address(block, top * size + stop)
        dgemm(turned, plain, across, down, depth, minus, body, step, own, step, one, out, step)


@jitable_in_place
def _address(array: NDArray[np.generic], index: int) -> np.uintp:
    return array.ctypes.data + np.uintp(index * array.itemsize)


@jitable_in_place
def _solve_probes(
    space: Workspace, first: np.int64, width: int, later: Numbers, start: int, stop: int
) -> None:
    probes, size = space.probes, width + len(later)
    zero = zero_lanes(probes, _LANES)
    for i in range(start, size):
        at, line = first + i if i < width else later[i - width], space.block[i * size :]
        total = load_row(probes, at, zero)
        for k in range(start, min(i, stop)):
            total = multiply_add(-line[np.uint64(k)], load_row(probes, first + k, zero), total)
        store_row(probes, at, multiply_add(1 / line[i], total, zero) if i < stop else total)


@jitable_in_place
def _pass_on(space: Workspace, front: int, width: int, size: int) -> None:
    state = space.state
    for i in range(width, size):
        line, passed = space.block[i * size + width :], space.stack[state[_TOP] :]
        for j in range(i - width + 1):
            passed[j] = line[j]
        state[_TOP] += i - width + 1
    space.waiting[state[_DEPTH]] = front
    state[_FRONT], state[_DONE], state[_DEPTH] = front + 1, 0, state[_DEPTH] + 1
