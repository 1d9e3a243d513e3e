"""Log det: an item's residual is its variance given the picks."""

import math

import numpy as np

from dpp_greedy.greedy.rules.base import Rule, StoreNeeds, has_short_rows
from dpp_greedy.greedy.scoring import Scoring
from dpp_greedy.greedy.state import Floats, Store
from submodular.core.checks.arrays import largest
from submodular.core.kernels import Kernel
from submodular.core.kernels.checks import entry_slack
from submodular.core.memory import fits_in_memory

# What a run needs beside its factor, with room to spare.
_BYTES_PER_ITEM = 200
# Short rows store no larger factor, unless the picks are few. With many, working their entries
# out afresh adds little, and `patches.py` may spare most of the work.
_MOST_STORED, _MANY_PICKS = 2**29, 512


class LogDetRule(Rule):
    """Greedily maximise log det (K + ridge · I)_S."""

    has_array_form = True

    def start(self, kernel: Kernel, diagonal: Floats) -> Floats:
        return diagonal + kernel.ridge

    def scoring(self, kernel: Kernel, rank_floor: float) -> Scoring:
        unit = largest(kernel.base_diagonal) + kernel.ridge or 1.0
        slack = entry_slack(kernel) if kernel.is_supplied else math.inf
        return Scoring(unit=unit, ridge=kernel.ridge, rank_floor=rank_floor, negative_floor=slack)

    def gains(self, kernel: Kernel, pivots: Floats) -> Floats:
        return np.log(pivots)

    def store(self, kernel: Kernel, needs: StoreNeeds) -> Store:
        from dpp_greedy.greedy.factors import directions, recomputed, triangular

        n, most, d = needs.n, needs.most_picks, kernel.feature_count
        # A direction is dense, so for wide sparse rows it is longer than a Cholesky column.
        if d is not None and not (kernel.is_sparse and n <= d):
            return directions.DirectionStore(kernel, most, n)
        has_room = not needs.is_portable and fits_in_memory(n * (8.0 * most + _BYTES_PER_ITEM))
        is_lean = has_short_rows(kernel) and 8 * n * most > _MOST_STORED and most >= _MANY_PICKS
        is_computed = kernel.X is not None and d is None and not needs.may_stop_early
        if is_computed and (is_lean or not has_room):
            return recomputed.RecomputedStore(kernel, most)
        return triangular.TriangularStore(kernel, most, may_stop_early=needs.may_stop_early)


LOG_DET = LogDetRule()
