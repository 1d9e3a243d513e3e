"""The options that weigh relevance against redundancy, and what they make of a list."""

import math
from typing import NamedTuple

import numpy as np

from submodular.core.checks.arguments import as_choice, as_count, as_number
from submodular.core.checks.arrays import Floats
from submodular.core.kernels.blocks import Array
from submodular.core.native.compiling import jitable_in_place

LARGEST_MMR_SCORE = 1e100
# Picks whose kernel may have a smaller eigenvalue need the driver's care for rounding.
LEAST_RIDGE = 1e-5
# A cosine this close to a limit may be above it only by rounding.
_COSINE_SLACK = 1e-12
# Under "auto", a near-copy's 1 − cosine is below this share of the candidates' mean. Below the
# second number the share shrinks with the diversity, so that the picks tend to top-k.
_NEAR_COPY_SHARE, _SLIGHT_DIVERSITY = 0.3, 0.01
# Rows that all point one way must all count as near-copies, whatever the rounding.
_LEAST_DISTANCE = 1e-9


class Tradeoff(NamedTuple):
    is_mmr: bool
    diversity: float
    ridge: float
    window: int  # 0 for none
    max_similarity: float  # infinite for none, and where `near_copy_share` is to set it
    near_copy_share: float  # 0 unless it is
    # The objective is scale · Σ (weight · score + the rule's gain).
    weight: float
    scale: float


def parse_tradeoff(
    method: object, diversity: object, ridge: object, window: object, max_similarity: object
) -> Tradeoff:
    is_mmr = as_choice(method, "method", ("dpp", "mmr")) == "mmr"
    diversity = as_number(diversity, "diversity", minimum=0, maximum=1)
    if window is not None and is_mmr:
        raise ValueError("window applies to method='dpp', not to 'mmr'")
    limit, share = math.inf, 0.0
    if isinstance(max_similarity, str):
        if max_similarity != "auto":
            raise ValueError(
                f"max_similarity must be 'auto', a cosine or None; got {max_similarity!r}"
            )
        share = 0.0 if is_mmr else _NEAR_COPY_SHARE * min(1.0, diversity / _SLIGHT_DIVERSITY)
    elif max_similarity is not None:
        cosine = as_number(max_similarity, "max_similarity", minimum=-1, maximum=1)
        limit = cosine + _COSINE_SLACK if diversity else limit
    scale = max(diversity, 1e-100) if diversity else 1.0
    width = 0 if window is None else min(as_count(window, "window", minimum=1), 2**62)
    added = as_number(ridge, "ridge", minimum=0, maximum=1e12) * (not is_mmr)
    return Tradeoff(is_mmr, diversity, added, width, limit, share, (1 - diversity) / scale, scale)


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
