"""Sets that hold a share of each item, as the relaxations behind certificates do."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from submodular.core.constraints.limits import Constraints

_ROUNDS = 8


def fitted_shares(
    constraints: Constraints,
    items: NDArray[np.int64],
    wishes: NDArray[np.float64],
    sizes: tuple[int, int],
    ceiling: float = 1.0,
) -> NDArray[np.float64]:
    """Scale positive wishes into shares of at most `ceiling`, with a total between the `sizes`.

    The groups' limits hold too. All of this holds only nearly, and the budget is ignored.
    """
    limits: list[tuple[NDArray[np.int64], ArrayLike, ArrayLike]] = []
    if constraints.group.size:
        owed = constraints.minimums.owed
        limits.append((constraints.group[items], owed if owed.size else 0, constraints.room))
    limits.append((np.zeros(len(items), np.int64), *sizes))
    for _ in range(_ROUNDS):
        error = 0.0
        for part, least, most in limits:
            shares = np.minimum(wishes, ceiling)
            total = np.bincount(part, shares, np.size(most)) + 1e-300
            loose = np.bincount(part, shares * (wishes < ceiling), np.size(most)) + 1e-9 * total
            missing = np.clip(total, least, most) - total
            wishes = wishes * np.clip(1 + np.minimum(missing, 100 * loose) / loose, 0.1, None)[part]
            error = max(error, abs(missing).max())
        if error < 1e-2:
            break
    return np.minimum(wishes, ceiling)
