"""Objectives that are a sum over the columns of a matrix with one row for each item.

Each supplies a rule, which says what one entry does to its column. The loops over dense and
sparse rows are here.
"""

from abc import abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import as_weights, is_sparse, read_only, require_finite
from submodular.core.kernels.rows import READ_COST, compiled_view, sparse_rows
from submodular.core.memory import require_memory
from submodular.core.native.compiling import compiled_methods, jit_in_place
from submodular.core.native.simd import widen
from submodular.core.native.threads import map_ranges, map_tasks
from submodular.objectives.base import Objective
from submodular.objectives.states import State

_LARGEST = float(np.finfo(np.float64).max)
_ENTRIES_PER_TASK = 2**20
_MOST_TASKS = 16
# From this length on, a rule's arrays no longer fit in the first-level cache.
_LONG_ROW = 6000


class Rule(Protocol):
    """The changing part of a state. An entry of 0 must have no effect."""

    def entry_gain(self, column: int, entry: float) -> float: ...

    def absorb(self, column: int, entry: float) -> None: ...

    def current_value(self) -> float: ...


@compiled_methods
class DenseColumns(NamedTuple):
    table: NDArray[Any]
    rule: Rule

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
    rule: Rule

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


class ColumnObjective(Objective):
    """A monotone submodular sum over columns. `matrix` comes from `arrays.as_matrix`."""

    monotone = submodular = submodular_information = True

    def __init__(self, matrix: Any) -> None:
        self.n, self.columns = matrix.shape
        require_memory(
            32 * self.columns, f"a row of {self.columns:,} columns", "drop the empty ones"
        )
        self.matrix = by_rows(matrix)
        self.gain_cost = 50 + READ_COST * matrix.size / max(self.n, 1)

    @abstractmethod
    def start_rule(self) -> Rule:
        """Return the rule for the empty set."""

    def start(self, capacity: int) -> State:
        return column_state(self.matrix, self.start_rule())

    def gain_bounds(self, state: Any, items: NDArray[np.int64]) -> NDArray[np.float64] | None:
        if not isinstance(state, DenseColumns) or self.columns < _LONG_ROW:
            return None
        gains = np.empty(len(items))
        map_ranges(
            lambda start, stop: _gains_in_fours(state, items[start:stop], gains[start:stop]),
            len(items),
            len(items) * self.gain_cost,
        )
        return gains * (1 + 1e-10)  # These sums may round differently from the state's.


def by_rows(matrix: Any) -> Any:
    """Return a CSR array as it is, and a dense one in C order."""
    if is_sparse(matrix) or matrix.flags.c_contiguous:
        return matrix
    require_memory(matrix.nbytes, "a copy of the matrix in C order", "store it by rows")
    return read_only(matrix)


def column_state(matrix: Any, rule: Rule) -> DenseColumns | SparseColumns:
    """Return the state that applies `rule` to the rows of an array or a CSR array."""
    if not is_sparse(matrix):
        return DenseColumns(compiled_view(matrix), rule)
    nonzeros, column_of, row_start = sparse_rows(matrix)
    columns, bounds = column_of.view(f"u{column_of.itemsize}"), row_start.view(np.uint64)
    return SparseColumns(nonzeros, columns, bounds[:-1], bounds[1:], rule)


def column_weights(weights: Any, columns: int, name: str = "weights") -> NDArray[np.float64]:
    """Return one non-negative number for each column; by default, 1."""
    if weights is None:
        return np.ones(columns)
    if np.shape(weights) != (columns,):
        raise ValueError(
            f"{name} must have one value for each of the {columns} columns, "
            f"got shape {np.shape(weights)}"
        )
    return as_weights(weights, name, columns).copy()


def checked_sums(
    matrix: Any, name: str, low: float = -_LARGEST, high: float = _LARGEST, by_column: bool = False
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Check that every entry is in [low, high], and sum the positive ones, in one pass.

    Returns the sums by row, and those by column if they are asked for.
    """
    n, width = matrix.shape[0], matrix.shape[1] if by_column else 0
    # The cuts do not follow the thread count, and so neither does the rounding.
    tasks = min(_MOST_TASKS, 1 + matrix.size // max(_ENTRIES_PER_TASK, 16 * width))
    row_sums, column_sums = np.empty(n), np.zeros((tasks, width))
    loop: Any = _sum_sparse if is_sparse(matrix) else _sum_dense
    rows = sparse_rows(matrix) if is_sparse(matrix) else compiled_view(matrix)

    def add_up(task: int) -> None:
        start, stop = n * task // tasks, n * (task + 1) // tasks
        loop(rows, start, stop, float(low), float(high), row_sums, column_sums[task])

    map_tasks(add_up, tasks)
    if (is_bad := np.isnan(row_sums)).any():
        require_finite(matrix, name)
        row = int(is_bad.argmax())
        allowed = "non-negative" if high == _LARGEST else f"between {low:g} and {high:g}"
        raise ValueError(f"{name} must be {allowed}, but row {row} is not")
    refuse_overflow(row_sums, name)
    return row_sums, column_sums.sum(axis=0)


def refuse_overflow(row_sums: NDArray[np.float64], name: str) -> None:
    with np.errstate(over="ignore"):
        finite = np.isfinite(row_sums.cumsum())
    if not finite.all():
        raise ValueError(
            f"{name} is too large to add up, from row {finite.argmin()} on; rescale it"
        )


@jit_in_place
def _gains_in_fours(state: DenseColumns, items: Any, gains: Any) -> None:
    """Read four rows for each read of the rule's arrays, which keeps memory busier."""
    table, rule, last = state.table, state.rule, len(items) - 1
    for p in range(0, len(items), 4):
        q, r, s = min(p + 1, last), min(p + 2, last), min(p + 3, last)
        row_p, row_q, row_r, row_s = (
            table[items[p]],
            table[items[q]],
            table[items[r]],
            table[items[s]],
        )
        gain_p = gain_q = gain_r = gain_s = 0.0
        for column in range(table.shape[1]):
            gain_p += rule.entry_gain(column, widen(row_p[column]))
            gain_q += rule.entry_gain(column, widen(row_q[column]))
            gain_r += rule.entry_gain(column, widen(row_r[column]))
            gain_s += rule.entry_gain(column, widen(row_s[column]))
        gains[p], gains[q], gains[r], gains[s] = gain_p, gain_q, gain_r, gain_s


@jit_in_place
def _sum_dense(
    table: Any, start: int, stop: int, low: float, high: float, row_sums: Any, column_sums: Any
) -> None:
    for row in range(start, stop):
        total = 0.0
        for column in range(table.shape[1]):
            entry = widen(table[row, column])
            total += (entry if entry > 0 else 0.0) if (entry >= low) & (entry <= high) else np.nan
        row_sums[row] = total
        for column in range(len(column_sums)):
            entry = widen(table[row, column])
            column_sums[column] += entry if entry > 0 else 0.0


@jit_in_place
def _sum_sparse(
    rows: Any, start: int, stop: int, low: float, high: float, row_sums: Any, column_sums: Any
) -> None:
    for row in range(start, stop):
        total = 0.0
        for position in range(rows.row_start[row], rows.row_start[row + 1]):
            entry = rows.nonzeros[position]
            total += max(entry, 0.0) if low <= entry <= high else np.nan
            if len(column_sums):
                column_sums[rows.column_of[position]] += max(entry, 0.0)
        row_sums[row] = total
