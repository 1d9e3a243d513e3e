"""Every pair of options works alike in the function, the estimator and the command."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import dpp_greedy as dg

RNG = np.random.default_rng(3)
X = RNG.normal(size=(40, 4)) + 1
GROUPS, COSTS, QUALITY = np.arange(40) % 2, RNG.integers(2, 6, 40), RNG.uniform(0.2, 5, 40)

SHARED = {
    "--kernel linear": {"kernel": "linear"},
    "--kernel rbf --length-scale 1": {"kernel": "rbf", "length_scale": 1},
    "--given 1,2": {"given": [1, 2]},
    f"--exclude {','.join(map(str, range(3, 33)))}": {"exclude": range(3, 33)},
    "--group-column g --max-per-group 2": {"groups": GROUPS, "max_per_group": 2},
    "--cost-column price --budget 12": {"costs": COSTS, "budget": 12},
    "--refine": {"refine": True},
    "--certify": {"certify": True},
}
OWN = {
    "select": {"--quality-column q": {"quality": QUALITY}, "--ridge 0.5": {"ridge": 0.5}},
    "cover": {"--route sampled": {"route": "sampled"}},
}
FIT = {"quality", "groups", "costs", "given", "exclude"}


def outcome(result):
    return list(result), result.gains.tolist(), result.upper_bound, getattr(result, "route", None)


@pytest.mark.parametrize("command", OWN)
def test_every_pair_of_options_has_both_effects(run, command):
    frame = pd.DataFrame({"v": X.tolist(), "g": GROUPS, "price": COSTS, "q": QUALITY})
    frame.to_parquet("in.parquet")
    solve, choices = getattr(dg, command), SHARED | OWN[command]
    singly, rises = {flag: solve(X, 6, **choices[flag]) for flag in choices}, []
    for flags in combinations(choices, 2):
        first, second = map(choices.get, flags)
        if first.keys() & second.keys():
            continue
        options = first | second
        result = solve(X, 6, **options)
        for dropped, kept in flags, flags[::-1]:
            alone = singly[kept]
            if dropped == "--refine":  # Greedy may leave no swap to make.
                rises.append(result.value - alone.value)
            else:
                assert outcome(result) != outcome(alone), flags
        line = run(f"{command} in.parquet -k 6 {' '.join(flags)}")
        assert (line.indices, line.gains) == outcome(result)[:2], flags
        assert ("at most" in line.err) == ("certify" in options)
        if "route" not in options:
            arrays = {name: options.pop(name) for name in FIT & options.keys()}
            selector = dg.DiverseSelector(6, method=command, **options).fit(X, **arrays)
            assert outcome(selector.selection_) == outcome(result), flags
    assert min(rises) > -1e-9
    assert max(rises) > 1e-6


@pytest.mark.parametrize(("command", "other"), [("select", "cover"), ("cover", "select")])
def test_the_other_commands_options_are_refused_by_name(run, command, other):
    for flag in OWN[other]:
        assert flag in run(f"{command} in.parquet -k 6 {flag}").error
