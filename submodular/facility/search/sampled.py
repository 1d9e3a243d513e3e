"""The sampled route: which steps it takes, and how much it spends on each."""

import numpy as np

from submodular.core.constraints import Constraints
from submodular.core.memory import require_memory
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason
from submodular.facility.search import search as steps
from submodular.facility.search.prices import helpful_items
from submodular.facility.search.search import Search
from submodular.facility.search.space import LANES, Indices, Space
from submodular.facility.search.totals import Totals, true_totals

_FEWEST_TARGETS, _FEWEST_SCANNED = 4000, 50_000
_MOST_REPAIRS = 3
_HELPFUL_PER_PICK = 12
# Up to so many rows, `refine` prices every swap.
_MOST_ROWS_FOR_ALL_SWAPS = 50_000
# `refine` repeats a round over all the rows while it adds this share of the value.
_WORTHWHILE = 2e-4


def sampled_selection(
    space: Space,
    constraints: Constraints,
    rng: np.random.Generator,
    refine: bool,
    show: bool | None,
) -> Selection:
    """Start with greedy on samples, improve in a few rounds, and add up the true gains."""
    n, k = space.n, constraints.most_picks
    require_memory(_memory_needed(space, k), f"a search for {k:,} of {n:,} rows", "lower k")
    search = Search(space, constraints, rng)
    with space.showing_progress(_planned_pairs(n, k), show):
        picks = search.grow(np.empty(0, np.int64))
        rounds, targets, scanned = _effort(n, len(picks), len(constraints.given))
        if rounds > 1 and search.is_choosy:
            picks = search.regrow(picks, targets, scanned)
        # Only the last round has to settle close calls, but beside a large scan targets are cheap.
        early = min(targets, max(targets // 2, _FEWEST_TARGETS, n // 20))
        for left in range(rounds, 0, -1):
            picks = search.improve(picks, targets if left == 1 else early, scanned)
        totals = _without_idle_picks(search, _totals(search, picks))
    if refine and len(totals.picks):
        totals = _refine(search, totals, show)
    return Selection(totals.picks, totals.gains, totals.value, _stop_reason(constraints, totals))


def _effort(n: int, k: int, given: int = 0) -> tuple[int, int, int]:
    """Return the number of rounds, the last one's targets, and the rows scanned in each."""
    # With few rows to a pick there is less to find, and a round costs more.
    rounds = 0 if not k else 3 if n > 40 * k else 2 if n > 6 * k else 1
    targets = max(48 * k, min(_FEWEST_TARGETS + 100 * (k + given), 24_000))
    return rounds, min(targets, n), min(max(n // 3, _FEWEST_SCANNED, targets), n)


def _memory_needed(space: Space, k: int) -> float:
    """Estimate the bytes for each row, each target's links, and each pick's list in every lane."""
    return 40 * space.n + 500 * _effort(space.n, k)[1] + 60 * LANES * k


def _planned_pairs(n: int, k: int) -> float:
    rounds, targets, scanned = _effort(n, k)
    pool, first_targets = steps.stage_size(k)
    start = (1 + k / steps.PICKS_PER_STAGE) * (pool + k / 2) * (pool + first_targets)
    each_target = k * (steps.LLOYD_STEPS + steps.CENTRAL_ROWS + 1) + steps.draw_count(n, k)
    return start + (rounds + 1) / 2 * targets * each_target + (rounds * scanned + n) * k


def _totals(search: Search, picks: Indices) -> Totals:
    return true_totals(search.space, search.constraints.given, search.order(picks))


def _without_idle_picks(search: Search, totals: Totals) -> Totals:
    """Replace picks that add nothing, such as copies, by rows that the samples have missed."""
    space, least = search.space, 1e-12 * search.space.unit
    for _ in range(_MOST_REPAIRS):
        need = space.ceilings * space.unit - totals.covered
        need *= need > least
        useful = totals.picks[totals.gains > least]
        ended_early = _stop_reason(search.constraints, totals) == StopReason.NO_GAIN
        if not (need.any() and (ended_early or len(useful) < len(totals.picks))):
            break
        better = _totals(search, search.grow(useful, need))
        if better.value <= totals.value + least:
            break
        totals = better
    return totals


def _stop_reason(constraints: Constraints, totals: Totals) -> StopReason:
    return constraints.stop_reason(totals.picks, StopReason.NO_GAIN)


def _refine(search: Search, totals: Totals, show: bool | None) -> Totals:
    """Go on with all the rows as targets. No step lowers the value."""
    space, constraints, n = search.space, search.constraints, search.space.n
    with Progress(None, show, "pass") as bar:
        picks, value, passes = totals.picks, totals.value, 0
        while True:
            picks = search.improve(picks, n, n)
            before, value = value, true_totals(space, constraints.given, picks).value
            bar.update(passes := passes + 1)
            if value <= before * (1 + _WORTHWHILE):
                break
        search = Search(space.in_floats(), constraints, search.sampler.rng)
        while n <= _MOST_ROWS_FOR_ALL_SWAPS:
            helpful = helpful_items(search.space, constraints, picks)
            changed = search.swap(picks, helpful[: _HELPFUL_PER_PICK * len(picks)], n, 0.0)
            if np.array_equal(changed, picks):  # They may have crowded each other off the graph.
                changed = search.swap(picks, helpful[: steps.FEWEST_LINKS], n, 0.0)
            bar.update(passes := passes + 1)
            if np.array_equal(changed, picks):
                break
            picks = changed
    refined = _totals(search, picks)
    return refined if refined.value > totals.value else totals
