"""The factorisation bound on log det, and the ascent that makes it tight.

Write K = F Fᵀ + R, with R semidefinite. Let Θ be positive definite, with eigenvalues t ≤ τ in F's
span and τ outside it, and let θ_j = f_jᵀ Θ f_j + τ R_jj. Then for every set S

    log det (K_S + r I) ≤ Σ_t (c(t) − c(τ)) + Σ_{j ∈ S} (θ_j + c(τ)),  c(t) = t r − 1 − log t.

Any Θ gives a proof. A good one comes from letting S hold a share x_j of each item, and inverting
the spectrum of Σ x_j f_j f_jᵀ (Nikolov 2015; Chen, Fampa and Lee 2023).
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from dpp_greedy.greedy.conditioning import Floats, squares

_STEP, _MOMENTUM = 1.3, 0.8
_LEAST_SHARE = 1e-6


class Dual(NamedTuple):
    """Θ = τ I − Dᵀ D, with what the bound needs of it."""

    directions: Floats  # D
    tau: float
    ridge: float
    offset: float  # Σ_t (c(t) − c(τ))
    relaxed: float  # the log det of the shares that it came from, which no Θ bounds lower at that γ

    @classmethod
    def at(
        cls, shares: Floats, scales: Floats, factor: Floats, variance: Floats, ridge: float
    ) -> Self:
        """Return the best Θ for these shares and γ. `factor` is Fᵀ, and `variance` K's diagonal."""
        used = np.flatnonzero(shares > 1e-3 * shares.mean())
        weights, size = (shares * scales)[used], shares.sum()
        weighted = factor[:, used] * np.sqrt(weights)
        values, vectors = np.linalg.eigh(weighted @ weighted.T)
        values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1]
        # A set has only `size` eigenvalues, so the small ones are pooled and shared out evenly.
        trace = weights @ variance[used] + ridge * shares @ np.maximum(scales - 1, 0)
        tails = (trace - np.append(0, values.cumsum()))[: math.ceil(size)]
        level = max((tails / (size - np.arange(len(tails)))).min(), 1e-16 * trace) + ridge
        t, tau = 1 / (values[values + ridge > level] + ridge), 1 / level
        directions = (vectors[:, : len(t)] * np.sqrt(tau - t)).T
        rise = np.log(tau / t).sum()
        offset = rise - ridge * (tau - t).sum()
        relaxed = rise + size * math.log(level) - shares @ np.log(scales)
        return cls(directions, float(tau), ridge, offset, relaxed)

    @property
    def item_offset(self) -> float:
        """c(τ)."""
        return self.tau * self.ridge - 1 - math.log(self.tau)

    def leverages(self, factor: Floats, variance: Floats) -> Floats:
        """Return θ."""
        return np.maximum(self.tau * variance - squares(self.directions @ factor), 1e-300)

    def best_scales(self, leverages: Floats) -> Floats:
        """Return the γ that make each item's term least."""
        return 1 / np.clip(1, leverages, leverages + self.tau * self.ridge)

    def terms(self, leverages: Floats, scales: Floats | None = None) -> Floats:
        """Return what each item adds to the bound: θ + c(τ), if its row is not scaled.

        Scaling the row by √γ adds log γ to any set that holds it, and puts (γ − 1) r in R if γ > 1.
        """
        scales = self.best_scales(leverages) if scales is None else scales
        excess = self.tau * self.ridge * np.maximum(scales - 1, 0)
        return scales * leverages + excess - np.log(scales) + self.item_offset


class Ascent:
    """Multiplicative updates of the shares, with momentum. `fit` brings them within the limits."""

    def __init__(self, shares: Floats, fit: Callable[[Floats], Floats]) -> None:
        self.shares = self._behind = fit(shares)
        self._fit, self._step, self._reached = fit, _STEP, -math.inf

    def step(self, reached: float, slopes: Floats) -> None:
        """Move on from shares worth `reached`. Slopes are in units of the mean leverage."""
        has_overshot, self._reached = reached < self._reached, reached
        if has_overshot:
            self._step *= 0.7
        growth = (1 + np.minimum(abs(slopes), 1e3)) ** np.copysign(self._step, slopes)
        moved = self._fit(self.shares * growth + _LEAST_SHARE * self.shares.mean())
        ahead = moved if has_overshot else self._fit(moved * (moved / self._behind) ** _MOMENTUM)
        self.shares, self._behind = ahead, moved
