"""A lower bound on γ for regression, which needs no enumeration of fits."""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from submodular.core.checks.arguments import as_count
from submodular.core.checks.arrays import as_indices
from submodular.core.memory import require_memory
from submodular.objectives.regression import RegressionR2

# The most matrix entries, over all blocks, whose eigenvalues are found: about a second's work.
_MOST_ENTRIES = 2**23


def spectral_gamma_bound(
    f: RegressionR2, subset: ArrayLike | None = None, size: int | None = None
) -> float:
    """Return a proven lower bound on `gamma_ratio(f, subset, size)` for R² (Das and Kempe 2011).

    It is the least eigenvalue of the columns' correlation matrix, over the blocks that hold
    `subset` and `size` more columns. Where those are too many, or without `subset` and `size`,
    it is the least eigenvalue of the whole matrix, which bounds γ for all sets. Constant
    columns are left out. Columns that are linearly dependent give 0.

    Examples
    --------
    Two columns with correlation 0.8:

    >>> f = RegressionR2([[1, 1], [2, 3], [3, 2], [4, 4]], [0, 1, 0, 2])
    >>> round(spectral_gamma_bound(f), 6)
    0.2
    """
    if not isinstance(f, RegressionR2):
        raise TypeError(f"f must be a RegressionR2, got {type(f).__name__}")
    if (subset is None) != (size is None):
        raise ValueError("subset and size must be passed together")
    varying = np.flatnonzero(f.predictors.any(axis=1))
    inside = np.intersect1d(as_indices([] if subset is None else subset, "subset", f.n), varying)
    outside = np.setdiff1d(varying, inside)
    size = len(outside) if size is None else min(as_count(size, "size"), len(outside))
    if math.comb(len(outside), size) * (len(inside) + size) ** 2 > _MOST_ENTRIES:
        size = len(outside)
    width = len(inside) + size
    if width <= 1 or width > f.predictors.shape[1]:
        return float(width <= 1)
    columns = f.predictors[np.concatenate([inside, outside if size else inside[:0]])]
    require_memory(24 * len(columns) ** 2, "the correlation matrix", "pass fewer columns")
    tails = np.array(list(itertools.combinations(range(len(inside), len(columns)), size)), np.int64)
    blocks = np.hstack([np.tile(np.arange(len(inside)), (len(tails), 1)), tails])
    correlations = columns @ columns.T
    least = np.linalg.eigvalsh(correlations[blocks[:, :, None], blocks[:, None, :]])[:, 0].min()
    return max(0.0, float(least) - 1e-14 * width)  # Less what rounding may have added.
