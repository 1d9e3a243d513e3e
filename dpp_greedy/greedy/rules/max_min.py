"""Max-min: an item's residual is its distance to the nearest pick."""

import math
from dataclasses import dataclass

import numpy as np

from dpp_greedy.greedy.nearest import NearestStore
from dpp_greedy.greedy.rules.base import Rule, StoreNeeds
from dpp_greedy.greedy.scoring import STEPS_PER_NAT, Scoring
from dpp_greedy.greedy.state import Floats, Store
from submodular.core.kernels import Kernel
from submodular.core.kernels.distances import from_distance, to_distance


@dataclass(frozen=True)
class MaxMin(Rule):
    """Gonzalez's (1985) rule. `nearest.nearest_among` says how it reads each kind of kernel."""

    metric: str
    keeps_nearest = has_array_form = True
    weighs_costs = False

    @property
    def is_bounded(self) -> bool:
        """Whether a distance is 1 − K, whose rounding does not shrink with it."""
        return self.metric in ("cosine", "tanimoto")

    def start(self, kernel: Kernel, diagonal: Floats) -> Floats:
        """A zero row has no direction to differ in, so it starts near 0 and goes last."""
        return 4 * diagonal + 1e-300 if self.is_bounded else np.full(len(diagonal), 1e300)

    def scoring(self, kernel: Kernel, rank_floor: float) -> Scoring:
        return Scoring(is_linear=self.is_bounded)

    def gains(self, kernel: Kernel, pivots: Floats) -> Floats:
        return pivots * (pivots > 1e-15) if self.is_bounded else to_distance(pivots, self.metric)

    def store(self, kernel: Kernel, needs: StoreNeeds) -> Store:
        return NearestStore(kernel)

    def baseline_for(self, min_distance: float) -> float:
        """Return the baseline that an item at that distance just exceeds."""
        residual = from_distance(min_distance, self.metric)
        worth = residual if self.is_bounded else math.log(max(residual, 1e-300))
        return min(worth, 1e3) - 2 / STEPS_PER_NAT
