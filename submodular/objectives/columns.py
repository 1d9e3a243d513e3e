"""Objectives that are a sum over the columns of a matrix with one row for each item.

Each supplies a rule, which says what one entry does to its column. The walks over the rows are
here: dense and sparse loops to compile, and array operations for Python.
"""

from abc import abstractmethod
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from submodular.core.checks.arrays import as_weights, is_sparse, read_only, require_finite
from submodular.core.kernels.blocks import Matrix
from submodular.core.kernels.rows import READ_COST, compiled_view, sparse_rows
from submodular.core.memory import require_memory
from submodular.core.native.compiling import compiled_as, compiled_methods, jit_in_place
from submodular.core.native.engine import either
from submodular.core.native.simd import widen
from submodular.core.native.threads import map_ranges, map_tasks
from submodular.objectives.base import Objective
from submodular.objectives.states import Floats, Indices, State, is_on_arrays

_LARGEST = float(np.finfo(np.float64).max)
_ENTRIES_PER_TASK = 2**20
_MOST_TASKS = 16
_ENTRIES_PER_BLOCK = 2**16
# From this length on, a rule's arrays no longer fit in the first-level cache.
_LONG_ROW = 6000


class ColumnRule(Protocol):
    """The changing part of a state. An entry of 0 must have no effect.

    Compiled code passes one column and its entry. Python passes many of each, as arrays.
    """

    def entry_gain(self, column: Any, entry: Any) -> Any: ...

    def absorb(self, column: Any, entry: Any) -> None: ...

    def current_value(self) -> float: ...


@compiled_as(lambda one, other: one if one > other else other)
def larger(one: Any, other: Any) -> Any:
    """The maximum, for rules. Unlike Numba's own, it vectorises."""
    return np.maximum(one, other)


@compiled_as(lambda one, other: one if one < other else other)
def smaller(one: Any, other: Any) -> Any:
    return np.minimum(one, other)


@compiled_methods
class DenseColumns(NamedTuple):
    table: NDArray[Any]
    rule: ColumnRule

    def gain(self, item: int) -> float:
        total = 0.0
        for column in range(self.table.shape[1]):
            total += self.rule.entry_gain(column, widen(self.table[item, column]))
        return total

    def add(self, item: int) -> None:
        for column in range(self.table.shape[1]):
            self.rule.absorb(column, widen(self.table[item, column]))

    def current_value(self) -> float:
        return self.rule.current_value()


@compiled_methods
class SparseColumns(NamedTuple):
    nonzeros: NDArray[Any]
    column_of: NDArray[Any]  # unsigned, which spares a test for negative indices
    row_start: NDArray[np.uint64]
    row_stop: NDArray[np.uint64]
    rule: ColumnRule

    def gain(self, item: int) -> float:
        total = 0.0
        for entry in range(self.row_start[item], self.row_stop[item]):
            total += self.rule.entry_gain(self.column_of[entry], widen(self.nonzeros[entry]))
        return total

    def add(self, item: int) -> None:
        for entry in range(self.row_start[item], self.row_stop[item]):
            self.rule.absorb(self.column_of[entry], widen(self.nonzeros[entry]))

    def current_value(self) -> float:
        return self.rule.current_value()


class ColumnsOnArrays(NamedTuple):
    matrix: Matrix
    rule: ColumnRule

    def gain(self, item: int) -> float:
        if not is_sparse(self.matrix):
            return self.rule.entry_gain(slice(None), self.matrix[item].astype(float)).sum(axis=-1)
        rows = self.matrix[np.ravel(item)]
        rows.data = self.rule.entry_gain(rows.indices, rows.data)
        return rows.sum(axis=1).reshape(np.shape(item))

    def add(self, item: int) -> None:
        if is_sparse(self.matrix):
            span = slice(*self.matrix.indptr[item : item + 2])
            self.rule.absorb(self.matrix.indices[span], self.matrix.data[span])
        else:
            self.rule.absorb(slice(None), self.matrix[item].astype(float))

    def current_value(self) -> float:
        return self.rule.current_value()


class ColumnObjective(Objective):
    """A monotone submodular sum over columns. `matrix` comes from `arrays.as_matrix`."""

    monotone = submodular = submodular_information = vectorised = True

    def __init__(self, matrix: Matrix) -> None:
        self.n, self.columns = matrix.shape
        require_memory(
            32 * self.columns, f"a row of {self.columns:,} columns", "drop the empty ones"
        )
        self.matrix = by_rows(matrix)
        self.gain_cost = 50 + READ_COST * matrix.size / max(self.n, 1)

    @abstractmethod
    def start_rule(self) -> ColumnRule:
        """Return the rule for the empty set."""

    def start(self, capacity: int) -> State:
        return column_state(self.matrix, self.start_rule())

    def gain_bounds(self, state: State, items: Indices) -> Floats | None:
        if not isinstance(state, DenseColumns) or self.columns < _LONG_ROW:
            return None
        return gains_in_fours(state, items) * (1 + 1e-10)  # They may round unlike the state's.

    def last_gain_floors(self, items: Indices) -> Floats:
        return self.cursor(0, items).gains(items)  # A second copy of a row gains no more.


def gains_in_fours(state: DenseColumns, items: Indices) -> Floats:
    """Read four rows for each read of the rule's arrays, which keeps memory busier."""
    gains = np.empty(len(items))
    map_ranges(
        lambda start, stop: _fill_in_fours(state, items[start:stop], gains[start:stop]),
        len(items),
        len(items) * READ_COST * state.table.shape[1],
    )
    return gains


