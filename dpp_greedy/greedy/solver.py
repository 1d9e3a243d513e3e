"""From a `Problem` to a `Selection`: the choice of route, greedy, swaps and a certificate.

Each route is imported when it is taken, since a first call should pay for no other.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dpp_greedy.greedy.driver import Home, rounds
from dpp_greedy.greedy.problem import Picks, Problem
from dpp_greedy.greedy.rules.base import has_short_rows
from submodular.core.checks.arguments import as_flag
from submodular.core.checks.arrays import NO_FLOATS, NO_INTEGERS
from submodular.core.constraints import best_run
from submodular.core.gpu.runtime import refuse_on_gpu
from submodular.core.native.engine import either
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason, gap_in_words

if TYPE_CHECKING:
    from dpp_greedy.greedy.checkpoint import Checkpoint
    from dpp_greedy.greedy.sharded.gathered import Shards


def solve(
    problem: Problem,
    *,
    refine: bool = False,
    certify: bool = False,
    progress: bool | None = None,
    scale: float = 1.0,
    checkpoint: "Checkpoint | None" = None,
    shards: "Shards | None" = None,
    first_picks: Callable[[Problem, Progress], Picks] | None = None,
) -> Selection:
    """Solve the problem. Gains, the value and the bound are multiplied by `scale`."""
    refine, certify, bound = as_flag(refine, "refine"), as_flag(certify, "certify"), None
    if problem.window is not None and (refine or certify):
        raise ValueError("refine and certify need a set function, so they cannot go with window")
    if problem.kernel.is_cuda:
        wishes = {"refine": refine, "certify": certify, "window": problem.window}
        for name in filter(wishes.get, wishes):
            refuse_on_gpu(name)
    with problem.kernel.on_its_device(), Progress(problem.constraints.k, progress) as bar:
        greedy = first_picks or partial(greedy_picks, checkpoint=checkpoint, shards=shards)
        picks = greedy(problem, bar)
        problem.constraints.require_minimums(picks.indices)
        if refine:
            picks = refined_picks(problem, picks, bar)
    if certify:
        from dpp_greedy.greedy.certificate import upper_bound

        bound = upper_bound(problem, picks, progress)
    selection = as_selection(problem, picks, scale, bound)
    return selection if shards is None else replace(selection, passes=shards.passes)


def choose_home(problem: Problem, by_cost: bool, shards: "Shards | None") -> Home[Any]:
    """Begin a run. This is the one place where a route is chosen; all make the same picks."""
    if shards is not None:  # The rows stay in their files, or on their workers.
        from dpp_greedy.greedy.sharded.gathered import Gathered

        return Gathered(shards, problem, by_cost)
    # Gains rise when a pick leaves a window, which pool and sweep cannot allow.
    window = problem.window if (problem.window or math.inf) < problem.most_picks else None
    # On short rows a max-min pick changes only its neighbourhood. With more columns, most boxes
    # lie within its reach.
    kernel, is_local = problem.kernel, problem.rule.keeps_nearest and problem.constraints.given.size

    def compiled() -> Home[Any]:
        if is_local and has_short_rows(kernel):
            from dpp_greedy.greedy.buckets import InBuckets

            return InBuckets(problem)
        from dpp_greedy.greedy.in_memory import InMemory

        return InMemory(problem, by_cost)

    def on_arrays() -> Home[Any]:
        if window:
            from dpp_greedy.greedy.arrays.window import ArrayWindow

            return ArrayWindow(problem, by_cost, window)
        from dpp_greedy.greedy.arrays.home import OnArrays

        return OnArrays(problem, by_cost)

    if kernel.reads_by_row or not problem.rule.has_array_form:
        return compiled()
    if kernel.is_cuda or window:
        return on_arrays()
    # Outside a verb's own `either` the run could not be abandoned, so it waits for compiled code.
    return either(compiled, on_arrays, math.inf)


def greedy_picks(
    problem: Problem,
    bar: Progress,
    checkpoint: "Checkpoint | None" = None,
    shards: "Shards | None" = None,
) -> Picks:
    """Run greedy, or under a budget run it both by gain and by gain per cost."""

    def values(runs: list[Picks]) -> list[float]:
        gains = [problem.gains(picks) for picks in runs]
        baseline = np.concatenate(gains).min(initial=problem.baseline)
        return [float(np.sum(each - baseline)) for each in gains]

    run = partial(_one_run, problem, bar, checkpoint, shards)
    return best_run(problem.constraints, run, values) if problem.rule.weighs_costs else run(False)


def _one_run(
    problem: Problem,
    bar: Progress,
    checkpoint: "Checkpoint | None",
    shards: "Shards | None",
    by_cost: bool,
) -> Picks:
    if problem.constraints.most_picks == 0:
        problem.kernel.check_for(NO_INTEGERS)
        return Picks(np.empty(0, np.int64), NO_FLOATS, NO_INTEGERS)
    if checkpoint is not None:
        problem = problem._replace(forced=checkpoint.picks(by_cost))
    home = choose_home(problem, by_cost, shards)
    for _ in rounds(home, problem.most_picks):
        bar.update(len(home.new_picks))
        if checkpoint is not None:
            checkpoint.save(by_cost, home.new_picks)
    picks = home.finish()
    rest = problem.constraints.filling(picks.indices) if problem.stops_at_baseline else None
    if rest is None:
        return picks
    owed = problem._replace(constraints=rest, stops_at_baseline=False, forced=NO_INTEGERS)
    more = _one_run(owed, bar, None, shards, by_cost=False)
    indices, pivots = np.append(picks.indices, more.indices), np.append(picks.pivots, more.pivots)
    return Picks(indices, pivots, picks.given)


def as_selection(
    problem: Problem, picks: Picks, scale: float = 1.0, bound: float | None = None
) -> Selection:
    gains = scale * problem.gains(picks)
    value = float(gains.sum())
    otherwise = StopReason.NO_GAIN if problem.stops_at_baseline else StopReason.RANK
    reason = problem.constraints.stop_reason(picks.indices, otherwise)
    if bound is None:
        return Selection(picks.indices, gains, value, reason)
    bound = max(value, scale * bound)
    words = gap_in_words(value, bound, len(gains))
    return Selection(picks.indices, gains, value, reason, bound, certificate=words)


def refined_picks(problem: Problem, picks: Picks, bar: Progress) -> Picks:
    """Swap while that helps. Swaps can make room for more picks, which can call for more swaps."""
    from dpp_greedy.greedy.swaps import swap_until_stable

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
