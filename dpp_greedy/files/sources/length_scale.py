"""The default length scale of rows that are not in memory."""

from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.sources.base import RowSource
from submodular.core.kernels.features import median_distance, median_sample, squared_distances
from submodular.core.kernels.rows import as_rows


def default_length_scale(source: RowSource) -> float:
    """Return what the RBF and Matérn kernels would choose for the same rows in memory."""
    sample = source.take(median_sample(source.shape[0]))
    if not np.isfinite(sample).all():
        source.require_finite()
    everyone = np.arange(len(sample))
    squares = squared_distances(as_rows(sample), everyone, everyone)
    if len(sample) and not squares.any():
        with closing(source.blocks()) as blocks:
            squares = np.concatenate([_squares_from(sample[:1], block) for _, block in blocks])
    return median_distance(squares)


def _squares_from(row: NDArray[Any], block: NDArray[Any]) -> NDArray[np.float64]:
    rows = as_rows(np.concatenate([row, block]))
    squares = squared_distances(rows, np.arange(1), np.arange(1, len(block) + 1))
    return squares[squares > 0]
