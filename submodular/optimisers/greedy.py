"""A greedy selection: the choice of steps, the budget's two runs, and what minimums still need."""

import dataclasses
from collections.abc import Callable

import numpy as np

from submodular.core.constraints import Constraints, best_run
from submodular.core.progress import Progress
from submodular.core.selection import Selection
from submodular.objectives.base import Objective
from submodular.optimisers.lazy import lazy_greedy
from submodular.optimisers.plain import plain_greedy
from submodular.optimisers.run import Run, S, unconstrained_stop, wants_all_k

_QUIET = Progress(None, False)


def greedy_selection(
    f: Objective,
    constraints: Constraints,
    progress: Progress = _QUIET,
    steps: Callable[[Run, Progress], None] | None = None,
    *,
    pads: bool = False,
) -> Selection:
    """Select by `steps`, or by default make exact greedy's picks by the fastest valid route."""

    def finished(selection: Selection) -> Selection:
        is_padded = pads and constraints.k is not None
        return selection if is_padded else with_minimums(f, constraints, selection)

    if steps is None and (selection := f.fast_greedy(constraints, progress)) is not None:
        return finished(selection)
    make_picks = f.greedy_steps(steps or (lazy_greedy if f.submodular else plain_greedy))

    def one_run(by_cost: bool) -> Selection:
        run = Run(f, constraints, by_cost, pads=pads)
        make_picks(run, progress)
        return finished(run.selection())

    def values(runs: list[Selection]) -> list[float]:
        by_size = wants_all_k(f, constraints) and len(runs[0]) != len(runs[1])
        return [len(each) if by_size else each.value for each in runs]

    return best_run(constraints, one_run, values)


def with_minimums(f: Objective, constraints: Constraints, selection: S) -> S:
    """Add, whatever their gains, the best items of the groups that are short of their minimum."""
    rest = constraints.filling(selection.indices)
    if rest is None:
        return selection
    more = greedy_selection(f, rest, pads=True)
    indices = np.append(selection.indices, more.indices)
    return dataclasses.replace(
        selection,
        indices=indices,
        gains=np.append(selection.gains, more.gains),
        value=selection.value + float(more.gains.sum()),
        stop_reason=constraints.stop_reason(indices, unconstrained_stop(f, constraints)),
    )
