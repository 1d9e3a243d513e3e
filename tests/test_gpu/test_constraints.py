"""The CUDA statement of the constraints makes the host's picks."""

import numpy as np
import pytest

import dpp_greedy as dg
import submodular as sm


@pytest.mark.parametrize("budget", [None, 32])
@pytest.mark.parametrize("seed", range(3))
def test_minimums_with_caps_and_a_budget(cp, seed, budget):
    rng = np.random.default_rng(seed)
    X, groups = rng.normal(size=(60, 20)), np.repeat([0, 1, 2], [48, 7, 5])
    options = {"groups": groups, "min_per_group": {1: 3, 2: 3}, "max_per_group": 5, "given": [59]}
    if budget:
        options |= {"costs": rng.integers(1, 5, 60) * (1 + groups / 2), "budget": budget}
    for solve in dg.select, lambda X, k, **limits: sm.maximize(sm.FacilityLocation(X), k, **limits):
        result = solve(cp.asarray(X), 9, **options)
        assert result.indices.tolist() == solve(X, 9, **options).indices.tolist()
        assert (np.bincount(groups[[59, *result]])[1:] >= 3).all()
