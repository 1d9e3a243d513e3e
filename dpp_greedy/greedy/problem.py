"""What the exact solver is asked, and what it answers."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.ledger import Scoring
from submodular.core.checks.arrays import NO_FLOATS, NO_INTEGERS, largest, read_only, smallest
from submodular.core.constraints import Constraints
from submodular.core.kernels import Kernel
from submodular.core.kernels.checks import entry_slack
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.gpu import GpuFeatureKernel
from submodular.core.kernels.rows import DenseRows, Rows

NO_ROWS = DenseRows(read_only(np.empty((0, 0))))


class Problem(NamedTuple):
    """Greedily maximise Σ bonus_i + log det (K + ridge · I)_S.

    The kernel's qualities are not read: `for_kernel` turns them into the bonus.
    """

    kernel: Kernel
    constraints: Constraints
    bonus: NDArray[np.float64] = NO_FLOATS
    precedence: NDArray[np.int64] = NO_INTEGERS  # the lowest wins a tie; by default the index
    repeats_last: bool = False  # a row that equals a pick waits until nothing else is left
    baseline: float = 0.0  # costs are weighed against the gain above this
    stops_at_baseline: bool = False
    window: int | None = None
    forced: NDArray[np.int64] = NO_INTEGERS  # the first picks, whatever their gains

    @classmethod
    def for_kernel(cls, kernel: Kernel, constraints: Constraints) -> "Problem":
        """Return the problem of maximising log det L_S."""
        return cls(kernel, *weigh(constraints, kernel.quality))

    @classmethod
    def for_map(cls, kernel: Kernel, constraints: Constraints) -> "Problem":
        """Return the problem of `greedy_map`, which without k stops when no gain is positive."""
        problem = cls.for_kernel(kernel, constraints)
        if constraints.k is None or constraints.budget is None:
            return problem._replace(stops_at_baseline=constraints.k is None)
        # With a k the kernel's units must not matter, so the baseline follows its diagonal.
        variance = kernel.base_diagonal + kernel.ridge
        least = variance.min(where=variance > 0, initial=variance.max(initial=0)) or 1.0
        return problem._replace(baseline=problem.lowest_bonus + math.log(least) + math.log(1e-3))

    @property
    def most_picks(self) -> int:
        """An upper bound on the number of picks, given items included."""
        return len(self.constraints.given) + self.constraints.most_picks

    @property
    def has_selective_bonus(self) -> bool:
        """Whether the bonuses are spread widely enough to keep most items out of contention."""
        sample = self.bonus[:: 1 + len(self.bonus) // 64]
        return largest(sample) - smallest(sample) > 1

    @property
    def lowest_bonus(self) -> float:
        return smallest(self.bonus)

    def with_lowest_baseline(self) -> "Problem":
        """Put the baseline where no gain can fall below it."""
        if self.constraints.budget is None:
            return self
        if self.kernel.ridge == 0:
            raise ValueError("a budget needs ridge > 0, since gains are measured from log(ridge)")
        return self._replace(baseline=self.lowest_bonus + math.log(self.kernel.ridge))

    def watched_rows(self) -> tuple[Rows, int]:
        """Return the rows in which to look for repeats, and their number: 0 not to look."""
        if not isinstance(self.kernel, FeatureKernel):
            return NO_ROWS, 0
        # Without a ridge, a repeat has no residual, so it is never chosen anyway.
        is_needed = self.repeats_last and (self.kernel.ridge > 0 or self.window is not None)
        return self.kernel.rows, self.kernel.n if is_needed else 0

    def gains(self, picks: "Picks") -> NDArray[np.float64]:
        gains = np.log(picks.pivots)
        return gains + self.bonus[picks.indices] if self.bonus.size else gains

    def scoring(self, rank_floor: float, by_cost: bool) -> Scoring:
        kernel, costs = self.kernel, self.constraints.costs
        unit = largest(kernel.base_diagonal) + kernel.ridge or 1.0
        top = largest(self.bonus)
        per_cost = NO_FLOATS
        if by_cost:  # Free items come first, in the order of their gains.
            per_cost = 1 / np.maximum(costs / (largest(costs) or 1), 1e-60)
        return Scoring(
            self.bonus - top if top else self.bonus,
            unit,
            kernel.ridge,
            rank_floor,
            negative_floor(kernel),
            self.baseline - top - math.log(unit),
            self.stops_at_baseline,
            per_cost,
            self.precedence,
        )


def weigh(
    constraints: Constraints, quality: NDArray[np.float64] | None
) -> tuple[Constraints, NDArray[np.float64]]:
    """Turn checked qualities into bonuses, and exclude the items of quality 0."""
    if quality is None:
        return constraints, NO_FLOATS
    if not smallest(quality):
        constraints = constraints.without(np.flatnonzero(quality == 0))
        quality = np.where(quality == 0, largest(quality) or 1, quality)
    return constraints, 2 * np.log(quality)


def negative_floor(kernel: Kernel) -> float:
    """Only entries that the caller supplied can be indefinite."""
    return math.inf if isinstance(kernel, FeatureKernel | GpuFeatureKernel) else entry_slack(kernel)


class Picks(NamedTuple):
    indices: NDArray[np.int64]
    pivots: NDArray[np.float64]  # each pick's residual when it was chosen
    given: NDArray[np.int64]  # the given items, less those that earlier ones explain
