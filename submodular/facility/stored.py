"""Similarities that are all stored, and exact greedy on them."""

import numpy as np

from submodular.core.checks.arrays import is_sparse, read_only, to_host
from submodular.core.constraints import Constraints, allowed, best_run
from submodular.core.kernels.blocks import Array, Indices, Matrix, array_module, dense, widened
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.engine import either
from submodular.core.native.threads import map_tasks
from submodular.core.progress import Progress
from submodular.facility.comparing import Floats, spans
from submodular.facility.totals import Totals

_CACHED_ENTRIES, _ENTRIES_PER_TASK, _ENTRIES_PER_GPU_BLOCK = 2**15, 2**20, 2**24
# A gain is known to within this share of the item's first gain.
_ROUNDING = 1e-13


class Stored:
    """An (items, targets) matrix: dense, CSR or on a GPU. Entries below 0 count as 0."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix, self.shape = matrix, matrix.shape

    @property
    def ceilings(self) -> Floats:
        """A bound on each column."""
        return self.covered(np.arange(self.shape[0]))

    def covered(self, items: Indices) -> Floats:
        """Return each column's largest entry among these items, or 0."""
        best = np.zeros(self.shape[1])
        for span in self._spans(items):
            np.maximum(best, dense(self._rows(items[span]).max(axis=0)).ravel(), out=best)
        return best

    def above(self, items: Indices, bars: Floats) -> Matrix:
        """Return these items' entries that exceed their column's bar, as a float64 CSR array."""
        from scipy.sparse import csr_array, vstack

        parts = []
        for span in self._spans(items):
            rows = self._rows(items[span])
            if is_sparse(rows):
                rows.data *= rows.data > bars[rows.indices]
                rows.eliminate_zeros()
            else:
                kept = np.flatnonzero(rows > bars)
                starts = kept.searchsorted(np.arange(len(rows) + 1) * len(bars))
                rows = csr_array((rows.ravel()[kept], kept % len(bars), starts), rows.shape)
            parts.append(rows)
        return vstack([csr_array((0, self.shape[1])), *parts], "csr")

    def totals(self, items: Indices, weights: Floats) -> Totals:
        """Return what each of these items gains over those before it, and who covers what."""
        gains, width = np.empty(len(items)), self.shape[1]
        owners, best = np.full(width, min(len(items) - 1, 0)), np.full(width, -np.inf)
        for span in self._spans(items):
            rows = self._rows(items[span])
            for place in range(span.start, span.stop):
                if is_sparse(rows):
                    entries = slice(*rows.indptr[place - span.start : place - span.start + 2])
                    is_higher = rows.data[entries] > best[rows.indices[entries]]
                    columns, values = (
                        rows.indices[entries][is_higher],
                        rows.data[entries][is_higher],
                    )
                else:
                    columns = np.flatnonzero(rows[place - span.start] > best)
                    values = rows[place - span.start, columns]
                gains[place] = weights[columns] @ (values.clip(0) - best[columns].clip(0))
                owners[columns], best[columns] = place, values
        return Totals(gains, owners, best.clip(0), True)

    def _spans(self, items: Indices) -> list[slice]:
        return spans(len(items), 1 + _ENTRIES_PER_TASK * self.shape[0] // (1 + self.matrix.size))

    def _rows(self, items: Indices) -> Matrix:
        return to_host(widened(self.matrix[items]))


def exact_greedy(
    matrix: Array, by_target: Array, weights: Floats, constraints: Constraints, progress: Progress
) -> Indices:
    """Return greedy's picks from a dense (items, targets) matrix, whose transpose is `by_target`.

    Every gain is kept current. Pick t covers about n / t targets better than before, and only their
    rows are read, so k picks read the matrix about ln k times. Ties go to the lowest index.
    """

    def run(by_cost: bool) -> Indices:
        gains, picks = _Gains(matrix, by_target, weights, constraints.given), list[int]()
        costs = constraints.relative_costs() if by_cost else 1.0
        gains.extend(picks, constraints, costs, progress)
        if (rest := constraints.filling(np.array(picks, np.int64))) is not None:
            gains.extend(picks, rest, costs, progress)
        return np.array(picks, np.int64)

    def value(picks: Indices) -> float:
        return float(weights @ Stored(matrix).covered(np.append(constraints.given, picks)))

    return best_run(constraints, run, lambda runs: list(map(value, runs)))


class _Gains:
    """Every item's gain over a growing set."""

    def __init__(self, matrix: Array, by_target: Array, weights: Floats, given: Indices) -> None:
        self._matrix, self._by_target, self._weights = matrix, by_target, weights
        self._best = Stored(matrix).covered(given)
        self._gains = self._between(np.flatnonzero(weights), None)
        self._slack = _ROUNDING * (self._gains + weights @ self._best)

    def extend(
        self, picks: list[int], constraints: Constraints, costs: Floats | float, progress: Progress
    ) -> None:
        """Without a k, it stops where nothing gains."""
        allowance, slack = constraints.start(), self._slack / costs
        for _ in range(constraints.most_picks):
            useful = np.where(self._gains > self._slack, self._gains, 0)
            ranks = np.where(allowed(allowance), useful / costs, -np.inf)
            best = ranks.argmax()
            if ranks[best] < 0 or (ranks[best] == 0 and constraints.k is None):
                break
            item = int((ranks[: best + 1] >= ranks[best] - slack[best]).argmax())
            row = to_host(widened(self._matrix[item : item + 1]))[0]
            raised = np.flatnonzero((row > self._best) & (self._weights > 0))
            self._gains -= self._between(raised, row)
            self._best[raised] = row[raised]
            allowance.take(item)
            picks.append(item)
            progress.update(len(picks))

    def _between(self, targets: Indices, tops: Floats | None) -> Floats:
        """Add up the part of each item's similarities between the targets' best and `tops`."""
        table, xp, lows = self._by_target, array_module(self._by_target), self._best[targets]
        gaps = np.full(len(targets), np.inf) if tops is None else tops[targets] - lows
        weights, width = self._weights[targets], max(table.shape[1], 1)
        is_plain = xp is np and table.dtype == np.float64 and table.flags.c_contiguous
        is_compiled = is_plain and either(lambda: True, lambda: False, 0)

        def add_up(span: slice) -> Array:
            total = xp.zeros(table.shape[1])
            terms = targets[span], lows[span], gaps[span], weights[span]
            add = _add_clipped if is_compiled else _add_clipped_on_arrays
            add(read_only(table) if is_compiled else table, *terms, total)
            return total

        tasks = spans(len(targets), max(1 + _ENTRIES_PER_TASK // width, len(targets) // 16))
        if xp is not np or len(tasks) < 2:
            return to_host(add_up(slice(None)))
        return np.sum(map_tasks(lambda task: add_up(tasks[task]), len(tasks)), axis=0)


@jit_in_place
def _add_clipped(
    table: Floats, rows: Indices, lows: Floats, gaps: Floats, weights: Floats, total: Floats
) -> None:
    for place in range(len(rows)):
        row, low, gap, weight = table[rows[place]], lows[place], gaps[place], weights[place]
        for column in range(len(total)):
            rise = row[column] - low
            rise = rise if rise > 0 else 0.0
            total[column] += weight * (rise if rise < gap else gap)


def _add_clipped_on_arrays(
    table: Array, rows: Indices, lows: Floats, gaps: Floats, weights: Floats, total: Array
) -> None:
    xp = array_module(table)
    lows, gaps, weights = map(xp.asarray, (lows[:, None], gaps[:, None], weights))
    step = 1 + (_CACHED_ENTRIES if xp is np else _ENTRIES_PER_GPU_BLOCK) // max(len(total), 1)
    for span in spans(len(rows), step):
        block = widened(table[rows[span]])
        block -= lows[span]
        total += xp.einsum("i,ij->j", weights[span], block.clip(0, gaps[span], out=block))
