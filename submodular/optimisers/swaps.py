"""Local search: exchange a member for another item until no exchange helps."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import NO_FLOATS
from submodular.core.constraints import Constraints, allowed_instead
from submodular.core.progress import Progress
from submodular.core.selection import Selection
from submodular.objectives.base import Objective
from submodular.objectives.leave_one_out import halves, values_without_each
from submodular.objectives.states import Cursor, Floats, Indices
from submodular.optimisers.greedy import greedy_selection
from submodular.optimisers.run import replay, wants_all_k

# A swap must gain this share of the value, so that rounding cannot keep the search going.
_LEAST_IMPROVEMENT = 1e-10
# With fewer and longer ranges of members left out, gains rise too far to rule items out.
_RANGES_TO_SCREEN = 4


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
    f: Objective, constraints: Constraints, members: Indices, tolerance: float
) -> Indices:
    """Replace each member in turn by the best item for its place, or by none."""
    members, kept = members.copy(), np.ones(len(members), np.bool_)
    may_shrink = not (f.monotone or wants_all_k(f, constraints))
    cursor, allowance = f.cursor(len(members), constraints.given), constraints.after(members)
    for position, items in _contenders(f, cursor, constraints, members, kept):
        member = members[position : position + 1]
        items = items[allowed_instead(allowance, items, member)]
        gains, current = cursor.gains(items), cursor.gains(member)[0]
        best = gains.max(initial=-np.inf)
        if may_shrink and allowance.can_spare(member[0]) and max(best, current + tolerance) < 0:
            kept[position] = False
        elif best > current + tolerance:
            members[position] = items[gains.argmax()]
        else:
            continue
        allowance = constraints.after(members[kept])
    return members[kept]


def _contenders(
    f: Objective,
    cursor: Cursor,
    constraints: Constraints,
    members: Indices,
    kept: NDArray[np.bool_],
) -> Iterator[tuple[int, Indices]]:
    """Yield each position and the items that might take it, while the cursor holds the others.

    Under diminishing returns, a gain without a whole range of members bounds the gain without any
    one of them. A swap can date those bounds, but the last pass makes none, so it misses nothing.
    """
    outsiders = constraints.outsiders(members)
    longest_screened = -(-len(members) // _RANGES_TO_SCREEN) if f.submodular else 0
    losses = _losses(f, constraints, members) if longest_screened > 2 else NO_FLOATS
    # Each open range's end, and the items that are still in the running within it.
    stack, is_member = [(len(members), outsiders)], np.zeros(f.n, np.bool_)
    for low, high in halves(cursor, members, kept):
        while stack[-1][0] <= low:
            stack.pop()
        items = stack[-1][1]
        if high - low == 1:
            yield low, items
            is_member[members[low]] = True
        elif 2 < high - low <= longest_screened:
            items = items[~is_member[items]]
            stack.append((high, items[cursor.gains(items) > losses[low:high].min()]))
        elif high - low > 2 and f.catches_up:  # Both halves then start from here.
            cursor.gains(items[~is_member[items]])


def _losses(f: Objective, constraints: Constraints, members: Indices) -> Floats:
    """Return what each member adds to all the others."""
    cursor, quiet = f.cursor(len(members), constraints.given), Progress(None, False)
    return f(np.append(constraints.given, members)) - values_without_each(cursor, members, quiet)


def _extend(f: Objective, constraints: Constraints, members: Indices, tolerance: float) -> Indices:
    """Add greedily whatever now fits and helps."""
    if len(members) == constraints.k:
        return members
    more = greedy_selection(f, constraints.continued(members))
    helps = wants_all_k(f, constraints) or more.gains.sum() > tolerance
    return np.append(members, more.indices) if helps else members