def by_rows(matrix: Matrix) -> Matrix:
    """Return a CSR array as it is, and a dense one in C order."""
    return matrix if is_sparse(matrix) or matrix.flags.c_contiguous else read_only(matrix)


def column_state(
    matrix: Matrix, rule: ColumnRule
) -> DenseColumns | SparseColumns | ColumnsOnArrays:
    """Return the state that applies `rule` to the rows of an array or a CSR array."""
    if is_on_arrays():
        return ColumnsOnArrays(matrix, rule)
    if not is_sparse(matrix):
        return DenseColumns(compiled_view(matrix), rule)
    nonzeros, column_of, row_start = sparse_rows(matrix)
    columns, bounds = column_of.view(f"u{column_of.itemsize}"), row_start.view(np.uint64)
    return SparseColumns(nonzeros, columns, bounds[:-1], bounds[1:], rule)


def column_weights(weights: ArrayLike | None, columns: int, name: str = "weights") -> Floats:
    """Return one non-negative number for each column; by default, 1."""
    if weights is None:
        return np.ones(columns)
    return as_weights(weights, name, columns, "columns").copy()


def checked_sums(
    matrix: Matrix,
    name: str,
    low: float = -_LARGEST,
    high: float = _LARGEST,
    by_column: bool = False,
) -> tuple[Floats, Floats]:
    """Check that every entry is in [low, high], and sum the positive ones, in one pass.

    Returns the sums by row, and those by column if they are asked for.
    """
    limits = float(low), float(high), matrix.shape[1] if by_column else 0
    on_arrays = partial(_sums_on_arrays, matrix, *limits)
    compiled = on_arrays if is_sparse(matrix) else partial(_compiled_sums, matrix, *limits)
    row_sums, column_sums = either(compiled, on_arrays, 2e-9 * matrix.size)
    if (is_bad := np.isnan(row_sums)).any():
        require_finite(matrix, name)
        row = int(is_bad.argmax())
        allowed = "non-negative" if high == _LARGEST else f"between {low:g} and {high:g}"
        raise ValueError(f"{name} must be {allowed}, but row {row} is not")
    refuse_overflow(row_sums, name)
    return row_sums, column_sums


def refuse_overflow(row_sums: Floats, name: str) -> None:
    with np.errstate(over="ignore"):
        finite = np.isfinite(row_sums.cumsum())
    if not finite.all():
        raise ValueError(
            f"{name} is too large to add up, from row {finite.argmin()} on; rescale it"
        )


def _sums_on_arrays(matrix: Matrix, low: float, high: float, width: int) -> tuple[Floats, Floats]:
    """A row with an entry outside the limits sums to NaN."""
    row_sums, column_sums, sparse = np.empty(matrix.shape[0]), np.zeros(width), is_sparse(matrix)
    step = 1 + (len(row_sums) if sparse else _ENTRIES_PER_BLOCK // max(1, matrix.shape[1]))
    for start in range(0, len(row_sums), step):
        block = matrix if sparse else matrix[start : start + step].astype(np.float64)
        entries = block.data if sparse else block
        if not max(low, 0) <= entries.min(initial=0) <= entries.max(initial=0) <= high:
            entries = np.where((entries >= low) & (entries <= high), entries.clip(0), np.nan)
            block = (
                type(block)((entries, block.indices, block.indptr), block.shape)
                if sparse
                else entries
            )
        with np.errstate(over="ignore"):
            row_sums[start : start + step] = block.sum(axis=1)
            column_sums += block.sum(axis=0) if width else 0
    return row_sums, column_sums


def _compiled_sums(matrix: Matrix, low: float, high: float, width: int) -> tuple[Floats, Floats]:
    # The cuts do not follow the thread count, and so neither does the rounding.
    tasks = min(_MOST_TASKS, 1 + matrix.size // max(_ENTRIES_PER_TASK, 16 * width))
    n, table = len(matrix), compiled_view(matrix)
    row_sums, column_sums = np.empty(n), np.zeros((tasks, width))

    def add_up(task: int) -> None:
        span = slice(n * task // tasks, n * (task + 1) // tasks)
        _sum_dense(table[span], low, high, row_sums[span], column_sums[task])

    map_tasks(add_up, tasks)
    return row_sums, column_sums.sum(axis=0)


@jit_in_place
def _fill_in_fours(state: DenseColumns, items: Indices, gains: Floats) -> None:
    table, rule, last = state.table, state.rule, len(items) - 1
    for p in range(0, len(items), 4):
        q, r, s = min(p + 1, last), min(p + 2, last), min(p + 3, last)
        rows = table[items[p]], table[items[q]], table[items[r]], table[items[s]]
        gain_p = gain_q = gain_r = gain_s = 0.0
        for column in range(table.shape[1]):
            gain_p += rule.entry_gain(column, widen(rows[0][column]))
            gain_q += rule.entry_gain(column, widen(rows[1][column]))
            gain_r += rule.entry_gain(column, widen(rows[2][column]))
            gain_s += rule.entry_gain(column, widen(rows[3][column]))
        gains[p], gains[q], gains[r], gains[s] = gain_p, gain_q, gain_r, gain_s


@jit_in_place
def _sum_dense(
    table: Matrix, low: float, high: float, row_sums: Floats, column_sums: Floats
) -> None:
    for row in range(len(table)):
        total = 0.0
        for column in range(table.shape[1]):
            entry = widen(table[row, column])
            total += (entry if entry > 0 else 0.0) if (entry >= low) & (entry <= high) else np.nan
        row_sums[row] = total
        for column in range(len(column_sums)):
            entry = widen(table[row, column])
            column_sums[column] += entry if entry > 0 else 0.0
