"""The bound on facility location and set cover, against enumeration."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

import dpp_greedy as dg
import submodular as sm
from submodular.objectives import lagrangian
from tests.reference import similarity

GROUPS, COSTS = np.arange(10) // 4, np.arange(10) % 4
LIMITS = [
    ({}, lambda S: True),
    ({"groups": GROUPS, "max_per_group": 2}, lambda S: np.bincount(GROUPS[[0, *S]]).max() <= 2),
    ({"groups": GROUPS, "min_per_group": {2: 2}}, lambda S: {8, 9} <= set(S)),
    ({"costs": COSTS, "budget": 4}, lambda S: COSTS[list(S)].sum() <= 4),
]


@pytest.fixture(params=["kept", "streamed, few contenders", "one step"])
def each_way(request, monkeypatch):
    changes = {
        "kept": {},
        "streamed, few contenders": {
            "_ALWAYS_KEPT": 0,
            "_MOST_ENTRIES_KEPT": 0,
            "_STREAMED": (2, 1),
        },
        "one step": {"_KEPT": (1, 8), "_STEPS": 1},
    }
    for name, value in {"_STEPS": 18, **changes[request.param]}.items():
        monkeypatch.setattr(lagrangian, name, value)


@pytest.mark.usefixtures("each_way")
@given(st.integers(0, 2**32 - 1), st.integers(2, 5), st.sampled_from(LIMITS), st.integers(0, 3))
def test_no_allowed_set_beats_the_bound(seed, k, limit, kind):
    rng, (options, is_allowed) = np.random.default_rng(seed), limit
    s, weights = rng.normal(size=(10, 25)), rng.lognormal(0, 1, 25)
    if kind < 2:
        f = sm.FacilityLocation(sparse.csr_array(s.clip(0)) if kind else s, "precomputed")
    else:
        f, s = (
            sm.SetCover(sparse.csr_array(s > 1) if kind == 2 else s > 1, weights=weights),
            (s > 1) * weights,
        )
    sets = (S for size in range(k + 1) for S in combinations(range(2, 10), size) if is_allowed(S))
    best = max(s[[0, *S]].max(axis=0).clip(0).sum() for S in sets) - s[0].clip(0).sum()
    result = sm.maximize(f, k, given=[0], exclude=[1], method="greedy", certify=True, **options)
    assert result.upper_bound >= best - 1e-12


def linear_programme(s, k):
    """The best value if items may be opened in part, which no choice of levels can bound lower."""
    (items, targets), (n, m) = np.nonzero(s > 0), s.shape
    served = sparse.eye_array(m, format="csc")[:, targets]
    opened = sparse.eye_array(n, format="csr")[items]
    blocks = [[None, served], [-opened, sparse.eye_array(len(items))], [np.ones((1, n)), None]]
    limits = np.concatenate([np.ones(m), np.zeros(len(items)), [k]])
    worth = np.append(np.zeros(n), s[items, targets])
    return -linprog(-worth, sparse.block_array(blocks), limits, bounds=(0, 1)).fun


@pytest.mark.parametrize(("route", "k"), [("exact", 6), ("sampled", 20)])
def test_the_bound_on_a_weighted_cover_nears_the_linear_programme(route, k, monkeypatch):
    monkeypatch.setattr(lagrangian, "_ALWAYS_KEPT", 0)
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(100, 5)), rng.lognormal(0, 1, 100)
    options = {"kernel": "cosine", "weights": weights, "route": route}
    result = dg.cover(X, k, refine=True, certify=True, **options)
    assert 1 - 1e-7 < result.upper_bound / linear_programme(similarity(X) * weights, k) < 1.003
    assert "% of the best possible" in str(result)


def test_the_bound_on_set_cover_nears_the_linear_programme():
    covers = np.random.default_rng(0).random((200, 400)) < 0.3 / np.arange(1, 401) ** 0.6
    bound = sm.maximize(sm.SetCover(covers), 20, method="greedy", certify=True).upper_bound
    assert 1 - 1e-7 < bound / linear_programme(1.0 * covers, 20) < 1.01
