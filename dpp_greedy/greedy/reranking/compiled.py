"""Hand a query on dense rows to `lazy.py`: in one call, or if it is long, in steps on threads.

Setting up the driver's pools would cost more than a typical query's picks.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dpp_greedy.greedy.reranking.lazy import pick_lazily
from dpp_greedy.greedy.reranking.picking import NEEDS_DRIVER
from dpp_greedy.greedy.reranking.screening import ITEMS_PER_SEAT, MOST_SEATS
from dpp_greedy.greedy.reranking.state import memory_size
from dpp_greedy.greedy.reranking.tradeoff import Tradeoff
from submodular.core.checks.arrays import NO_FLOATS, NO_INTEGERS, Floats, read_only
from submodular.core.constraints import group_numbers, parse_constraints
from submodular.core.kernels.blocks import Matrix
from submodular.core.memory import require_memory
from submodular.core.native.processor import READS_FLOAT16
from submodular.core.native.teams import Team, with_team
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason

# With more numbers in the rows, or more picks, the driver's pools do better. They take no window.
_MOST_NUMBERS, _MOST_PICKS, _WIDEST_WINDOW = 2**25, 256, 8192
# In numbers times picks. Between calls there is time for Ctrl-C and the progress bar.
_SHORT_WORK, _LEAST_SHARED_WORK, _WORK_PER_CALL = 2**25, 2**27, 2**34
_READABLE = "efd" if READS_FLOAT16 else "fd"
_BYTE, _INT64 = np.dtype(np.uint8), np.dtype(np.int64)
_SIZE = StopReason.SIZE

Outcome = tuple[int, int, int, float, bool]  # as `pick_lazily` describes it


def solve_lazily(
    X: Matrix, scores: Floats, options: tuple[Any, ...], tradeoff: Tradeoff, progress: bool | None
) -> Selection | None:
    """Return what `solve_query` would, or None for a job that is large or has unusual values.

    `options` are the arguments of `parse_constraints`, with a checked k.
    """
    if type(X) is not np.ndarray:
        return None
    limits, most = _limits(scores, *options)
    given, runs = len(limits[0]), 2 if len(limits[4]) else 1
    plan = _plan(X.shape, given + most, tradeoff) if most else None
    # Without a ridge, the driver refuses a budget and checks the given rows.
    if plan is None or ((runs > 1 or given) and not (tradeoff.ridge or tradeoff.is_mmr)):
        return None
    settings, size, total, is_short = plan
    if not is_short:
        require_memory(8 * size, f"re-ranking {len(X):,} candidates", "pass fewer")
    if X.dtype.char not in _READABLE:
        X = X.astype(np.float32 if X.itemsize < 4 else np.float64)
    picks, gains = np.empty((runs, total), _INT64), np.empty((runs, total))
    query = read_only(X).view(_BYTE), scores, settings, limits, np.empty(size), picks, gains
    if is_short and (progress is None or progress is False):
        run, end, _, value, is_dear = pick_lazily(*query, 0, total, NO_INTEGERS, 1, 0)
    else:
        # Threads pay only if many candidates contend, as they do at a high diversity.
        work = X.size * total * runs * tradeoff.diversity**2
        seats = min(MOST_SEATS, len(X) // ITEMS_PER_SEAT) if work >= _LEAST_SHARED_WORK else 1
        outcome = _in_steps(partial(pick_lazily, *query), X.size, seats, given, total, progress)
        run, end, _, value, is_dear = outcome
    if end == NEEDS_DRIVER:
        return None
    reason = _SIZE
    if end - given != options[1]:
        reason = StopReason.BUDGET if is_dear else StopReason.EXHAUSTED
    return Selection(picks[run, given:end], gains[run, given:end], value, reason)


_NO_MINIMUMS = NO_INTEGERS, NO_INTEGERS, NO_FLOATS, NO_INTEGERS
_NO_LIMITS = *[NO_INTEGERS] * 4, NO_FLOATS, math.inf, *_NO_MINIMUMS, 0, 0


def _limits(
    scores: Floats,
    n: int,
    k: int | None,
    given: Any,
    exclude: Any,
    groups: Any,
    most: Any,
    costs: Any,
    budget: Any,
    fewest: Any,
) -> tuple[tuple[Any, ...], int]:
    """Return the fields of `Limits`, and the most picks."""
    if k is not None and given is exclude is groups is most is costs is budget is fewest is None:
        return _NO_LIMITS, min(k, n)
    few = k if k is not None and k <= _MOST_PICKS else 0
    cap, floor = n if most is None else most, 0 if fewest is None else fewest
    # Arrays for limits that all groups share would take as long to make as a small query's picks.
    # Minimums under a budget need prices, and any fault needs the full parser to name it.
    is_even = few and groups is not None and type(cap) is type(floor) is int
    is_even = is_even and (costs is None if floor else most is not None)
    if is_even and 0 <= floor <= min(cap, n):
        own = parse_constraints(n, k, given, exclude, None, None, costs, budget)
        group, even = group_numbers(groups, n), (min(cap, n), floor)
    else:
        own = parse_constraints(n, k, given, exclude, groups, most, costs, budget, fewest)
        if own.minimums.prices.size:
            own = own.without(np.flatnonzero(scores == -math.inf))
        group, even = own.group, (0, 0)
    budget = math.inf if own.budget is None else own.budget
    fields = own.given, own.exclude, group, own.room, own.costs, budget, *own.minimums[:4], *even
    return fields, min(few, n - len(own.given)) if few else own.most_picks


@lru_cache
def _plan(
    shape: tuple[int, int], total: int, tradeoff: Tradeoff
) -> tuple[tuple[Any, ...], int, int, bool] | None:
    """Return the settings, the size of the memory, `total`, and whether the job is short."""
    (n, d), held = shape, tradeoff.window if 0 < tradeoff.window < total else total
    is_large = (
        held > _WIDEST_WINDOW if held < total else total > _MOST_PICKS or n * d > _MOST_NUMBERS
    )
    if is_large or not d:
        return None
    sizes = d, 1 if tradeoff.is_mmr else held, held if held == total else 3 * held + 8
    is_short = n * d * total < _SHORT_WORK
    return (tuple(tradeoff), *sizes), memory_size(n, *sizes), total, is_short


def _in_steps(
    pick: Callable[..., Outcome],
    size: int,
    seats: int,
    given: int,
    total: int,
    progress: bool | None,
) -> Outcome:
    def take_seat(team: Team, seat: int) -> Outcome:
        return pick(start, stop, *team, seat)

    start = 0
    with Progress(total - given, progress) as bar:
        while True:
            stop = min(total, max(start, given) + 1 + _WORK_PER_CALL // size)
            outcome = with_team(take_seat, stop - start, size, seats)
            bar.update(max(0, outcome[2] - given))
            if outcome[2] < stop or stop == total:
                return outcome
            start = stop
