"""Designs that must lean on given runs from a small region.

Their information is so ill-conditioned that rounding swamps any update of its inverse. So each
choice is made from a QR factorisation of the other runs, in O(n · p²) time.
"""

import numpy as np

from dpp_greedy.designs.exchange import COLD
from dpp_greedy.greedy.conditioning import Floats, Indices, first_best

_TINY = 1e-9  # stands in for the runs that a design still lacks
_HEATS = 0.0, *np.geomspace(0.1, 2, 7)  # the noise on each start's first choices


def careful_design(rows: Floats, done: Floats, size: int, replicates: bool) -> Indices:
    """Return the best of a few local optima, of `size` runs on top of the rows `done`."""
    rng = np.random.default_rng(0)
    start = _root(done, _TINY * np.eye(rows.shape[1]))

    def value(runs: list[int]) -> float:
        return 2 * np.log(abs(_root(start, rows[runs]).diagonal())).sum()

    def best_beside(runs: list[int], heat: float = 0.0) -> int:
        whitened = rows @ np.linalg.inv(_root(start, rows[runs]))
        gains = np.log1p(np.vecdot(whitened, whitened))
        if heat:
            gains += heat * rng.gumbel(size=len(rows))
        if not replicates:
            gains[runs] = -np.inf
        return first_best(gains, COLD)

    found = []
    for heat in _HEATS:
        runs, before = list[int](), -np.inf
        for _ in range(size):
            runs.append(best_beside(runs, heat))
        while (now := value(runs)) > before + 100 * COLD:
            before = now
            for _ in range(size):
                runs = [*runs[1:], best_beside(runs[1:])]
        found.append(runs)
    return np.array(found[first_best(np.array([*map(value, found)]), 100 * COLD)])


def gains_in_order(rows: Floats, done: Floats) -> Floats:
    """Return what each row in turn adds to the log det of `done`, which must have full rank."""
    whitened = rows @ np.linalg.inv(_root(done))
    return 2 * np.log(abs(_root(whitened.T, np.eye(len(rows))).diagonal()))


def _root(*blocks: Floats) -> Floats:
    """Return the triangular R for which RᵀR is the information in all these rows."""
    return np.asarray(np.linalg.qr(np.vstack(blocks), mode="r"))
