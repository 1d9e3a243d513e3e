"""Hand a query on dense rows to `lazy.py`: in one call, or if it is long, in steps on threads.

Setting up the driver's pools would cost more than a typical query's picks.
"""

import math
from typing import Any

import numpy as np

from dpp_greedy.greedy.reranking.lazy import NEEDS_DRIVER, pick_lazily
from dpp_greedy.greedy.reranking.memory import ITEMS_PER_SEAT, LEAST_GAIN, MOST_SEATS, new_memory
from dpp_greedy.greedy.reranking.tradeoff import LEAST_RIDGE, Tradeoff
from submodular.core.checks.arrays import NO_FLOATS, NO_INTEGERS, Floats, smallest
from submodular.core.constraints import Constraints, best_run
from submodular.core.kernels.blocks import Matrix
from submodular.core.kernels.rows import compiled_view
from submodular.core.native.teams import Team, with_team
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason

# With more numbers in the rows, or more picks to hold, the driver's pools do better.
_MOST_NUMBERS, _MOST_HELD = 2**25, 256
# In numbers times picks. Between calls there is time for Ctrl-C and the progress bar.
_LEAST_SHARED_WORK, _WORK_PER_CALL = 2**25, 2**34
_NO_LIMITS = tuple(Constraints(0, None).start())
_SIZE, _EXHAUSTED = StopReason.SIZE, StopReason.EXHAUSTED


def solve_lazily(
    X: Matrix, scores: Floats, constraints: Constraints, tradeoff: Tradeoff, progress: bool | None
) -> Selection | None:
    """Return what `solve_query` would, or None for a job that is large or has unusual values."""
    most = constraints.most_picks
    total = len(constraints.given) + most
    held = tradeoff.window if 0 < tradeoff.window < total else total
    if type(X) is not np.ndarray or not most or held > _MOST_HELD:
        return None
    if (held == total and X.size > _MOST_NUMBERS) or (
        tradeoff.ridge < LEAST_RIDGE and not tradeoff.is_mmr
    ):
        return None
    if constraints.has_limits and smallest(scores) == -math.inf:
        constraints = constraints.without(np.flatnonzero(scores == -math.inf))
    memory, capacity = new_memory(X.shape, held, total)
    query = compiled_view(X), scores, tuple(tradeoff), held, memory, capacity
    if constraints.budget is None:
        return _run(query, constraints, NO_FLOATS, total, progress)

    runs = [
        _run(query, constraints, per_cost, total, progress)
        for per_cost in (NO_FLOATS, 1 / constraints.relative_costs())
    ]
    if runs[0] is None or runs[1] is None:
        return None
    both, baseline = (runs[0], runs[1]), memory.item(LEAST_GAIN)
    best = best_run(
        constraints, both.__getitem__, lambda _: [r.value - len(r) * baseline for r in both]
    )
    reason = constraints.stop_reason(best.indices, _EXHAUSTED)
    return Selection(best.indices, best.gains, best.value, reason)


def _run(
    query: tuple[Any, ...],
    constraints: Constraints,
    per_cost: Floats,
    total: int,
    progress: bool | None,
) -> Selection | None:
    picks, gains, given = np.empty(total, np.int64), np.empty(total), len(constraints.given)
    is_short = query[0].size * total < _LEAST_SHARED_WORK and (
        progress is None or progress is False
    )
    limits = _NO_LIMITS
    if given or constraints.has_limits or constraints.exclude.size or not is_short:
        picks[:given], limits = constraints.given, tuple(constraints.start())
    run = *query, limits, per_cost, picks, gains
    if is_short:
        made = pick_lazily(*(*run, given, total, NO_INTEGERS, 1, 0))
    else:
        made = _run_in_steps(run, given, total, progress)
    if made == NEEDS_DRIVER:
        return None
    if made - given < total:
        picks, gains = picks[given:made], gains[given:made]
    reason = _SIZE if made - given == constraints.k else _EXHAUSTED
    return Selection(picks, gains, sum(gains.tolist(), 0.0), reason)


def _run_in_steps(run: tuple[Any, ...], given: int, total: int, progress: bool | None) -> int:
    def take_seat(team: Team, seat: int) -> int:
        return pick_lazily(*(*run, made, stop, *team, seat))

    made, stop, table = given, given, run[0]
    with Progress(total - given, progress) as bar:
        while made == stop < total:
            stop = min(total, made + 1 + _WORK_PER_CALL // (table.size + 1))
            seats = min(MOST_SEATS, len(table) // ITEMS_PER_SEAT)
            made = with_team(take_seat, stop - made, table.size, seats)
            bar.update(max(0, made - given))
    return made
