"""Maximal marginal relevance: an item's residual is 1 − its greatest cosine to a pick."""

import numpy as np

from dpp_greedy.greedy.nearest import NearestStore
from dpp_greedy.greedy.rules.base import Rule, StoreNeeds
from dpp_greedy.greedy.scoring import Scoring
from dpp_greedy.greedy.state import Floats, Store
from submodular.core.kernels import Kernel

FARTHEST = 2.0


class MarginalRelevance(Rule):
    """Carbonell and Goldstein's (1998) rule, for a cosine kernel. The scores are the bonuses."""

    keeps_nearest = has_array_form = True

    def start(self, kernel: Kernel, diagonal: Floats) -> Floats:
        return np.full(len(diagonal), FARTHEST)

    def scoring(self, kernel: Kernel, rank_floor: float) -> Scoring:
        return Scoring(is_linear=True)

    def gains(self, kernel: Kernel, pivots: Floats) -> Floats:
        return pivots

    def store(self, kernel: Kernel, needs: StoreNeeds) -> Store:
        return NearestStore(kernel)


MMR = MarginalRelevance()
