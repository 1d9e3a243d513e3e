"""Each pair of `greedy_map`'s options works or is refused by name."""

import itertools

import numpy as np
import pytest

import dpp_greedy as dg
from tests.test_dpp_greedy.test_approximate.cases import both

KERNEL = dg.RBFKernel(np.random.default_rng(0).random((300, 2)), 0.2, ridge=1e-3)
GROUPS = np.arange(300) % 12
OPTIONS = {
    "given": {"given": [5, 7]},
    "exclude": {"exclude": np.arange(100, 250)},
    "groups": {"groups": GROUPS, "max_per_group": 3},
    "budget": {"costs": np.ones(300), "budget": 9},
    "refine": {"refine": True},
    "certify": {"certify": True},
    "progress": {"progress": True},
}


@both
@pytest.mark.parametrize("pair", list(itertools.combinations(OPTIONS, 2)), ids=str)
def test_no_option_is_ignored(pair, method, capsys):
    options = {"method": method, "rng": 0, **OPTIONS[pair[0]], **OPTIONS[pair[1]]}
    if "budget" in pair:
        with pytest.raises(ValueError, match="budget"):
            dg.greedy_map(KERNEL, 32, **options)
        return
    found, given = dg.greedy_map(KERNEL, 32, **options), np.array(options.get("given", []), int)
    chosen = np.append(given, found.indices)
    whole, start = (np.linalg.slogdet(KERNEL.block(items, items))[1] for items in (chosen, given))
    assert len(set(chosen)) == len(given) + 32
    assert found.gains.sum() == pytest.approx(whole - start)
    assert not np.isin(chosen, options.get("exclude", [])).any()
    assert np.bincount(GROUPS[chosen]).max() <= options.get("max_per_group", 34)
    assert (found.upper_bound is not None) == ("certify" in pair)
    assert bool(capsys.readouterr().err) == ("progress" in pair)
    if "refine" in pair:
        assert found.value > dg.greedy_map(KERNEL, 32, **{**options, "refine": False}).value
