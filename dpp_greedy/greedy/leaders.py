"""Find the items with the highest priorities, in one pass and without sorting."""

from typing import Any

import numpy as np

from dpp_greedy.greedy.scoring import DROPPED, Scoring
from dpp_greedy.greedy.state import Integers
from submodular.core.constraints import Allowance
from submodular.core.native.compiling import jit, jitable_in_place

# The cut is made at this rank in a stratified sample, which finds a count to within a fifth.
SAMPLE_RANK = 32


@jit
def leaders(
    priority: Integers,
    scoring: Scoring,
    allowance: Allowance,
    among: Integers,
    count: int,
    cutoff: int,
    cutoff_priority: int,
    out: Integers,
) -> tuple[int, int, int]:
    """Write about `count` of the best allowed items of `among` that outrank the cutoff to `out`.

    Returns their number, and a new cutoff and its priority, which no item left out outranks.
    `out` may be `among`.
    """
    if count < len(among):
        best, stride = np.empty(SAMPLE_RANK + 1, np.int64), max(1, count // SAMPLE_RANK)
        cutoff, cutoff_priority = _cut(
            priority, scoring, among, stride, cutoff, cutoff_priority, best
        )
    return (
        _keep(priority, scoring, allowance, among, cutoff, cutoff_priority, out),
        cutoff,
        cutoff_priority,
    )


def sample_for(n: int, count: int) -> Integers:
    """Return the places, among n, of the items by which `leaders` places its cutoff."""
    stride = max(1, count // SAMPLE_RANK)
    return _sampled(np.arange(n // stride), stride)


@jitable_in_place
def _sampled(stratum: Any, stride: int) -> Any:
    """The offset is scrambled, so that no period in the data can bias the sample."""
    return stratum * stride + ((stratum * 40503 & 0xFFFF) * stride >> 16)


@jitable_in_place
def _cut(
    priority: Integers,
    scoring: Scoring,
    among: Integers,
    stride: int,
    cutoff: int,
    cutoff_priority: int,
    best: Integers,
) -> tuple[int, int]:
    """Raise the cutoff to the last of the `best` in a sample."""
    held = 0
    for stratum in range(len(among) // stride):
        item = among[_sampled(stratum, stride)]
        if scoring.outranks(priority[item], item, cutoff_priority, cutoff):
            place = held
            while place > 0 and scoring.outranks(
                priority[item], item, priority[best[place - 1]], best[place - 1]
            ):
                best[place] = best[place - 1]
                place -= 1
            best[place] = item
            held += 1
            if held > SAMPLE_RANK:
                held, cutoff = SAMPLE_RANK, best[SAMPLE_RANK]
                cutoff_priority = priority[cutoff]
    return cutoff, cutoff_priority


@jitable_in_place
def _keep(
    priority: Integers,
    scoring: Scoring,
    allowance: Allowance,
    among: Integers,
    cutoff: int,
    cutoff_priority: int,
    out: Integers,
) -> int:
    found = 0
    for item in among:
        out[np.uint64(found)], its_priority = item, priority[np.uint64(item)]
        if its_priority == cutoff_priority:
            found += scoring.outranks(its_priority, item, cutoff_priority, cutoff)
        else:
            found += its_priority > cutoff_priority
    kept = 0
    for item in out[:found]:
        if allowance.allows(item):
            out[np.uint64(kept)] = item
            kept += 1
        else:
            priority[item] = DROPPED
    return kept
