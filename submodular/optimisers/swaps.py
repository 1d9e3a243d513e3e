"""Local search: exchange a member for another item until no exchange helps."""

import numpy as np
from numpy.typing import NDArray

from submodular.constraints import Constraints, open_items
from submodular.objectives.base import Objective
from submodular.objectives.states import Cursor
from submodular.optimisers.greedy import greedy_selection
from submodular.optimisers.run import leave_one_out, replay, wants_all_k
from submodular.progress import Progress
from submodular.selection import Selection

# A swap must gain this share of the value, so that rounding cannot keep the search going.
_LEAST_IMPROVEMENT = 1e-10


def refine_by_swaps(
    f: Objective, constraints: Constraints, selection: Selection, progress: bool | None
) -> Selection:
    """Return a selection that no single swap, addition or removal improves."""
    refined = f.fast_refine(selection, constraints)
    if refined is not None:
        return refined
    tolerance = _LEAST_IMPROVEMENT * max(abs(selection.value), np.abs(selection.gains).sum())
    members = selection.indices
    with Progress(None, progress, "pass") as bar:
        passes = 0
        while True:
            changed = f.fast_swaps(members, constraints, tolerance)
            if changed is None:
                changed = _swap_each(f, constraints, members, tolerance)
            changed = _extend(f, constraints, changed, tolerance)
            bar.update(passes := passes + 1)
            if np.array_equal(changed, members):
                break
            members = changed
    return selection if members is selection.indices else replay(f, constraints, members)


def _swap_each(
    f: Objective, constraints: Constraints, members: NDArray[np.int64], tolerance: float
) -> NDArray[np.int64]:
    """Replace each member in turn by the best item for its place, or by none."""
    members, kept = members.copy(), np.ones(len(members), np.bool_)
    may_shrink = not (f.monotone or wants_all_k(f, constraints))
    cursor = Cursor(f, len(members), constraints.given)
    for position in leave_one_out(cursor, members, kept):
        kept[position] = False
        items = np.union1d(open_items(constraints.after(members[kept])), members[position])
        gains = cursor.gains(items)
        current = gains[np.searchsorted(items, members[position])]
        kept[position] = not (may_shrink and max(gains.max(), current + tolerance) < 0)
        if gains.max() > current + tolerance:
            members[position] = items[gains.argmax()]
    return members[kept]


def _extend(
    f: Objective, constraints: Constraints, members: NDArray[np.int64], tolerance: float
) -> NDArray[np.int64]:
    """Add greedily whatever now fits and helps."""
    if len(members) == constraints.k:
        return members
    more = greedy_selection(f, constraints.continued(members), Progress(None, False))
    helps = wants_all_k(f, constraints) or more.gains.sum() > tolerance
    return np.append(members, more.indices) if helps else members
