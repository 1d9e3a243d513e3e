import numpy as np
import pytest

import dpp_greedy as dg
from tests.test_dpp_greedy.test_api.test_spread import CASES, plain_loop


@pytest.mark.parametrize("case", ["wide", "cosine", "tanimoto", "globe", "precomputed"])
def test_each_pick_is_the_farthest_row(case, cp):
    X, metric, distances, opening = CASES[case]
    result = dg.spread(cp.asarray(X), 8, metric=metric, certify=True)
    assert list(result) == plain_loop(distances, opening, 8)[0]
    assert result.upper_bound > result.value


def test_its_options_give_the_hosts_picks(cp):
    X = np.random.default_rng(0).normal(size=(90, 8))
    limits = {"given": [4], "groups": np.arange(90) % 5, "max_per_group": 3, "min_distance": 1.0}
    options = {"length_scale": np.linspace(1, 4, 8), **limits}
    assert list(dg.spread(cp.asarray(X), 20, **options)) == list(dg.spread(X, 20, **options))
