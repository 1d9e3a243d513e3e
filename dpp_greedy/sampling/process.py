"""A DPP as a mixture: toss a coin for each eigenvector, and draw from the projection on the heads.

A k-DPP is the DPP of any multiple of L, given that a draw has k items. So L is scaled until that
is the expected size, and the coins are tossed until it happens. Nothing can overflow that way.
"""

import math
from contextlib import suppress

import numpy as np

from dpp_greedy.greedy.conditioning import Conditioned, Floats, Indices
from dpp_greedy.sampling.spectra import FeatureSpectrum, MatrixSpectrum, Spectrum
from submodular.core.checks.arrays import largest
from submodular.core.constraints import Constraints, open_items
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Array
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason

_MOST_FOR_MATRIX = 512  # With a ridge, so few items are quicker to decompose whole.


class Process:
    """The DPP of L, or with a k in the constraints the k-DPP, prepared for many draws.

    In feature space a ridge stays out of the spectrum: it adds each item independently, at a rate.
    """

    def __init__(self, kernel: Kernel, constraints: Constraints) -> None:
        self._kernel, self._constraints, self._k = kernel, constraints, constraints.k
        self._given = given = Conditioned(kernel, constraints.given)
        floors = kernel.rank_floor * len(given.chosen) * given.variance[given.chosen]
        if np.count_nonzero(given.lower.diagonal() ** 2 > floors) < len(constraints.given):
            raise ValueError("the given items are linearly dependent, so no draw holds them all")
        quality = np.ones(kernel.n) if kernel.quality is None else kernel.quality
        items = open_items(constraints.start())
        self.items = items = items[(quality[items] > 0) & (given.variance[items] > 0)]
        # The spectrum is that of L / exp(log_unit), whose diagonal is at most 1.
        logs = 2 * np.log(quality[items])
        self._log_unit = largest(logs + np.log(given.variance[items]))
        self._logs, self._rates = logs - self._log_unit, np.zeros(0)
        width, fewest = kernel.feature_count or math.inf, 0.0
        if kernel.ridge:
            fewest = max(_MOST_FOR_MATRIX, 2 * (self._k or 0))
        if len(items) <= max(width, fewest):
            self._spectrum: Spectrum = MatrixSpectrum(given, items, np.exp(self._logs / 2))
        elif kernel.ridge:
            self._decompose_beside_ridge()
            return
        else:
            self._spectrum = self._decompose(self._logs)
        logs, shift = np.log(self._spectrum.values), self._log_unit
        if self._k is not None:
            self._k = min(self._k, len(logs))
            shift = _shift_for_size(logs, self._k)
        self._chances = _chance(logs + shift)

    def marginals(self) -> Floats:
        """Return each eligible item's probability of being drawn, before any demand on the size."""
        marginals = np.minimum(self._spectrum.leverages(self._chances), 1)
        return (
            marginals - (1 - marginals) * np.expm1(-self._rates) if self._rates.size else marginals
        )

    def draws(self, count: int, rng: np.random.Generator, progress: bool | None) -> list[Selection]:
        if self._rates.size:
            is_used, tosses = np.ones(len(self._chances)), []
        else:  # Tossing first shows which eigenvectors are needed.
            is_used, tosses = np.zeros(len(self._chances)), [self._toss(rng) for _ in range(count)]
            for heads in tosses:
                is_used[heads] = 1
        projection, arrivals = self._spectrum.projections(is_used), self._rates.cumsum()
        results: list[Selection] = []
        with Progress(count, progress, unit="draw") as bar:
            while len(results) < count:
                if tosses:
                    places = projection(tosses[len(results)]).draw(rng)
                else:
                    heads = np.flatnonzero(rng.random(len(self._chances)) < self._chances)
                    times = arrivals[-1] * rng.random(rng.poisson(arrivals[-1]))
                    added = np.unique(np.searchsorted(arrivals, times))
                    if self._k is not None and not len(added) <= self._k <= len(added) + len(heads):
                        continue
                    places = rng.permutation(np.union1d(projection(heads).draw(rng), added))
                if self._k in (None, len(places)):
                    results.append(self._selection(places))
                    bar.update(len(results))
        return results

    def _toss(self, rng: np.random.Generator) -> Indices:
        while True:
            heads = np.flatnonzero(rng.random(len(self._chances)) < self._chances)
            if self._k in (None, len(heads)):
                return heads

    def _decompose(self, logs: Floats) -> FeatureSpectrum:
        needed = self._k or self._kernel.n
        if self._k is None and self._log_unit + math.log(len(logs)) < math.log(1e8):
            needed = 1  # The small eigenvalues' errors then change no probability.
        return FeatureSpectrum(self._given, self.items, np.exp(logs / 2), needed)

    def _decompose_beside_ridge(self) -> None:
        """With D = diag(ridge · q²), a draw is the union of independent items, each with the odds
        D_jj, and a draw from the DPP of the rest of L with row j divided by √(1 + D_jj)."""
        log_ridge, shift = self._logs + math.log(self._kernel.ridge), self._log_unit
        if self._k is not None:
            shift = _shift_for_size(log_ridge, self._k)
        while True:
            self._rates = np.logaddexp(0, log_ridge + shift)
            self._spectrum = self._decompose(self._logs - self._rates)
            logs = np.log(self._spectrum.values) + shift
            self._chances = _chance(logs)
            if self._k is None or abs(short := self._k - self.marginals().sum()) < 0.5:
                return
            coins = np.concatenate([logs, log_ridge + shift])
            shift += _shift_for_size(coins, _chance(coins).sum() + short)

    def _selection(self, places: Indices) -> Selection:
        rows = self._spectrum.rows(places)
        if self._rates.size:
            ridge = np.sqrt(self._kernel.ridge) * np.exp(self._logs[places] / 2)
            rows = np.hstack([rows * np.exp(self._rates[places, None] / 2), np.diag(ridge)])
        indices, gains = self.items[places], 2 * np.log(_heights(rows)) + self._log_unit
        reason = StopReason.DRAWN
        if self._constraints.k is not None:
            reason = self._constraints.stop_reason(indices, StopReason.RANK)
        return Selection(indices, gains, float(gains.sum()), reason)


def _heights(rows: Floats) -> Array:
    """Return each row's distance from the span of those before it."""
    gram = rows @ rows.T
    with suppress(np.linalg.LinAlgError):
        heights = np.linalg.cholesky(gram).diagonal()
        if (heights**2 > 1e-6 * gram.diagonal()).all():
            return heights
    return abs(np.diagonal(np.linalg.qr(rows.T, mode="r")))


def _chance(log_odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -log_odds))


def _shift_for_size(log_odds: Floats, size: float) -> float:
    """Return what to add to the coins' log odds, so that about `size` heads are expected."""
    low, high = -log_odds.max(initial=0) - 40, 40 - log_odds.min(initial=0)
    while high - low > 1e-3:
        middle = (low + high) / 2
        low, high = (middle, high) if _chance(log_odds + middle).sum() < size else (low, middle)
    return high
