"""From a `Problem` to a `Selection`: greedy, the budget's safeguard, swaps and a certificate."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from dpp_greedy.greedy.certificate import upper_bound
from dpp_greedy.greedy.checkpoint import Checkpoint
from dpp_greedy.greedy.driver import Items, rounds
from dpp_greedy.greedy.eager import Eager, suits_eager
from dpp_greedy.greedy.in_memory import InMemory
from dpp_greedy.greedy.problem import NO_FLOATS, NO_INTEGERS, Picks, Problem
from dpp_greedy.greedy.swaps import swap_until_stable
from dpp_greedy.greedy.window import pick_in_window
from submodular.core.checks.arguments import as_flag
from submodular.core.gpu.runtime import refuse_on_gpu, running_on
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason

# Begins a run, by gain per cost or not, wherever the items live.
Start = Callable[[Problem, bool], Items]


def solve(
    problem: Problem,
    *,
    refine: bool = False,
    certify: bool = False,
    progress: bool | None = None,
    scale: float = 1.0,
    checkpoint: Checkpoint | None = None,
    start: Start = InMemory,
) -> Selection:
    """Solve the problem. Gains, the value and the bound are multiplied by `scale`."""
    refine, certify = as_flag(refine, "refine"), as_flag(certify, "certify")
    if problem.window is not None and (refine or certify):
        raise ValueError("refine and certify need a set function, so they cannot go with window")
    scope: AbstractContextManager[None] = nullcontext()
    if problem.kernel.is_cuda:
        from dpp_greedy.greedy.arrays.items import OnGpu

        wishes = {"refine": refine, "certify": certify, "window": problem.window}
        for name in filter(wishes.get, wishes):
            refuse_on_gpu(name)
        start, scope = OnGpu, running_on(problem.kernel.rows.device)  # type: ignore[attr-defined]
    with scope, Progress(problem.constraints.k, progress) as bar:
        picks = greedy_picks(problem, bar, checkpoint, start)
        if refine:
            picks = refined_picks(problem, picks, bar)
    return as_selection(problem, picks, scale, upper_bound(problem, picks) if certify else None)


def as_selection(
    problem: Problem, picks: Picks, scale: float = 1.0, bound: float | None = None
) -> Selection:
    gains = scale * problem.gains(picks)
    value = float(gains.sum())
    otherwise = StopReason.NO_GAIN if problem.stops_at_baseline else StopReason.RANK
    reason = problem.constraints.stop_reason(picks.indices, otherwise)
    return Selection(
        picks.indices, gains, value, reason, None if bound is None else max(value, scale * bound)
    )


def greedy_picks(
    problem: Problem, bar: Progress, checkpoint: Checkpoint | None = None, start: Start = InMemory
) -> Picks:
    plain = _one_run(problem, False, bar, checkpoint, start)
    if problem.constraints.budget is None:
        return plain
    # Gain per cost alone can spend the budget on crumbs. The plain run opens with the best
    # single item, so the better of the two is safe from that.
    runs = [plain, _one_run(problem, True, bar, checkpoint, start)]
    gains = [problem.gains(picks) for picks in runs]
    baseline = np.concatenate(gains).min(initial=problem.baseline)
    by_gain, by_cost = (np.sum(each - baseline) for each in gains)
    return runs[1] if by_cost > by_gain + 1e-9 else plain  # Rounding must not settle a tie.


def _one_run(
    problem: Problem, by_cost: bool, bar: Progress, checkpoint: Checkpoint | None, start: Start
) -> Picks:
    if problem.constraints.most_picks == 0:
        problem.kernel.check_for(NO_INTEGERS)
        return Picks(np.empty(0, np.int64), NO_FLOATS, NO_INTEGERS)
    if problem.window is not None and problem.window < problem.most_picks:
        return pick_in_window(problem, problem.window, by_cost, bar)
    if checkpoint is not None:
        problem = problem._replace(forced=checkpoint.picks(by_cost))
    elif start is InMemory and suits_eager(problem):
        eager = Eager(problem, by_cost)
        if eager.pick_all(bar):
            return eager.finish()
        if len(eager.new_picks) > len(problem.forced):
            problem = problem._replace(forced=eager.new_picks)
        del eager  # Its factor must go before the next is allocated.
    items = start(problem, by_cost)
    for _ in rounds(items, problem.most_picks):
        bar.update(len(items.new_picks))
        if checkpoint is not None:
            checkpoint.save(by_cost, items.new_picks)
    return items.finish()


def refined_picks(problem: Problem, picks: Picks, bar: Progress) -> Picks:
    """Swap while that helps. Swaps can make room for more picks, which can call for more swaps."""
    while True:
        swapped = swap_until_stable(problem, picks)
        if np.array_equal(swapped, picks.indices):
            return picks
        improved = greedy_picks(problem._replace(forced=swapped), bar)
        if not improved.pivots.all():  # The swaps only traded one rounding error for another.
            return picks
        if len(improved.indices) == len(swapped):
            return improved
        picks = improved
