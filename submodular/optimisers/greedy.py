"""Plain greedy, and the choice between it and its faster equals."""

from collections.abc import Callable
from functools import partial

import numpy as np

from submodular.core.checks.arrays import is_on_gpu
from submodular.core.constraints import Constraints, best_run, open_items
from submodular.core.progress import Progress
from submodular.core.selection import Selection
from submodular.objectives.base import Objective
from submodular.optimisers.lazy import lazy_greedy
from submodular.optimisers.run import Run, wants_all_k


def plain_greedy(run: Run, progress: Progress) -> None:
    """Take the best item at each step, and keep the picks up to the best value reached.

    Unless gains only fall, a loss can be followed by a larger gain. So with a k it goes on.
    """
    looks_ahead = run.constraints.k is not None and not run.f.submodular
    floor = 0.0
    while run.size < run.limit and len(items := open_items(run.allowance)):
        gains = run.cursor.gains(items)
        floor = floor if run.size else run.floor(gains)
        ranks = run.ranks(items, gains)
        best = ranks.argmax()
        if not gains[best] > (-np.inf if looks_ahead else floor):
            break
        run.take(items[best], gains[best])
        progress.update(run.size)
    if looks_ahead:
        values = np.append(0.0, run.gains[: run.size].cumsum())
        run.size = int(np.flatnonzero(values >= values.max() + floor)[-1])


def greedy_selection(
    f: Objective,
    constraints: Constraints,
    progress: Progress,
    steps: Callable[[Run, Progress], None] | None = None,
) -> Selection:
    """Select by `steps`, or by default make exact greedy's picks by the fastest valid route."""
    if is_on_gpu(f):
        from submodular.facility.gpu.steps import queued_greedy

        steps = partial(queued_greedy, is_lazy=steps is not plain_greedy)
    elif steps is None:
        selection = f.fast_greedy(constraints, progress)
        if selection is not None:
            return selection
        steps = lazy_greedy if f.submodular else plain_greedy

    def one_run(by_cost: bool) -> Selection:
        run = Run(f, constraints, by_cost)
        steps(run, progress)
        return run.selection()

    def values(runs: list[Selection]) -> list[float]:
        by_size = wants_all_k(f, constraints) and len(runs[0]) != len(runs[1])
        return [len(each) if by_size else each.value for each in runs]

    return best_run(constraints, one_run, values)
