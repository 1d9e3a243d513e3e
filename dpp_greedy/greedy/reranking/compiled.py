"""Hand a query on dense rows to `lazy.py`: in one call, or if it is long, in steps on threads.

Setting up the driver's pools would cost more than a typical query's picks.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from dpp_greedy.greedy.reranking.lazy import NEEDS_DRIVER, pick_lazily
from dpp_greedy.greedy.reranking.rounds import (
    BASELINE,
    ITEMS_PER_SEAT,
    MOST_SEATS,
    SURVEYED,
    memory_size,
)
from dpp_greedy.greedy.reranking.tradeoff import LEAST_RIDGE, Tradeoff
from submodular.core.checks.arrays import NO_FLOATS, NO_INTEGERS, Floats, smallest
from submodular.core.constraints import Constraints, best_run
from submodular.core.kernels.blocks import Matrix
from submodular.core.kernels.rows import compiled_view
from submodular.core.native.teams import Team, with_team
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason

# With more numbers in the rows, or more picks, the driver's pools do better. They take no window.
_MOST_NUMBERS, _MOST_PICKS, _WIDEST_WINDOW = 2**25, 256, 8192
# In numbers times picks. Between calls there is time for Ctrl-C and the progress bar.
_LEAST_SHARED_WORK, _WORK_PER_CALL = 2**25, 2**34
_NO_LIMITS = tuple(Constraints(0, None).start())
_SIZE, _EXHAUSTED = StopReason.SIZE, StopReason.EXHAUSTED


class _Plan(NamedTuple):
    settings: tuple[Any, ...]
    memory_size: int
    given: int
    total: int
    is_short: bool


def solve_lazily(
    X: Matrix, scores: Floats, constraints: Constraints, tradeoff: Tradeoff, progress: bool | None
) -> Selection | None:
    """Return what `solve_query` would, or None for a job that is large or has unusual values."""
    plan = _plan(X.shape, len(constraints.given), constraints.most_picks, tradeoff)
    if plan is None or type(X) is not np.ndarray:
        return None
    table, memory = compiled_view(X), np.empty(plan.memory_size)
    memory[SURVEYED] = -1
    if not constraints.has_limits:
        return _run(table, scores, memory, plan, constraints, NO_FLOATS, progress)
    if smallest(scores) == -math.inf:
        constraints = constraints.without(np.flatnonzero(scores == -math.inf))
    run = partial(_run, table, scores, memory, plan, constraints)
    if (by_gain := run(NO_FLOATS, progress)) is None or constraints.budget is None:
        return by_gain
    if (by_cost := run(1 / constraints.relative_costs(), progress)) is None:
        return None
    baseline = memory.item(BASELINE)
    best = best_run(
        constraints,
        lambda is_by_cost: by_cost if is_by_cost else by_gain,
        lambda runs: [each.value - len(each) * baseline for each in runs],
    )
    reason = constraints.stop_reason(best.indices, _EXHAUSTED)
    return Selection(best.indices, best.gains, best.value, reason)


@lru_cache
def _plan(shape: tuple[int, int], given: int, most: int, tradeoff: Tradeoff) -> _Plan | None:
    """A server asks the same again and again, and this would be a tenth of a small query."""
    (n, d), total = shape, given + most
    held = tradeoff.window if 0 < tradeoff.window < total else total
    is_large = (
        held > _WIDEST_WINDOW if held < total else total > _MOST_PICKS or n * d > _MOST_NUMBERS
    )
    if not most or is_large or (tradeoff.ridge < LEAST_RIDGE and not tradeoff.is_mmr):
        return None
    capacity = total + 1 if held == total else 3 * held + 16
    settings, is_short = (tuple(tradeoff), held, capacity), n * d * total < _LEAST_SHARED_WORK
    return _Plan(settings, memory_size(n, d, held, capacity), given, total, is_short)


def _run(
    table: Matrix,
    scores: Floats,
    memory: Floats,
    plan: _Plan,
    constraints: Constraints,
    per_cost: Floats,
    progress: bool | None,
) -> Selection | None:
    settings, _, given, total, is_short = plan
    picks, gains, limits = np.empty(total, np.int64), np.empty(total), _NO_LIMITS
    is_short &= progress is None or progress is False
    if given or constraints.exclude.size or constraints.has_limits or not is_short:
        picks[:given], limits = constraints.given, tuple(constraints.start())
    run = table, scores, settings, memory, limits, per_cost, picks, gains
    if is_short:
        made = pick_lazily(*run, given, total, NO_INTEGERS, 1, 0)
    else:
        made = _in_steps(partial(pick_lazily, *run), table, given, total, progress)
    if made == NEEDS_DRIVER:
        return None
    if made - given < total:
        picks, gains = picks[given:made], gains[given:made]
    reason = _SIZE if made - given == constraints.k else _EXHAUSTED
    return Selection(picks, gains, sum(gains.tolist(), 0.0), reason)


def _in_steps(
    pick: Callable[..., int], table: Matrix, given: int, total: int, progress: bool | None
) -> int:
    def take_seat(team: Team, seat: int) -> int:
        return pick(made, stop, *team, seat)

    made, stop, seats = given, given, min(MOST_SEATS, len(table) // ITEMS_PER_SEAT)
    with Progress(total - given, progress) as bar:
        while made == stop < total:
            stop = min(total, made + 1 + _WORK_PER_CALL // (table.size + 1))
            made = with_team(take_seat, stop - made, table.size, seats)
            bar.update(max(0, made - given))
    return made
