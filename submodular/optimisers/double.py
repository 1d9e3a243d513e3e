"""Randomised double greedy (Buchbinder et al. 2012), for non-monotone functions.

Each item in turn is weighed twice: by what adding it gains on the items kept so far, and by what
dropping it gains on those together with all that are undecided.
"""

import numpy as np

from submodular.core.constraints import Constraints, open_items
from submodular.core.native.compiling import jit_in_place, jitable_in_place
from submodular.core.progress import Progress
from submodular.core.selection import Selection
from submodular.objectives.base import Objective
from submodular.objectives.leave_one_out import halves
from submodular.objectives.modular import Modular
from submodular.objectives.states import Cursor, Floats, Indices, State, adds_per_call
from submodular.optimisers.greedy import greedy_selection
from submodular.optimisers.run import Run, as_selection, wants_all_k


def double_greedy(
    f: Objective, constraints: Constraints, rng: np.random.Generator, progress: bool | None
) -> Selection:
    """Choose a set of any size. Greedy then cuts it to the constraints, or fills an exact size."""
    items = open_items(constraints.start())
    run, draws = Run(f, Constraints(f.n, len(items), constraints.given)), rng.random(len(items))
    # Dropping an item never gains on a monotone function, and that is all that matters here.
    complement = Modular(np.zeros(f.n)) if f.monotone else f.complement()
    with Progress(len(items), progress, "item") as bar:
        if complement is None:
            _decide_by_halves(run, items, draws, bar)
        else:
            _decide_in_order(run, complement, items, draws, bar)
    chosen = run.selection()
    if not constraints.admits(chosen.indices):
        chosen = greedy_selection(f, constraints.within(chosen.indices))
    indices, gains = chosen.indices, chosen.gains
    if wants_all_k(f, constraints):
        more = greedy_selection(f, constraints.continued(indices))
        indices, gains = np.append(indices, more.indices), np.append(gains, more.gains)
    return as_selection(f, constraints, indices, gains, run.start_value)


def _decide_by_halves(run: Run, items: Indices, draws: Floats, progress: Progress) -> None:
    upper, kept = Cursor(run.f, len(items), run.constraints.given), np.zeros(len(items), np.bool_)
    for low, high in halves(upper, items, kept):
        if high - low == 1:
            gain = run.cursor.gains(items[low:high])[0]
            kept[low] = _is_kept(gain, -upper.gains(items[low:high])[0], draws[low])
            if kept[low]:
                run.take(items[low], gain)
            progress.update(high)


def _decide_in_order(
    run: Run, complement: Objective, items: Indices, draws: Floats, progress: Progress
) -> None:
    absent = np.ones(run.f.n, np.bool_)
    absent[items] = absent[run.constraints.given] = False
    dropped = Cursor(complement, len(items), np.flatnonzero(absent)).state
    step = adds_per_call(run.f, len(items))
    for start in range(0, len(items), step):
        span = slice(start, start + step)
        picks = run.indices, run.gains, run.size
        run.size = run.cursor.call(_decide, dropped, items[span], draws[span], *picks)
        progress.update(min(span.stop, len(items)))


@jit_in_place
def _decide(
    kept: State,
    dropped: State,
    items: Indices,
    draws: Floats,
    indices: Indices,
    gains: Floats,
    size: int,
) -> int:
    for position in range(len(items)):
        item = items[position]
        gain = kept.gain(item)
        if _is_kept(gain, dropped.gain(item), draws[position]):
            kept.add(item)
            indices[size], gains[size] = item, gain
            size += 1
        else:
            dropped.add(item)
    return size


@jitable_in_place
def _is_kept(by_adding: float, by_dropping: float, draw: float) -> bool:
    if by_dropping <= 0:
        return by_adding > -np.inf
    return by_adding > 0 and draw < by_adding / (by_adding + by_dropping)
