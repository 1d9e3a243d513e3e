"""The search for any number of rows: which steps it takes, and how much it spends on each."""

from functools import partial

import numpy as np

from submodular.core.checks.arrays import NO_INTEGERS
from submodular.core.constraints import Constraints
from submodular.core.memory import require_memory
from submodular.core.progress import Progress
from submodular.core.selection import StopReason
from submodular.facility.samples import Demand
from submodular.facility.screening import Screen
from submodular.facility.search import POOL_PER_PICK, WHOLE_POOL_PER_PICK, Search
from submodular.facility.space import Indices
from submodular.facility.streamed import Streamed
from submodular.facility.totals import Totals, beyond_given, totals

_FEWEST_TARGETS, _TARGETS_PER_PICK, _FEWEST_SCANNED = 4000, 20, 100_000
_AMPLE_TARGETS, _MOST_REPAIRS = 48_000, 3
# A pick is weak if another row would gain so many times as much. A repair must promise this share
# of what the picks leave uncovered, or replace half that share of the picks.
_WEAK, _WORTH_REPAIRING = 5, 1e-2
# Up to so many rows, `refine` prices every swap.
_MOST_ROWS_FOR_ALL_SWAPS = 50_000
# `refine` repeats a round over all the rows while it adds this share of the value.
_WORTHWHILE = 2e-4
_BYTES_PER_ROW, _BYTES_PER_POOLED_ROW = 80, 600


