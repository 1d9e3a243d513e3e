"""What re-ranking measures of a list of candidates, each in compiled code and on arrays."""

import math

import numpy as np

from dpp_greedy.greedy.reranking.tradeoff import LARGEST_MMR_SCORE, Tradeoff
from submodular.core.checks.arrays import Floats
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Array
from submodular.core.native.compiling import jitable_in_place

# Rows that all point one way must all count as near-copies, whatever the rounding.
_LEAST_DISTANCE = 1e-9


def standardised(scores: Array) -> Array:
    """Return z along the last axis, with 0 for a score of −inf, which does not count."""
    if not scores.size:
        return scores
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


@jitable_in_place
def fill_bonus(scores: Floats, tradeoff: Tradeoff, by_cost: bool, out: Floats) -> tuple[int, float]:
    """Weigh the scores, `standardised` for log det, less the highest or `by_cost` the lowest.

    Return the number of candidates, or 0 if a score is unusual, and what was taken off.
    """
    low, high, kept = np.inf, -np.inf, 0
    for score in scores:
        if abs(score) <= LARGEST_MMR_SCORE:
            low, high, kept = min(low, score), max(high, score), kept + 1
        elif score != -np.inf:
            return 0, 0.0
    mean, factor = 0.0, tradeoff.weight
    if tradeoff.is_mmr:
        for i in range(len(scores)):
            out[i] = scores[i]
    else:
        total, squares, spread = 0.0, 0.0, high - low
        for i in range(len(scores)):
            out[i] = (scores[i] - low) / spread if scores[i] > low else 0.0
            total += out[i]
        low, high, mean = 0.0, 1.0 if spread > 0 else 0.0, total / kept
        for i in range(len(scores)):
            squares += (out[i] - mean) ** 2 if scores[i] > -np.inf else 0.0
        factor = factor / math.sqrt(squares / kept) if squares > 0 else 0.0
    origin = low if by_cost else high
    for i in range(len(scores)):
        out[i] = factor * (out[i] - origin)
    return kept, factor * (origin - mean)


@jitable_in_place
def near_copy_limit(share: float, count: Array, nonzero: Array, squared_sum: Array) -> Array:
    """Return the cosine at which 1 − cosine is `share` of its mean over all pairs of candidates.

    That mean follows from the squared length of the sum of their unit rows.
    """
    mean = 1 - (squared_sum - nonzero) / np.maximum(count * (count - 1.0), 1.0)
    return 1 - np.maximum(share * mean, _LEAST_DISTANCE)


def measure_limit(kernel: Kernel, is_kept: Array, share: float) -> float:
    """Return `near_copy_limit` for these rows of a cosine kernel."""
    with kernel.on_its_device():
        weights = kernel.xp.asarray(is_kept.astype(np.float64))
        blocks = (points.T @ weights[span] for span, points in kernel.feature_blocks())
        total = sum(blocks, kernel.xp.zeros(kernel.data.shape[1]))
        counts = np.count_nonzero(is_kept), kernel.base_diagonal @ is_kept
        return float(near_copy_limit(share, *counts, float(total @ total)))
