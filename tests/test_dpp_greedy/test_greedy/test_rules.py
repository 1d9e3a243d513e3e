"""A rule from outside the library runs on the driver, as docs/architecture.md describes."""

from typing import NamedTuple

import numpy as np
import pytest

import dpp_greedy as dg
from dpp_greedy.api.options import place_rows
from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.rules.base import Rule
from dpp_greedy.greedy.scoring import Scoring
from dpp_greedy.greedy.sharded.opening import open_kernel
from dpp_greedy.greedy.solver import solve
from dpp_greedy.greedy.state import Store
from submodular import compiled_methods
from submodular.core.constraints import parse_constraints
from submodular.core.kernels.entries import Entries
from tests.reference import similarity
from tests.test_dpp_greedy.exactness import clustered


@compiled_methods
class Discount(NamedTuple):
    entries: Entries
    picked: Entries

    def catch_up(self, state, items, seen, buffer):
        for step in range(seen, state.made[0]):
            self.entries.fill_between(items, self.picked, state.picks[step : step + 1], buffer)
            for i in range(len(items)):
                state.residual[items[i]] *= 1 - buffer[0, i]
        return 0.0

    def confirm(self, state, scoring, item):
        return state.residual[item]

    def append_pick(self, state, item, residual):
        pass


class DiscountStore(Store):
    def __init__(self, kernel):
        self.updater = self.updater_on(kernel, kernel)

    def update_cost(self, made):
        return 50.0

    def updater_on(self, items, picked):
        return Discount(items.entries(), picked.entries())


class Novelty(Rule):
    """An item's gain is the product of 1 − K over the picks."""

    def start(self, kernel, diagonal):
        return np.ones(len(diagonal))

    def scoring(self, kernel, rank_floor):
        return Scoring()

    def gains(self, kernel, pivots):
        return pivots

    def store(self, kernel, needs):
        return DiscountStore(kernel)


def test_a_new_rule_gets_the_constraints_and_files_for_nothing(small_pools, tmp_path):
    X, groups = clustered(0, 1500, 8), np.arange(1500) % 5
    constraints = parse_constraints(1500, 30, given=[7], groups=groups, max_per_group=6)
    K, picks, gains = similarity(X, "rbf", 3.0), [7], []
    while len(picks) < 30:
        novelty = np.prod(1 - K[picks], axis=0) * (np.bincount(groups[picks], None, 5) < 6)[groups]
        picks, gains = [*picks, novelty.argmax()], [*gains, novelty.max()]

    kernel = dg.RBFKernel(X, 3.0)
    np.save(tmp_path / "rows.npy", X)
    shards = place_rows(tmp_path / "rows.npy", "euclidean", None, None)[1]
    for its_kernel, home in (kernel, None), (open_kernel(shards, kernel.similarity, 31), shards):
        result = solve(Problem(its_kernel, constraints, rule=Novelty()), shards=home)
        assert list(result) == picks[1:]
        assert result.gains == pytest.approx(gains)
