"""How many rows each pick stands for."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_greedy.api.cover_data import open_data
from submodular.core.checks.arguments import as_choice
from submodular.core.checks.arrays import as_indices
from submodular.core.kernels.features import KERNEL_NAMES
from submodular.facility.search.space import Space
from submodular.facility.search.totals import most_similar

_WORTH_SCREENING = 10**7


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
    is_distance = kernel not in ("cosine", "linear")
    data = open_data(X, kernel, 1.0 if is_distance else None)
    indices = as_indices(picks, "picks", data.shape[0])
    if len(indices) < np.size(picks):
        raise ValueError("picks must be distinct, but an index is repeated")
    if not len(indices):
        return np.zeros(0, np.int64)
    # Narrow arithmetic takes time to set up, and has no bound on its error in a distance.
    is_small = data.shape[0] * data.shape[1] * len(indices) < _WORTH_SCREENING
    owners = most_similar(Space(data, wide=is_small or is_distance), indices)
    owners[indices] = np.arange(len(indices))
    return np.bincount(owners).astype(np.int64)
