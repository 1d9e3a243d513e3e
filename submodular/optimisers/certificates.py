"""A proven upper bound on the optimum of one instance.

For a monotone f with submodularity ratio γ, and any set S, no allowed set O is worth more than
f(S) + Σ_{v ∈ O} f(v | S) / γ. Nor is it worth more than all the eligible items together.
"""

import numpy as np

from submodular.core.constraints import Constraints, best_shares, open_items
from submodular.core.selection import Selection
from submodular.objectives.base import Objective
from submodular.objectives.states import Indices

# Every prefix of the picks is tried if that takes no more multiply-adds than this.
_WORK_FOR_ALL_PREFIXES = 1e9
_FEWEST_PREFIXES = 8
_ROUNDING = 1e-12
_ROUND_TRIP_COST, _RANKING_COST = 2e5, 100


def require_certifiable(f: Objective) -> None:
    """Raise `ValueError` unless `upper_bound` has a proof for `f`."""
    if not (f.monotone or f.bounds_itself):
        raise ValueError(
            f"certify=True needs a monotone objective or a log-determinant, and {f!r} is not "
            "known to be either; a SetFunction can be declared with monotone=True"
        )


def upper_bound(
    f: Objective, constraints: Constraints, selection: Selection, progress: bool | None = None
) -> float:
    """Return a bound on the `value` of every selection that meets the constraints."""
    own = f.upper_bound(selection, constraints, progress)
    if own is not None:
        return own
    items, picks = open_items(constraints.start()), selection.indices
    cursor = f.cursor(len(picks), constraints.given)
    start = cursor.value()
    bound, gamma = f.ceiling(np.append(constraints.given, items)), f.gamma_floor()
    work = _ROUND_TRIP_COST + len(items) * (f.gain_cost + _RANKING_COST)
    count, size = max(_FEWEST_PREFIXES, int(_WORK_FOR_ALL_PREFIXES / work)), 0
    for end in _prefix_lengths(len(picks), count) if gamma > 0 else ():
        cursor.add(picks[size:end])
        items, size = constraints.outsiders(picks[:end]), end
        gains = np.maximum(cursor.gains(items), 0)
        total = float(gains @ best_shares(constraints, items, gains))
        bound = min(bound, cursor.value() + total / gamma)
    bound += _ROUNDING * abs(bound)
    return max(selection.value, bound - start if len(constraints.given) else bound)


def _prefix_lengths(size: int, count: int) -> Indices:
    if size < count:
        return np.arange(size + 1)
    return np.unique((size * np.linspace(0, 1, count) ** 2).astype(np.int64))
