"""One input for exact greedy: our call, its baselines, and a check that their answers agree."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

import dpp_greedy as dg
from benchmarks import baselines

RIDGE = 1e-3


@dataclass
class Case:
    X: Any
    k: int
    kernel: str = "cosine"  # or "rbf", or "matrix" when X is the kernel
    length_scale: float | None = None
    quality: Any = None
    options: dict[str, Any] = field(default_factory=dict)

    def ours(self):
        if self.kernel == "matrix":
            return dg.greedy_map(self.X, self.k).indices
        return self.select().indices

    def select(self):
        X, k, kernel, length = self.X, self.k, self.kernel, self.length_scale
        return dg.select(
            X, k, kernel=kernel, length_scale=length, quality=self.quality, **self.options
        )

    def row_per_pick(self):
        return baselines.one_row_per_pick(*self.arguments)

    def lazy_heap(self):
        return baselines.lazy_heap(*self.arguments)

    def lapack(self):
        return baselines.lapack(self.X, self.k, self._last_pivot)

    # A time is the best of several calls, so these two are left out of the baselines' times.
    @cached_property
    def arguments(self):
        X = self.X if self.X.dtype in (np.float32, np.float64) else self.X.astype(np.float32)
        ridge = 0 if self.kernel == "matrix" else RIDGE
        return X, self.kernel, self.k, ridge, self.length_scale, self.quality

    @cached_property
    def _last_pivot(self):
        return np.linalg.cholesky(self.submatrix(self.ours()))[-1, -1] ** 2

    def submatrix(self, picks):
        rows = self.X[picks][:, picks] if self.kernel == "matrix" else self.X[picks]
        rows = (rows.toarray() if sparse.issparse(rows) else rows).astype(float)
        if self.kernel == "matrix":
            return rows
        if self.kernel == "cosine":
            rows /= np.linalg.norm(rows, axis=1, keepdims=True)
            K = rows @ rows.T
        else:
            K = np.exp(-cdist(rows, rows, "sqeuclidean") / (2 * self.length_scale**2))
        weights = np.ones(len(K)) if self.quality is None else self.quality[picks]
        return (K + RIDGE * np.eye(len(K))) * np.outer(weights, weights)

    def value(self, picks):
        picks = np.append(self.options.get("given", picks[:0]), picks)
        return np.linalg.slogdet(self.submatrix(picks))[1]

    def agrees(self, ours, theirs):
        """A baseline may part from us only at a tie, as far as its own precision can tell."""
        shared = min(len(ours), len(theirs))
        for step in np.flatnonzero(ours[:shared] != theirs[:shared])[:1]:
            lead = self.value(ours[: step + 1]) - self.value(theirs[: step + 1])
            return -1e-8 < lead < (1e-8 if self.X.dtype == np.float64 else 1e-3)
        return len(ours) == len(theirs)


LOOPS = {"row per pick": Case.row_per_pick, "lazy heap": Case.lazy_heap}
LOOPS_AND_LAPACK = LOOPS | {"LAPACK": Case.lapack}
