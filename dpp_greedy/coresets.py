"""How many rows each pick stands for."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_greedy.covering.data import open_data
from dpp_greedy.covering.space import Space
from submodular.arguments import as_choice
from submodular.arrays import as_indices
from submodular.kernels.features import KERNEL_NAMES


def coreset_weights(X: Any, picks: ArrayLike, *, kernel: str = "cosine") -> NDArray[np.int64]:
    """Count the rows that each pick stands for: itself, and those most similar to it.

    The weights sum to n, so they suit `sample_weight`. Ties go to the earliest pick. It takes
    O(n · k · d) time and O(n) extra memory.

    Parameters
    ----------
    X : anything that `cover` takes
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
    data = open_data(X, kernel, None if kernel in ("cosine", "linear") else 1.0)
    indices = as_indices(picks, "picks", data.shape[0])
    if len(indices) < np.size(picks):
        raise ValueError("picks must be distinct, but an index is repeated")
    if not len(indices):
        return np.zeros(0, np.int64)
    space, rows = Space(data, wide=True), np.arange(data.shape[0])
    owners = np.empty(len(rows), np.intp)

    def visit(lane: int, span: slice, scores: NDArray[np.float64]) -> None:
        scores[: span.stop - span.start, : len(indices)].argmax(axis=1, out=owners[span])

    space.sweep(rows, space.points(indices), visit, rank_only=True)
    owners[indices] = np.arange(len(indices))
    return np.bincount(owners).astype(np.int64)
