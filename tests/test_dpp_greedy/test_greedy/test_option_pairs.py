"""Every pair of options is honoured, by the definition of each, or is refused by name."""

from itertools import combinations

import numpy as np
import pytest

import dpp_greedy as dg
from tests.reference import log_det, log_det_gains, select_matrix
from tests.test_dpp_greedy.exactness import clustered

N, K = 12, 4
X, (SCORES, QUALITY, COSTS) = clustered(3, N, 40), np.random.default_rng(3).uniform(1, 3, (3, N))
SHARED = {
    "given": {"given": [5, 2]},
    "exclude": {"exclude": [0, 1, 9]},
    "caps": {"groups": np.arange(N) % 3, "max_per_group": 2},
    "budget": {"costs": COSTS, "budget": 5.0},
    "refine": {"refine": True},
    "certify": {"certify": True},
    "progress": {"progress": True},
}
OWN = {
    "select": {
        "quality": {"quality": QUALITY},
        "rbf": {"kernel": "rbf", "length_scale": 9.0},
        "ridge": {"ridge": 0.0},
        "checkpoint": {"checkpoint": None},
    },
    "greedy_map": {},
    "rerank": {
        "window": {"window": 2},
        "diversity 0": {"diversity": 0.0},
        "diversity 1": {"diversity": 1.0},
        "ridge": {"ridge": 0.0},
    },
}
OWN["rerank_many"] = OWN["rerank"]
REFUSED = {("refine", "window"), ("certify", "window"), ("budget", "ridge")}
PAIRS = [(entry, *pair) for entry, own in OWN.items() for pair in combinations(SHARED | own, 2)]


def call(entry, options):
    if entry == "select":
        return dg.select(X, K, **options)
    if entry == "greedy_map":
        return dg.greedy_map(select_matrix(X), K, **options)
    options = options | {"max_similarity": None}
    if entry == "rerank":
        return dg.rerank(X, SCORES, K, **options)
    lists = {name: [options[name]] for name in {"given", "exclude", "groups", "costs"} & {*options}}
    return dg.rerank_many([X], [SCORES], K, **options | lists)[0]


@pytest.mark.usefixtures("each_route")
@pytest.mark.parametrize(("entry", "first", "second"), PAIRS)
def test_a_pair_of_options(entry, first, second, tmp_path, capsys):
    options = (SHARED | OWN[entry])[first] | (SHARED | OWN[entry])[second]
    if "checkpoint" in options:
        options["checkpoint"] = tmp_path / "picks.json"
    if (first, second) in REFUSED:
        with pytest.raises(ValueError, match=f"{first}.*{second}"):
            call(entry, options)
        return
    result, given = call(entry, options), options.get("given", [])
    picks = result.indices.tolist()
    of_kernel = {"kernel", "length_scale", "quality", "ridge"}
    L = select_matrix(X, **{name: options[name] for name in of_kernel & {*options}})
    weight = options.get("diversity", 0.5) if "rerank" in entry else 1
    bonus = (1 - weight) * (SCORES - SCORES.mean()) / SCORES.std()

    def is_allowed(items):
        items = list(items)
        return (
            not {*items} & {*given, *options.get("exclude", [])}
            and len({*items}) == len(items)
            and COSTS[items].sum() <= options.get("budget", np.inf)
            and np.bincount(np.array(given + items) % 3).max() <= options.get("max_per_group", N)
        )

    def value(items):
        return bonus[list(items)].sum() + weight * (
            log_det(L, [*given, *items]) - log_det(L, given)
        )

    assert is_allowed(picks)
    assert len(picks) == K or not any(is_allowed([*picks, item]) for item in range(N))
    for step, pick in enumerate(picks):
        earlier = (given + picks[:step])[1 - options.get("window", N) :]
        others = [i for i in range(N) if is_allowed([*picks[:step], i])]
        gains = np.full(N, -np.inf)
        gains[others] = bonus[others] + weight * log_det_gains(L, earlier)[others]
        assert result.gains[step] == pytest.approx(gains[pick], abs=1e-9)
        assert gains[pick] >= gains.max() - 1e-9 or {"refine", "budget"} & {*options}
    if "refine" in options:
        swaps = (
            [*picks[:at], item, *picks[at + 1 :]] for at in range(len(picks)) for item in range(N)
        )
        assert max(map(value, filter(is_allowed, swaps))) <= result.value + 1e-8
    if "certify" in options:
        sets = filter(is_allowed, combinations(range(N), len(picks)))
        assert max(map(value, sets)) <= result.upper_bound + 1e-12
    assert ("progress" in options) == bool(capsys.readouterr().err)
    assert ("checkpoint" in options) == (tmp_path / "picks.json").exists()
