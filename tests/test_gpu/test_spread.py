import pytest

import dpp_greedy as dg
from tests.test_dpp_greedy.test_api.test_spread import CASES, plain_loop


@pytest.mark.parametrize("case", ["wide", "cosine", "tanimoto", "globe", "precomputed"])
def test_each_pick_is_the_farthest_row(case, cp):
    X, metric, distances, opening = CASES[case]
    result = dg.spread(cp.asarray(X), 8, metric=metric, certify=True)
    assert list(result) == plain_loop(distances, opening, 8)[0]
    assert result.upper_bound > result.value
