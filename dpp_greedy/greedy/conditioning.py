"""A kernel conditioned on a set, in plain NumPy: what swaps, certificates and factors stand on."""

import math

import numpy as np

from submodular.core.checks.arrays import Floats, Indices
from submodular.core.kernels import Kernel

PANEL = 64  # Triangular solves go so many rows at a time.
_ENTRIES_PER_BLOCK = 2**22


class Conditioned:
    """K + ridge · I, conditioned on those of `chosen` that the earlier ones do not explain."""

    lower: Floats  # their Cholesky factor

    def __init__(self, kernel: Kernel, chosen: Indices) -> None:
        self.kernel = kernel.unweighted()
        self.variance = self.kernel.diagonal()
        gram = self.kernel.block(chosen, chosen)
        try:
            self.chosen, self.lower = chosen, np.asarray(np.linalg.cholesky(gram), np.float64)
        except np.linalg.LinAlgError:
            kept, self.lower = selective_cholesky(gram, np.zeros(len(gram)), len(gram))
            self.chosen = chosen[kept]

    def project(self, items: Indices, entries: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the items' rows of the Cholesky factor as columns, and their residuals.

        The items' `entries` with the set are worked out unless passed, and are overwritten.
        """
        entries = self.kernel.block(self.chosen, items) if entries is None else entries
        factor = substitute(self.lower, entries)
        return factor, self.variance[items] - squares(factor)

    def spans(self, count: int, step: int = 0) -> list[slice]:
        """Cut so many items into blocks of `step`, or by default of bounded size."""
        step = step or max(256, _ENTRIES_PER_BLOCK // max(1, len(self.chosen)))
        if self.kernel.reads_by_row:  # Each block would call for every row again.
            step = max(1, count)
        return [slice(start, start + step) for start in range(0, count, step)]


def squares(columns: Floats) -> Floats:
    """Return each column's squared length."""
    return np.einsum("ij,ij->j", columns, columns)


def substitute(lower: Floats, block: Floats, *, transposed: bool = False) -> Floats:
    """Overwrite `block` with lower⁻¹ block or lower⁻ᵀ block, and return it.

    NumPy has no triangular solve, and importing SciPy takes longer than most of these jobs.
    """
    triangle, starts = lower.T if transposed else lower, range(0, len(lower), PANEL)
    for start in reversed(starts) if transposed else starts:
        rows = slice(start, start + PANEL)
        known = slice(start + PANEL, None) if transposed else slice(start)
        corner, inverse = triangle[rows, rows], np.linalg.inv(lower[rows, rows].T)
        inverse = inverse if transposed else inverse.T
        if len(block[known]):
            block[rows] -= triangle[rows, known] @ block[known]
        solved = inverse @ block[rows]
        if (abs(inverse) @ abs(corner)).max() > 300:  # An inverse alone would lose digits.
            solved += inverse @ (block[rows] - corner @ solved)
        block[rows] = solved
    return block


def selective_cholesky(gram: Floats, thresholds: Floats, most: int) -> tuple[Indices, Floats]:
    """Go through the items in order, and keep up to `most` whose pivots exceed their thresholds.

    Return their positions, and the Cholesky factor of their block.
    """
    residual, rows = gram.diagonal().copy(), np.empty((min(most, len(gram)), len(gram)))
    kept: list[int] = []
    for place, threshold in enumerate(thresholds.tolist()):
        if residual[place] > threshold and (made := len(kept)) < most:
            root, row = math.sqrt(residual[place]), rows[made]
            np.divide(gram[place] - rows[:made, place] @ rows[:made], root, out=row)
            row[place] = root
            residual -= row * row
            kept.append(place)
    return np.array(kept, np.int64), np.tril(rows[: len(kept), kept].T)


def first_best(scores: Floats, tie: float = 1e-10) -> int:
    """Return the first position within `tie` of the highest, so that rounding decides nothing."""
    return int(np.argmax(scores >= scores.max() - tie))
