"""What the exact solver is asked, and what it answers."""

import math
from typing import NamedTuple, NoReturn

import numpy as np

from dpp_greedy.greedy.rules.base import Rule
from dpp_greedy.greedy.rules.log_det import LOG_DET
from dpp_greedy.greedy.scoring import Scoring
from dpp_greedy.greedy.state import Floats, Integers
from submodular.core.checks.arrays import NO_FLOATS, NO_INTEGERS, largest, read_only, smallest
from submodular.core.constraints import Constraints
from submodular.core.kernels import Kernel
from submodular.core.kernels.rows import DenseRows, Rows

NO_ROWS = DenseRows(read_only(np.empty((0, 0))))


class Problem(NamedTuple):
    """Pick greedily by each item's bonus plus its gain under the rule.

    The kernel's qualities are not read: `for_kernel` turns them into the bonus.
    """

    kernel: Kernel
    constraints: Constraints
    bonus: Floats = NO_FLOATS
    precedence: Integers = NO_INTEGERS  # the lowest wins a tie; by default the index
    repeats_last: bool = False  # a row that equals a pick waits until nothing else is left
    baseline: float = 0.0  # costs are weighed against the gain above this
    stops_at_baseline: bool = False
    window: int | None = None
    forced: Integers = NO_INTEGERS  # the first picks, whatever their gains
    rule: Rule = LOG_DET
    max_similarity: float = math.inf  # an item with a higher cosine to a pick waits
    ties_by_distance: bool = False  # of the items that no pick touches, the farthest wins

    @classmethod
    def for_kernel(cls, kernel: Kernel, constraints: Constraints) -> "Problem":
        """Return the problem of maximising log det L_S."""
        return cls(kernel, *weigh(constraints, kernel.quality), ties_by_distance=True)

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
        if self.kernel.X is None:
            return NO_ROWS, 0
        # Without a ridge, a repeat has no residual, so it is never chosen anyway.
        is_needed = self.repeats_last and (self.kernel.ridge > 0 or self.window is not None)
        return self.kernel.rows, self.kernel.n if is_needed else 0

    def gains(self, picks: "Picks") -> Floats:
        gains = self.rule.gains(self.kernel, picks.pivots)
        return gains + self.bonus[picks.indices] if self.bonus.size else gains

    def scoring(self, rank_floor: float, by_cost: bool) -> Scoring:
        plain, top = self.rule.scoring(self.kernel, rank_floor), largest(self.bonus)
        distances = self.kernel.distances if self.ties_by_distance else None
        return plain._replace(
            bonus=self.bonus - top if top else self.bonus,
            baseline=self.baseline - top - math.log(plain.unit),
            stops_at_baseline=self.stops_at_baseline,
            per_cost=1 / self.constraints.relative_costs() if by_cost else NO_FLOATS,
            precedence=self.precedence,
            tie_scale=1 / distances[1] if distances else 0.0,
        )


def weigh(constraints: Constraints, quality: Floats | None) -> tuple[Constraints, Floats]:
    """Turn checked qualities into bonuses, and exclude the items of quality 0."""
    if quality is None:
        return constraints, NO_FLOATS
    if not smallest(quality):
        constraints = constraints.without(np.flatnonzero(quality == 0))
        quality = np.where(quality == 0, largest(quality) or 1, quality)
    return constraints, 2 * np.log(quality)


def refuse_dependent(item: int) -> NoReturn:
    raise ValueError(
        f"given item {item} depends linearly on those before it, "
        "which a window allows only with ridge > 0"
    )


class Picks(NamedTuple):
    indices: Integers
    pivots: Floats  # each pick's residual when it was chosen
    given: Integers  # the given items, less those that earlier ones explain
