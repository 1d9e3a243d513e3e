"""Many designs at once, each improved by exchanging one run at a time.

A run leaves, and the candidate that then gives the largest determinant enters (Cook and Nachtsheim
1980). Noise on that choice, which then dies down, lets a design leave a local optimum.
"""

import numpy as np

from dpp_greedy.greedy.conditioning import Floats, Indices

_RIDGE = 1e-6  # stands in for the runs that a design still lacks
COLD = 1e-7  # This much noise only breaks ties, which rounding must not.


class Designs:
    """Designs from the same candidate `rows`, on top of the information `prior`.

    The rows' columns must have a mean square of about 1. `runs` holds one design in each row.
    """

    def __init__(self, rows: Floats, prior: Floats, replicates: bool, count: int) -> None:
        self.rows, self.prior, self.replicates = rows, prior, replicates
        self._rng, self._each = np.random.default_rng(0), np.arange(count)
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
        self.runs, gains = np.empty((len(heat), size), np.int64), np.empty((len(heat), size))
        for place in range(size):
            self.runs[:, place] = new = self._choose(1 + self._variance, self.runs[:, :place])
            gains[:, place] = np.log1p(self._variance[self._each, new])
            direction, cross = self._solve(new)
            self._update(direction[:, None], [cross], np.exp(gains[:, place, None]))
        return gains

    def sweep(self, heat: Floats) -> bool:
        """Offer each run's place to every candidate. Say whether any design gained."""
        self._prepare(heat)
        each, has_gained = self._each, False
        for place in self._rng.permutation(self.runs.shape[1]):
            old = self.runs[:, place]
            direction, cross = self._solve(old)
            ratios = (1 - self._variance[each, old, None]) * (1 + self._variance) + cross**2
            new = self._choose(ratios, np.delete(self.runs, place, axis=1))
            if np.array_equal(new, old):
                continue
            ratio, pivot = ratios[each, new], 1 + self._variance[each, new]
            overlap = (cross[each, new] / pivot)[:, None]
            added, added_cross = self._solve(new)
            cross -= overlap * added_cross
            both = np.stack([added, direction - overlap * added], axis=1)
            self._update(both, [added_cross, cross], np.column_stack([pivot, -ratio / pivot]))
            self.runs[:, place], has_gained = new, has_gained or ratio.max() > 1 + 100 * COLD
        return has_gained

    def settle(self) -> None:
        """Exchange until no design gains."""
        while self.sweep(np.full(len(self.runs), COLD)):
            pass

    def _prepare(self, heat: Floats, ridge: float = 0.0) -> None:
        """Work out the inverses and variances afresh, before rounding builds up."""
        self._inverse = np.linalg.inv(self.information(self.runs) + ridge * np.eye(len(self.prior)))
        self._variance = np.array([np.vecdot(self.rows @ a, self.rows) for a in self._inverse])
        self._luck = np.exp(heat[:, None] * self._noise)

    def _choose(self, ratios: Floats, staying: Indices) -> Indices:
        start = self._rng.integers(len(self.rows))
        scores = ratios * self._luck[:, start : start + len(self.rows)]
        if not self.replicates:
            scores[self._each[:, None], staying] = -np.inf
        return scores.argmax(axis=1)

    def _solve(self, runs: Indices) -> tuple[Floats, Floats]:
        """Return M⁻¹ f for one run of each design, and its products with the candidates."""
        directions = (self._inverse @ self.rows[runs, :, None])[..., 0]
        return directions, directions @ self.rows.T

    def _update(self, directions: Floats, crosses: list[Floats], pivots: Floats) -> None:
        """Add runs to the information, or with negative pivots take them out."""
        self._inverse -= directions.mT @ (directions / pivots[..., None])
        for cross, pivot in zip(crosses, pivots.T, strict=True):
            cross *= cross
            cross *= 1 / pivot[:, None]
            self._variance -= cross
