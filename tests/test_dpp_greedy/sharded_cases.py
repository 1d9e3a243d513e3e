"""Jobs that every sharded route must solve as brute-force greedy does."""

import numpy as np
import pytest

import dpp_greedy as dg
from tests.reference import select_matrix
from tests.test_dpp_greedy.exactness import assert_greedy_by_elimination, clustered

N = 1500
X = clustered(0, N, 12)
RNG = np.random.default_rng(1)
QUALITY, GROUPS, COSTS = RNG.lognormal(0, 1, N), RNG.integers(30, size=N), RNG.uniform(1, 4, N)
BY_CLUSTER = X[np.argsort(X[:, 0])]
EXTREME = X * np.where(np.arange(N) % 400 == 7, 1e200, 1)[:, None]

JOBS = {
    "cosine": (X, 40, {}),
    "past a fold": (X, 600, {}),
    "float32 past the rank": (X.astype(np.float32), 300, {}),
    "linear": (X, 40, {"kernel": "linear"}),
    "linear at its rank": (X.astype(np.float32), 40, {"kernel": "linear", "ridge": 0}),
    "a table": (X * np.arange(1, 13) ** 3, 40, {"kernel": "auto"}),
    "short length": (X[:, :2], 40, {"kernel": "rbf", "length_scale": 0.01}),
    "minimums": (X, 0.03, {"groups": GROUPS, "min_per_group": 1, "quality": QUALITY}),
    "rbf": (X, 120, {"kernel": "rbf"}),
    "matern": (X[:, :2], 150, {"kernel": "matern32", "length_scale": 0.7}),
    "sorted qualities": (BY_CLUSTER, 60, {"quality": np.sort(QUALITY) * (GROUPS > 0)}),
    "given and excluded": (X, 30, {"given": [1400, 3, 700], "exclude": np.arange(0, N, 2)}),
    "rbf given": (X, 30, {"kernel": "rbf", "given": [1400, 3, 700], "quality": QUALITY}),
    "caps": (X, 100, {"groups": GROUPS, "max_per_group": 2, "given": [5, 6], "quality": QUALITY}),
    "budget": (X, None, {"costs": COSTS, "budget": 60}),
    "copies": (np.tile(X[:10], (N // 10, 1)), 25, {"quality": np.sort(QUALITY)}),
    "all ties": (np.tile(np.eye(12), (N // 12, 1)), 15, {}),
    "extreme rows": (EXTREME, 30, {"given": [407], "quality": np.where(EXTREME[:, 0] > 1e9, 9, 1)}),
}
JOBS = {name: (data, k, {"kernel": "cosine"} | rest) for name, (data, k, rest) in JOBS.items()}
each_job = pytest.mark.parametrize(("data", "k", "options"), JOBS.values(), ids=JOBS)


def assert_solved(result, data, k, options):
    """The solver in memory is itself held against the definition, with every option."""
    expected = dg.select(data, k, **options)
    assert result.indices.tolist() == expected.indices.tolist()
    np.testing.assert_allclose(result.gains, expected.gains, atol=1e-8)
    assert result.stop_reason == expected.stop_reason
    assert 2 <= result.passes <= 3 * len(result) + 10
    if options == {"kernel": "cosine"}:
        assert_greedy_by_elimination(result, select_matrix(data), 1e-8)
