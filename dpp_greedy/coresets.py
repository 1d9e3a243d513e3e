"""How many rows each pick stands for."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from submodular.arguments import as_choice
from submodular.arrays import as_indices
from submodular.kernels.features import KERNEL_NAMES, CosineKernel, LinearKernel, MaternKernel

_ENTRIES_PER_BLOCK = 2**22


def coreset_weights(X: Any, picks: ArrayLike, *, kernel: str = "cosine") -> NDArray[np.int64]:
    """Count the rows that each pick stands for: itself, and those most similar to it.

    The weights sum to n, so they suit `sample_weight`. Ties go to the earliest pick. It takes
    O(n · k · d) time and O(n) extra memory.

    Parameters
    ----------
    X : (n, d) array, data frame or sparse matrix
        The data that the picks came from.
    picks : Selection, or a list of distinct indices
    kernel : {"cosine", "linear", "rbf", "matern32", "matern52"}
        The kernel that chose them. The last three all mean the nearest pick by distance, so no
        length scale is needed.

    Examples
    --------
    >>> coreset_weights([[0.0], [1.0], [2.0], [10.0], [11.0]], [1, 3], kernel="rbf")
    array([3, 2])
    """
    as_choice(kernel, "kernel", KERNEL_NAMES)
    similarity: Any = CosineKernel(X) if kernel == "cosine" else LinearKernel(X)
    n = similarity.n
    if kernel not in ("cosine", "linear"):
        # At this length no similarity underflows, and exp(−distance) stays steep near 0.
        reach = similarity.squared_norms.max(initial=0) ** 0.5 or 1.0
        similarity = MaternKernel(similarity.X, reach, nu=0.5)
    indices = as_indices(picks, "picks", n)
    if len(indices) < np.size(picks):
        raise ValueError("picks must be distinct, but an index is repeated")
    if not len(indices):
        return np.zeros(0, np.int64)
    step = max(1, _ENTRIES_PER_BLOCK // len(indices))
    blocks = np.split(np.arange(n), range(step, n, step))
    owners = np.concatenate([similarity.block(rows, indices).argmax(axis=1) for rows in blocks])
    owners[indices] = np.arange(len(indices))
    return np.bincount(owners).astype(np.int64)
