"""Many designs at once, each improved by exchanging one run at a time.

A run leaves, and the candidate that then gives the largest determinant enters (Cook and Nachtsheim
1980). Noise on that choice, which then dies down, lets a design leave a local optimum.
"""

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.conditioning import Floats, Indices

_RIDGE = 1e-6  # stands in for the runs that a design still lacks
COLD = 1e-7  # This much noise only breaks ties, which rounding must not.
_ADD, _ADD_AND_REMOVE = np.array([-1.0]), np.array([-1.0, 1.0])


class Designs:
    """Designs from the same candidate `rows`, on top of the information `prior`.

    The rows' columns must have a mean square of about 1. `runs` holds one design in each row.
    """

    def __init__(self, rows: Floats, prior: Floats, replicates: bool, count: int) -> None:
        self.rows, self.prior, self.replicates = rows, prior, replicates
        self._rng, self._columns = np.random.default_rng(0), rows.T.copy()
        self._noise = self._rng.gumbel(size=(count, 2 * len(rows)))

    def information(self, runs: Indices) -> Floats:
        chosen = self.rows[runs]
        return self.prior + chosen.mT @ chosen

    def values(self, runs: Indices) -> Floats:
        return np.linalg.slogdet(self.information(runs))[1]

    def build(self, size: int, heat: Floats) -> Floats:
        """Make new designs of `size` runs, greedily. Return each run's gain."""
        self.runs = np.empty((len(heat), 0), np.int64)
        self._prepare(heat, _RIDGE)
        self.runs, pivots = np.empty((len(heat), size), np.int64), np.empty((len(heat), size))
        each = np.arange(len(heat))
        for place in range(size):
            self.runs[:, place] = new = self._choose(self._pivots, self.runs[:, :place], -1)
            pivots[:, place] = self._pivots[each, new]
            direction = self._solve(each, new)
            self._update(each, direction[:, None] / np.sqrt(pivots[:, place, None, None]), _ADD)
        return np.log(pivots)

    def sweep(self, heat: Floats) -> NDArray[np.bool_]:
        """Offer each run's place to every candidate. Say which designs gained."""
        self._prepare(heat)
        each, has_gained = np.arange(len(heat)), np.zeros(len(heat), np.bool_)
        for place in self._rng.permutation(self.runs.shape[1]):
            old = self.runs[:, place]
            direction = self._solve(each, old)
            ratios = direction @ self._columns
            ratios *= ratios
            ratios += (2 - self._pivots[each, old, None]) * self._pivots
            new = self._choose(ratios, self.runs, place)
            if (moved := np.flatnonzero(new != old)).size:
                new, direction = new[moved], direction[moved]
                ratio, pivot = ratios[moved, new, None], self._pivots[moved, new, None]
                added = self._solve(moved, new)
                direction -= np.vecdot(direction, self.rows[new])[:, None] / pivot * added
                both = np.stack(
                    [added / np.sqrt(pivot), direction * np.sqrt(pivot / ratio)], axis=1
                )
                self._update(moved, both, _ADD_AND_REMOVE)
                self.runs[moved, place] = new
                has_gained[moved] |= ratio[:, 0] > 1 + 100 * COLD
        return has_gained

    def settle(self) -> None:
        """Exchange in each design until it gains no more."""
        runs, live = self.runs, np.arange(len(self.runs))
        while live.size:
            self.runs = runs[live]
            has_gained = self.sweep(np.full(len(live), COLD))
            runs[live], live = self.runs, live[has_gained]
        self.runs = runs

    def _prepare(self, heat: Floats, ridge: float = 0.0) -> None:
        """Work out the inverses and the pivots, 1 + variance, afresh, before rounding builds up."""
        self._inverse = np.linalg.inv(self.information(self.runs) + ridge * np.eye(len(self.prior)))
        columns = self._columns
        self._pivots = 1 + np.array(
            [np.einsum("ij,ij->j", a @ columns, columns) for a in self._inverse]
        )
        self._luck = np.exp(heat[:, None] * self._noise[: len(heat)])

    def _choose(self, ratios: Floats, runs: Indices, leaving: int) -> Indices:
        start = self._rng.integers(len(self.rows))
        scores = ratios * self._luck[:, start : start + len(self.rows)]
        if not self.replicates:
            staying = runs[:, np.arange(runs.shape[1]) != leaving]
            np.put_along_axis(scores, staying, -np.inf, axis=1)
        return scores.argmax(axis=1)

    def _solve(self, designs: Indices, runs: Indices) -> Floats:
        """Return M⁻¹ f for one run of each of these designs."""
        return (self._inverse[designs] @ self.rows[runs, :, None])[..., 0]

    def _update(self, designs: Indices, directions: Floats, signs: Floats) -> None:
        """Add the directions' outer products to the inverses, with these signs."""
        self._inverse[designs] += directions.mT @ (signs[:, None] * directions)
        crosses = directions.reshape(-1, len(self.prior)) @ self._columns
        crosses *= crosses
        self._pivots[designs] += signs @ crosses.reshape(len(designs), len(signs), -1)
