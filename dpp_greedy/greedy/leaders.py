"""Find the items with the highest priorities, in one pass and without sorting."""

from typing import Any

import numpy as np

from dpp_greedy.greedy.ledger import DROPPED, Scoring
from submodular.core.constraints import Allowance
from submodular.core.native.compiling import jit, jitable_in_place

# The cut is made at this rank in a stratified sample, which finds a count to within a fifth.
_SAMPLE_RANK = 32


@jit
def leaders(
    priority: Any,
    scoring: Scoring,
    allowance: Allowance,
    among: Any,
    count: int,
    rival: int,
    rival_priority: int,
    out: Any,
) -> tuple[int, int, int]:
    """Write about `count` of the best allowed items of `among` that outrank the rival to `out`.

    Returns their number, and a new rival and its priority, which no item left out outranks.
    `out` may be `among`.
    """
    if count < len(among):
        best, stride = np.empty(_SAMPLE_RANK + 1, np.int64), max(1, count // _SAMPLE_RANK)
        rival, rival_priority = _cut(priority, scoring, among, stride, rival, rival_priority, best)
    return (
        _keep(priority, scoring, allowance, among, rival, rival_priority, out),
        rival,
        rival_priority,
    )


@jitable_in_place
def _cut(
    priority: Any,
    scoring: Scoring,
    among: Any,
    stride: int,
    rival: int,
    rival_priority: int,
    best: Any,
) -> tuple[int, int]:
    """Raise the rival to the last of the `best` in a sample."""
    held = 0
    for stratum in range(len(among) // stride):
        # A scrambled offset, so that no period in the data can bias the sample.
        item = among[stratum * stride + ((stratum * 40503 & 0xFFFF) * stride >> 16)]
        if scoring.outranks(priority[item], item, rival_priority, rival):
            place = held
            while place > 0 and scoring.outranks(
                priority[item], item, priority[best[place - 1]], best[place - 1]
            ):
                best[place] = best[place - 1]
                place -= 1
            best[place] = item
            held += 1
            if held > _SAMPLE_RANK:
                held, rival = _SAMPLE_RANK, best[_SAMPLE_RANK]
                rival_priority = priority[rival]
    return rival, rival_priority


@jitable_in_place
def _keep(
    priority: Any,
    scoring: Scoring,
    allowance: Allowance,
    among: Any,
    rival: int,
    rival_priority: int,
    out: Any,
) -> int:
    found = 0
    for item in among:
        out[np.uint64(found)], its_priority = item, priority[np.uint64(item)]
        if its_priority == rival_priority:
            found += scoring.outranks(its_priority, item, rival_priority, rival)
        else:
            found += its_priority > rival_priority
    kept = 0
    for item in out[:found]:
        if allowance.allows(item):
            out[np.uint64(kept)] = item
            kept += 1
        else:
            priority[item] = DROPPED
    return kept
