"""Randomised double greedy (Buchbinder et al. 2012), for non-monotone functions.

Each item in turn is weighed twice: by its gain on the items kept so far, and by its gain on those
together with all that are undecided.
"""

import numpy as np

from submodular.constraints import Constraints, open_items
from submodular.objectives.base import Objective
from submodular.objectives.states import Cursor
from submodular.optimisers.greedy import greedy_selection
from submodular.optimisers.run import Run, as_selection, leave_one_out, wants_all_k
from submodular.progress import Progress
from submodular.selection import Selection


def double_greedy(
    f: Objective, constraints: Constraints, rng: np.random.Generator, progress: bool | None
) -> Selection:
    """Choose a set of any size. Greedy then cuts it to the constraints, or fills an exact size."""
    items = open_items(constraints.start())
    lower = Run(f, Constraints(f.n, len(items), constraints.given))
    upper = Cursor(f, len(items), constraints.given)
    kept = np.zeros(len(items), np.bool_)
    with Progress(len(items), progress, "item") as bar:
        for position in leave_one_out(upper, items, kept):
            item = items[position : position + 1]
            gain = lower.cursor.gains(item)[0]
            for_it, against = max(gain, 0.0), max(-upper.gains(item)[0], 0.0)
            if gain > -np.inf and (against == 0 or rng.random() < for_it / (for_it + against)):
                lower.take(item[0], gain)
                kept[position] = True
            bar.update(position + 1)
    chosen = lower.selection()
    quiet = Progress(None, False)
    if not constraints.admits(chosen.indices):
        chosen = greedy_selection(f, constraints.within(chosen.indices), quiet)
    indices, gains = chosen.indices, chosen.gains
    if wants_all_k(f, constraints):
        more = greedy_selection(f, constraints.continued(indices), quiet)
        indices, gains = np.append(indices, more.indices), np.append(gains, more.gains)
    return as_selection(f, constraints, indices, gains, lower.start_value)
