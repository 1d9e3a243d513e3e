"""Many designs at once, each built greedily and then changed by exchanging runs for candidates.

A candidate's *pivot* is 1 plus its variance under a design: adding it multiplies the determinant by
that. Putting f in the place of g multiplies it by (2 − pivot of g) · pivot of f + (gᵀ M⁻¹ f)².
"""

import numpy as np

from dpp_greedy.greedy.conditioning import Floats, Indices

_RIDGE = 1e-6  # stands in for the runs that a design still lacks
COLD = 1e-7  # This much noise only breaks ties, which rounding must not.
_ADD, _ADD_AND_REMOVE = np.array([-1.0]), np.array([-1.0, 1.0])


class Designs:
    """Designs from the same candidate `rows`, on top of the information `prior`.

    The rows' columns must have a mean square of about 1. There is a design for each `heat`, which
    is the noise on its choices. `runs`, `gains`, `inverse` and `pivots` have a row for each.
    """

    def __init__(
        self, rows: Floats, prior: Floats, replicates: bool, size: int, heat: Floats | float = COLD
    ) -> None:
        self.rows, self.prior, self.replicates = rows, prior, replicates
        self.rng, self._columns = np.random.default_rng(0), rows.T.copy()
        count = np.size(heat)
        self._luck = np.exp(np.c_[heat] * self.rng.gumbel(size=(count, 2 * len(rows))))
        self.inverse = np.linalg.inv([prior + _RIDGE * np.eye(len(prior))])
        self.pivots, self.inverse = self._pivots().repeat(count, 0), self.inverse.repeat(count, 0)
        self.runs, self.gains = np.empty((count, size), np.int64), np.empty((count, size))
        each = np.arange(count)
        for place in range(size):
            self.runs[:, place] = new = self._choose(self.pivots, self.runs[:, :place], -1)
            pivot = self.pivots[each, new, None]
            self.gains[:, place] = np.log(pivot[:, 0])
            self._update((self._solve(new) / np.sqrt(pivot))[:, None], _ADD)

    def information(self, runs: Indices) -> Floats:
        chosen = self.rows[runs]
        return self.prior + chosen.mT @ chosen

    def values(self, runs: Indices) -> Floats:
        return np.linalg.slogdet(self.information(runs))[1]

    def refresh(self) -> None:
        """Work out the inverses and the pivots afresh, before rounding builds up."""
        self.inverse = np.linalg.inv(self.information(self.runs))
        self.pivots = self._pivots()

    def exchange(self, places: Indices, new: Indices, leaving: Floats, ratios: Floats) -> None:
        """Change one run of each design. `leaving` is M⁻¹ g, and `ratios` what det M gains."""
        each, added = np.arange(len(new)), self._solve(new)
        pivot = self.pivots[each, new, None]
        removed = leaving - np.vecdot(leaving, self.rows[new])[:, None] / pivot * added
        both = [added / np.sqrt(pivot), removed * np.sqrt(pivot / ratios[:, None])]
        self._update(np.stack(both, axis=1), _ADD_AND_REMOVE)
        self.runs[each, places] = new

    def settle(self) -> None:
        """Offer each place to every candidate until none gains (Cook and Nachtsheim 1980)."""
        each, gains = np.arange(len(self.runs)), np.full(len(self.runs), np.inf)
        while gains.max() > 100 * COLD:
            self.refresh()
            before = self.runs.copy()
            for place in self.rng.permutation(self.runs.shape[1]):
                leaving = self._solve(old := self.runs[:, place])
                ratios = np.square(leaving @ self._columns)
                ratios += (2 - self.pivots[each, old, None]) * self.pivots
                new = self._choose(ratios, self.runs, place)
                if (new != old).any():
                    self.exchange(np.full(len(new), place), new, leaving, ratios[each, new])
            # Rounding in the ratios can pass for a gain, and would keep this going for ever.
            gains = self.values(self.runs) - self.values(before)
            self.runs = np.where(gains[:, None] < -100 * COLD, before, self.runs)

    def _pivots(self) -> Floats:
        columns = self._columns
        return 1 + np.array([np.einsum("ij,ij->j", a @ columns, columns) for a in self.inverse])

    def _choose(self, ratios: Floats, runs: Indices, leaving: int) -> Indices:
        start = self.rng.integers(len(self.rows))
        scores = ratios * self._luck[:, start : start + len(self.rows)]
        if not self.replicates:
            staying = runs[:, np.arange(runs.shape[1]) != leaving]
            np.put_along_axis(scores, staying, -np.inf, axis=1)
        return scores.argmax(axis=1)

    def _solve(self, runs: Indices) -> Floats:
        """Return M⁻¹ f for one candidate f in each design."""
        return (self.inverse @ self.rows[runs, :, None])[..., 0]

    def _update(self, directions: Floats, signs: Floats) -> None:
        """Add the directions' outer products to the inverses, with these signs."""
        self.inverse += directions.mT @ (signs[:, None] * directions)
        crosses = directions.reshape(-1, len(self.prior)) @ self._columns
        crosses *= crosses
        self.pivots += signs @ crosses.reshape(len(directions), len(signs), -1)