def sampled_picks(
    demand: Demand,
    constraints: Constraints,
    rng: "np.random.Generator",
    refine: bool,
    show: bool | None,
) -> tuple[Indices, Totals]:
    """Run greedy on a graph, improve in a few rounds, and add up the gains, given items first."""
    n, k = demand.targets.n, constraints.most_picks
    size = _BYTES_PER_ROW * n + _BYTES_PER_POOLED_ROW * min(n, 2 * POOL_PER_PICK * k)
    require_memory(size, f"a search for {k:,} of {demand.items.n:,} rows", "lower k")
    with demand.targets.showing_progress(_planned_pairs(n, k), show):
        search = Search(demand, constraints, rng)
        picks = _filled(search, search.grow(NO_INTEGERS))
        rounds, targets, scanned = _effort(search, len(picks))
        if rounds > 1 and constraints.has_limits:
            picks = search.improve(picks, targets, scanned, is_free=True)
        # Only the last round has to settle close calls.
        for left in range(rounds, 0, -1):
            share = 1 if left == 1 else 2
            picks = search.improve(picks, max(targets // share, _FEWEST_TARGETS), scanned // share)
        picks, found = _repaired(search, *_totalled(search, picks))
    if refine and len(picks):
        picks, found = _refined(search, picks, found, show)
    return picks, beyond_given(demand, constraints.given, picks, found, search.cells, search.effort)


def seconds_on_arrays(demand: Demand, constraints: Constraints) -> float:
    """Return roughly how long the search would take without compiled code."""
    space, k = demand.targets, constraints.most_picks + len(constraints.given)
    if space.is_cuda or space.is_remote or demand.items.is_remote:
        return np.inf
    n, sampled = max(space.n, demand.items.n), _FEWEST_TARGETS + 100 * k
    pairs = n * k + min(n, sampled) * min(4 * k, 800)
    is_slow = isinstance(space.comparer, Screen) and not space.comparer.in_bytes
    comparing = pairs * (15 + space.width * (1.5 if is_slow else 0.07)) + 30 * n * space.width
    seconds = 1e-9 * comparing + 2e-4 * min(demand.items.n, POOL_PER_PICK * k)
    return 2 * seconds if constraints.has_limits else seconds


def _effort(search: Search, k: int) -> tuple[int, int, int]:
    """Return the number of rounds, the last one's targets, and the items that it scans."""
    n, total = search.demand.items.n, k + len(search.constraints.given)
    targets = max(_TARGETS_PER_PICK * total, min(_FEWEST_TARGETS + 100 * total, _AMPLE_TARGETS))
    space = search.demand.targets
    is_cheap = targets < n // 20 or search.is_small
    # A graph of all the rows leaves little to find, so only a small job looks for it.
    rounds = (space.n > WHOLE_POOL_PER_PICK * k) + is_cheap if k else 0
    return rounds, targets, max(n // 2, _FEWEST_SCANNED, targets)


def _planned_pairs(n: int, k: int) -> float:
    return 1500 * min(n, _TARGETS_PER_PICK * k + _AMPLE_TARGETS) + n * min(2 * k, 1000)


def _filled(search: Search, picks: Indices) -> Indices:
    """Add what the groups are still owed, whatever it gains."""
    if (rest := search.constraints.filling(picks)) is None:
        return picks
    return np.append(picks, Search(search.demand, rest, search.sampler.rng).grow(NO_INTEGERS))


def _totalled(search: Search, picks: Indices) -> tuple[Indices, Totals]:
    """Without a k, no pick may be idle unless a group is owed it."""
    constraints, given = search.constraints, search.constraints.given
    add_up = partial(totals, search.demand, cells=search.cells, effort=search.effort)
    picks = search.order(picks) if len(picks) else picks
    found = add_up(np.append(given, picks))
    is_useful = found.gains[len(given) :] > _least_gain(search)
    if constraints.k is None and not is_useful.all():
        picks = _filled(search, picks[is_useful])
        found = add_up(np.append(given, picks))
    return picks, found


def _least_gain(search: Search) -> float:
    return 1e-12 * search.demand.targets.unit * search.demand.weights.max(initial=0)


def _repaired(search: Search, picks: Indices, found: Totals) -> tuple[Indices, Totals]:
    """Replace picks that add next to nothing, such as near-copies, by rows that were missed.

    A graph overrates a dense clump, whose rows are all linked to different neighbours.
    """
    demand, constraints, least = search.demand, search.constraints, _least_gain(search)
    for _ in range(_MOST_REPAIRS if demand.covers_itself else 0):
        gains = found.gains[len(constraints.given) :]
        need = demand.targets.diagonal - found.covered  # Picking a row gains so much at least.
        need *= constraints.after(picks).free & (need * demand.weights > least)
        offers = np.sort(need * demand.weights)[::-1]
        weakest = gains.argsort(kind="stable")[: len(offers)]
        bars = least if constraints.has_limits else offers[: len(weakest)] / _WEAK
        weak = weakest[gains[weakest] < bars]
        ended_early = constraints.stop_reason(picks, StopReason.NO_GAIN) == StopReason.NO_GAIN
        promise = offers.sum() if ended_early else offers[: len(weak)].sum() - gains[weak].sum()
        are_many = promise > 0 and len(weak) > _WORTH_REPAIRING / 2 * len(picks)
        if not are_many and promise <= _WORTH_REPAIRING * offers.sum():
            break
        better = _totalled(search, _filled(search, search.grow(np.delete(picks, weak), need)))
        if better[1].gains.sum() <= found.gains.sum() + least:
            break
        picks, found = better
    return picks, found


def _refined(
    search: Search, picks: Indices, found: Totals, show: bool | None
) -> tuple[Indices, Totals]:
    """Go on with all the rows as targets. No step lowers the value."""
    demand, constraints = search.demand, search.constraints
    n = max(demand.items.n, demand.targets.n)
    with Progress(None, show, "pass") as bar:
        passes, before = 0, 0.0
        while (value := found.gains.sum()) > before * (1 + _WORTHWHILE):
            better = _totalled(search, search.improve(picks, n, n))
            picks, found = better if better[1].gains.sum() > value else (picks, found)
            before = value
            bar.update(passes := passes + 1)
        if n > _MOST_ROWS_FOR_ALL_SWAPS:
            return picks, found
        while not np.array_equal(changed := Streamed(demand).swap_pass(picks, constraints), picks):
            picks = search.grow(changed)
            bar.update(passes := passes + 1)
    picks = search.order(picks)
    return picks, totals(demand, np.append(constraints.given, picks))
