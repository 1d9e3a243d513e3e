"""Time exact greedy and its baselines on one input, and check that the answers agree."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

import dpp_greedy as dg
from benchmarks import baselines
from benchmarks.harness import best_time, format_seconds

COLUMNS = "input", "ours", "row per pick", "lazy heap", "LAPACK", "ratio", "answers"
RIDGE = 1e-3


@dataclass
class Case:
    name: str
    X: Any
    kernel: str  # "cosine", "rbf", or "matrix" when X is the kernel
    k: int
    length_scale: float | None = None
    quality: Any = None

    def ours(self):
        if self.kernel == "matrix":
            return dg.greedy_map(self.X, self.k).indices
        options = {"length_scale": self.length_scale, "quality": self.quality}
        return dg.select(self.X, self.k, kernel=self.kernel, **options).indices

    def baseline(self, function):
        # Widening is left out of the baseline's time.
        X = self.X if self.X.dtype in (np.float32, np.float64) else self.X.astype(np.float32)
        ridge = 0 if self.kernel == "matrix" else RIDGE
        return partial(function, X, self.kernel, self.k, ridge, self.length_scale, self.quality)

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
        return np.linalg.slogdet(self.submatrix(picks))[1]


class Outcome(NamedTuple):
    ratio: float  # the fastest baseline's time over ours
    cells: list[str]


def contest(case: Case, seconds: float, pause: float = 0.2) -> Outcome:
    ours = best_time(case.ours, seconds, pause)
    runs = [case.baseline(baselines.one_row_per_pick), case.baseline(baselines.lazy_heap)]
    if case.kernel == "matrix" and not sparse.issparse(case.X):
        last_pivot = np.linalg.cholesky(case.submatrix(ours.result))[-1, -1] ** 2
        runs.append(partial(baselines.lapack, case.X, case.k, last_pivot))
    others = [best_time(run, seconds, 0) for run in runs]
    ratio = min(other.seconds for other in others) / ours.seconds
    times = [format_seconds(timing.seconds) for timing in (ours, *others)]
    times += ["–"] * (4 - len(times))
    return Outcome(ratio, [case.name, *times, f"{ratio:.1f}×", _agreement(case, ours, others)])


def _agreement(case, ours, others):
    """A baseline may part from us only at a tie, as far as its own precision can tell."""
    tolerance = 1e-8 if case.X.dtype == np.float64 else 1e-3
    first = case.k
    for other in others:
        if (differences := np.flatnonzero(other.result != ours.result)).size:
            step = differences[0]
            lead = case.value(ours.result[: step + 1]) - case.value(other.result[: step + 1])
            if not -1e-8 < lead < tolerance:
                raise AssertionError(f"{case.name}: gains differ by {lead:.3g} at pick {step + 1}")
            first = min(first, step)
    return "same picks" if first == case.k else f"part at a tie, pick {first + 1}"
