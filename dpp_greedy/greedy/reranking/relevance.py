"""What re-ranking measures of a list of candidates, each in compiled code and on arrays."""

import math

import numpy as np

from dpp_greedy.greedy.state import Floats
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Array, Matrix
from submodular.core.kernels.pairs import subtract_rows
from submodular.core.native.compiling import jit_in_place, jitable_in_place
from submodular.core.native.engine import either
from submodular.core.native.threads import map_ranges

# A cosine this close to a limit may be above it only by rounding.
COSINE_SLACK = 1e-12
# Rows that all point one way must all count as near-copies, whatever the rounding.
_LEAST_DISTANCE = 1e-9


def standardised(scores: Array) -> Array:
    """Return z along the last axis, with 0 for a score of −inf, which does not count."""
    is_kept = scores > -math.inf
    count = np.maximum(is_kept.sum(axis=-1, keepdims=True), 1)
    with np.errstate(all="ignore"):
        # Scores are first brought into [0, 1], so that neither their size nor offset matters.
        low = np.where(is_kept, scores, math.inf).min(axis=-1, keepdims=True)
        high = scores.max(axis=-1, keepdims=True)
        shrink = np.where(high - low == math.inf, 0.5, 1.0)
        shares = (shrink * scores - shrink * low) / (shrink * high - shrink * low)
        shares = np.where(scores > low, shares, 0.0)
        centred = np.where(is_kept, shares - shares.sum(axis=-1, keepdims=True) / count, 0.0)
        deviation = np.sqrt((centred * centred).sum(axis=-1, keepdims=True) / count)
        return np.where(deviation > 0, centred / deviation, 0.0)


def standard_scores(scores: Floats, weight: float) -> Floats:
    """Return `weight * standardised(scores)`, from whichever engine is in use."""

    def compiled() -> Floats:
        standardise(scores.copy(), weight, out := np.empty(len(scores)))  # Never read-only.
        return out

    return either(compiled, lambda: weight * standardised(scores), 0) if len(scores) else scores


@jit_in_place
def standardise(scores: Floats, weight: float, out: Floats) -> None:
    """Write `weight * standardised(scores)` to `out`, which must be another array."""
    low, high, kept = np.inf, -np.inf, 0
    for score in scores:
        if score > -np.inf:
            low, high, kept = min(low, score), max(high, score), kept + 1
    shrink = 0.5 if high - low == np.inf else 1.0
    spread, mean, squares = shrink * high - shrink * low, 0.0, 0.0
    for i in range(len(scores)):
        out[i] = (shrink * scores[i] - shrink * low) / spread if scores[i] > low else 0.0
        mean += out[i]
    for i in range(len(scores)):
        out[i] = out[i] - mean / kept if scores[i] > -np.inf else 0.0
        squares += out[i] * out[i]
    factor = weight / math.sqrt(squares / kept) if squares > 0 else 0.0
    for i in range(len(scores)):
        out[i] *= factor


@jitable_in_place
def near_copy_limit(share: float, count: Array, nonzero: Array, squared_sum: Array) -> Array:
    """Return the cosine at which 1 − cosine is `share` of its mean over all pairs of candidates.

    That mean follows from the squared length of the sum of their unit rows.
    """
    mean = 1 - (squared_sum - nonzero) / np.maximum(count * (count - 1.0), 1.0)
    return 1 - np.maximum(share * mean, _LEAST_DISTANCE)


def measure_limit(kernel: Kernel, is_kept: Array, share: float) -> float:
    """Return `near_copy_limit` for these rows of a cosine kernel."""

    def on_arrays() -> Array:
        weights = kernel.xp.asarray(is_kept.astype(np.float64))
        blocks = (points.T @ weights[span] for span, points in kernel.feature_blocks())
        return sum(blocks, kernel.xp.zeros(kernel.data.shape[1]))

    def compiled() -> Floats:
        table, weights = kernel.rows[0], kernel.row_scale * is_kept

        def of_range(start: int, stop: int) -> Floats:
            _subtract(weights[start:stop], table[start:stop], total := np.zeros(table.shape[1]))
            return total

        return sum(map_ranges(of_range, kernel.n, 8 * table.size), np.zeros(table.shape[1]))

    with kernel.on_its_device():
        has_no_loop = kernel.is_cuda or kernel.is_sparse or not kernel.n
        total = on_arrays() if has_no_loop else either(compiled, on_arrays, 0)
        counts = np.count_nonzero(is_kept), kernel.base_diagonal @ is_kept
        return float(near_copy_limit(share, *counts, float(total @ total)))


@jit_in_place
def _subtract(weights: Floats, table: Matrix, total: Floats) -> None:
    subtract_rows(weights, table, 0, total)
