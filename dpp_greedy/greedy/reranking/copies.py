"""Keep the near-copies of a pick, and the rows that equal one, waiting."""

import numpy as np

from dpp_greedy.greedy.reranking.rows import EQUAL, Rows, closest, exact_squared_sum
from dpp_greedy.greedy.reranking.state import Notes
from dpp_greedy.greedy.reranking.tradeoff import near_copy_limit
from submodular.core.checks.arrays import Floats, Indices
from submodular.core.native.compiling import jitable_in_place


@jitable_in_place
def must_wait(
    rows: Rows,
    notes: Notes,
    scores: Floats,
    share: float,
    item: int,
    picks: Indices,
    bars: tuple[bool, bool],
) -> bool:
    """Say whether the leader is a near-copy or an equal of a pick, where `bars` keep those out."""
    own, unchecked = 1.0 if rows.scales[item] else 0.0, picks[notes.checked[item] :]
    notes.checked[item] = len(picks)
    while bars[0] or bars[1]:
        low, high = (notes.limit[0], notes.limit[1]) if bars[0] else (np.inf, np.inf)
        cosine = closest(rows, item, unchecked, min(low, own), high)
        if cosine == EQUAL or not low < cosine <= high:
            waits = (bars[1] or own > high) if cosine == EQUAL else cosine > high
            notes.has_waited[0] |= waits
            return waits
        # The survey's float32 leaves this one in doubt.
        set_limit(rows, notes, scores, share, exact_squared_sum(rows, scores), 0.0)
    return False


@jitable_in_place
def set_limit(
    rows: Rows, notes: Notes, scores: Floats, share: float, squared_sum: float, error: float
) -> None:
    """Bound the cosine of a near-copy, given the `error` of the candidates' mean cosine."""
    kept = nonzero = 0
    for item in range(len(scores)):
        kept += scores[item] > -np.inf
        nonzero += (scores[item] > -np.inf) & (rows.scales[item] != 0)
    limit = near_copy_limit(share, kept, nonzero, squared_sum)
    notes.limit[0], notes.limit[1] = limit - share * error, limit + share * error
