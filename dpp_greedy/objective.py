"""Log det as a `submodular` objective, for sums with others and for every optimiser."""

import copy
import math
from typing import NamedTuple

import numpy as np

from dpp_greedy.greedy import certificate
from dpp_greedy.greedy.factors.triangular import Triangular, TriangularStore
from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.refresh import new_scratch
from dpp_greedy.greedy.scoring import Scoring
from dpp_greedy.greedy.solver import as_selection, greedy_picks, refined_picks
from dpp_greedy.greedy.state import GreedyState, new_state
from submodular.core.checks.alignment import row_labels
from submodular.core.checks.arrays import NO_INTEGERS, read_only
from submodular.core.constraints import Constraints
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Matrix
from submodular.core.kernels.matrices import as_kernel
from submodular.core.memory import require_memory
from submodular.core.native.compiling import compiled_methods, jit_in_place
from submodular.core.progress import Progress
from submodular.core.selection import Selection
from submodular.objectives.base import Objective
from submodular.objectives.states import Floats, Indices, State, is_on_arrays

_INDEFINITE = "L is not positive semidefinite: an item has a negative variance"


class LogDet(Objective):
    """f(S) = log det L_S, which is −inf where L_S is singular.

    Alone or with `Modular` scores added, it takes the fast route of `greedy_map` in
    `submodular.maximize`.

    Parameters
    ----------
    L : (n, n) array, sparse matrix or kernel object
        A positive semidefinite kernel. It is read in place, not copied.

    Examples
    --------
    >>> f = LogDet([[2.0, 1.0], [1.0, 2.0]])
    >>> round(math.exp(f([0, 1])), 9)
    3.0
    """

    submodular = True
    exact_size = True
    catches_up = True
    concurrent_gains = False

    def __init__(self, L: Kernel | Matrix) -> None:
        self.kernel = kernel = as_kernel(L)
        self.n, self.row_labels = kernel.n, row_labels(L)
        self.compiled = self.vectorised = not kernel.reads_by_row
        self.gain_cost = kernel.entry_cost + 500
        self._bonus = np.zeros(kernel.n)
        if kernel.quality is not None:
            with np.errstate(divide="ignore"):
                self._bonus = 2 * np.log(kernel.quality)
        self._scores: Floats | None = None
        self.monotone = self._never_loses()
        self._is_checked = False
        kernel.check_for(NO_INTEGERS)

    def start(self, capacity: int) -> State:
        kernel, capacity = self.kernel, min(capacity, self.n)
        if kernel.matrix is not None and not self._is_checked:
            kernel.check()  # Unlike greedy's, these picks could be any rows.
            self._is_checked = True
        scoring = Problem(kernel, Constraints(self.n, None)).scoring(
            kernel.rank_floor, by_cost=False
        )
        bonus, size, value = read_only(self._bonus), np.zeros(1, np.int64), np.zeros(1)
        if is_on_arrays() or not self.compiled:
            held = capacity if kernel.reads_by_row else 0
            require_memory(8.0 * (capacity**2 + held * self.n), f"{capacity:,} picks", "lower k")
            arrays = np.zeros((capacity, capacity)), np.empty((held, self.n))
            picks = np.empty(capacity, np.int64)
            return _StateOnArrays(kernel, scoring, bonus, picks, size, *arrays, value)
        store = TriangularStore(kernel, capacity, may_stop_early=False)
        greedy = new_state(read_only(kernel.base_diagonal + kernel.ridge), capacity)
        store.start_over(greedy)
        greedy = greedy._replace(priority=np.empty(0, np.int64))
        return LogDetState(
            greedy, scoring, store.updater, bonus, new_scratch(1).buffer, size, value
        )

    def fast_greedy(self, constraints: Constraints, progress: Progress) -> Selection:
        problem = self._problem(constraints)
        return as_selection(problem, greedy_picks(problem, progress))

    def fast_refine(self, selection: Selection, constraints: Constraints) -> Selection | None:
        problem, quiet = self._problem(constraints), Progress(None, False)
        picks = greedy_picks(problem._replace(forced=selection.indices), quiet)
        return as_selection(problem, refined_picks(problem, picks, quiet))

    def upper_bound(
        self, selection: Selection, constraints: Constraints, progress: bool | None
    ) -> float:
        problem = self._problem(constraints)
        replay = problem._replace(
            constraints=problem.constraints._replace(k=len(selection)), forced=selection.indices
        )
        picks = greedy_picks(replay, Progress(None, False))
        return max(selection.value, certificate.upper_bound(problem, picks, progress))

    def with_scores(self, scores: Floats) -> "LogDet | None":
        if scores.max(initial=0.0) == np.inf:  # They overflowed on the way to these units.
            return None
        scored, is_barred = copy.copy(self), scores == -np.inf
        scored.reserved = np.union1d(self.reserved, np.flatnonzero(is_barred))
        finite = np.where(is_barred, scores.max(initial=0.0), scores)
        scored._scores = finite if self._scores is None else self._scores + finite
        scored._bonus = self._bonus + scores
        scored.monotone = scored._never_loses()
        return scored

    def adding_cost(self, count: int) -> float:
        return count * (self.gain_cost + count * (self.kernel.entry_cost + count / 3) / 2)

    def _never_loses(self) -> bool:
        ridge = self.kernel.ridge  # No residual is below it.
        return ridge > 0 and bool(np.all(self._bonus >= -math.log(ridge)))

    def _problem(self, constraints: Constraints) -> Problem:
        plain = Problem.for_map(self.kernel, constraints)
        if self._scores is None:
            return plain
        scored = plain._replace(bonus=self._scores + (plain.bonus if plain.bonus.size else 0))
        shift = 0.0 if plain.stops_at_baseline else scored.lowest_bonus - plain.lowest_bonus
        return scored._replace(baseline=plain.baseline + shift)


@compiled_methods
class LogDetState(NamedTuple):
    greedy: GreedyState
    scoring: Scoring
    factor: Triangular
    bonus: Floats  # (n,), −inf for a quality of 0
    buffer: Floats
    candidate: Indices  # (1,)
    log_det: Floats  # (1,)

    def gain(self, item: int) -> float:
        if self.log_det[0] == -np.inf:
            return -np.inf
        residual = max(_residual(self, item), self.scoring.ridge)
        return self.bonus[item] + math.log(residual) if residual > 0 else -np.inf

    def add(self, item: int) -> None:
        self.log_det[0] += self.gain(item)
        if self.log_det[0] > -np.inf:
            _append(self, item)

    def current_value(self) -> float:
        return self.log_det[0]


class _StateOnArrays(NamedTuple):
    """The same state in NumPy. It works each gain out afresh, from the picks' inverse factor."""

    kernel: Kernel
    scoring: Scoring
    bonus: Floats
    picks: Indices
    size: Indices  # (1,)
    inverse: Floats  # (capacity, capacity), lower triangular
    rows: Floats  # (capacity, n), the picks' rows of a kernel that is read by rows
    log_det: Floats  # (1,)

    def gain(self, item: int) -> float:
        with np.errstate(divide="ignore"):
            logs = np.log(self._regressed(np.ravel(item))[0] * (self.log_det[0] > -np.inf))
        return self.bonus[item] + logs.reshape(np.shape(item))

    def add(self, item: int) -> None:
        self.log_det[0] += self.gain(item)
        if self.log_det[0] > -np.inf:
            step, (residual, weights) = self.size[0], self._regressed(np.array([item]))
            self.inverse[step, : step + 1] = np.append(-weights, 1) / np.sqrt(residual)
            if self.kernel.reads_by_row:
                self.rows[step] = self.kernel.row(int(item))
            self.picks[step], self.size[0] = item, step + 1

    def current_value(self) -> float:
        return self.log_det[0]

    def _regressed(self, items: Indices) -> tuple[Floats, Floats]:
        """Return the items' residuals, as `Triangular.confirm` does, and their weights."""
        kernel, scoring, step = self.kernel, self.scoring, self.size[0]
        picks, inverse = self.picks[:step], self.inverse[:step, :step]
        is_stored = kernel.reads_by_row or not step
        factor = inverse @ (
            self.rows[:step, items] if is_stored else kernel.base_block(picks, items)
        )
        variance, weights = kernel.base_diagonal[items] + kernel.ridge, inverse.T @ factor
        residual = variance - np.square(factor).sum(axis=0)
        size = variance + (kernel.base_diagonal[picks] + kernel.ridge) @ np.square(weights)
        floor, is_clear = kernel.rank_floor, residual > math.sqrt(kernel.rank_floor) * variance
        if scoring.negative_floor < math.inf and np.any(
            residual < -scoring.negative_floor * size - floor * scoring.unit
        ):
            raise ValueError(_INDEFINITE)
        return np.maximum(residual * (is_clear | (residual > floor * size)), kernel.ridge), weights


@jit_in_place
def _residual(state: LogDetState, item: int) -> float:
    greedy = state.greedy
    if greedy.seen[item] < greedy.made[0]:
        state.candidate[0] = item
        state.factor.catch_up(greedy, state.candidate, greedy.seen[item], state.buffer)
        greedy.seen[item] = greedy.made[0]
    residual = state.factor.confirm(greedy, state.scoring, item)
    if math.isnan(residual):
        raise ValueError(_INDEFINITE)
    return residual


@jit_in_place
def _append(state: LogDetState, item: int) -> None:
    greedy = state.greedy
    state.factor.append_pick(greedy, item, _residual(state, item))
    greedy.picks[greedy.made[0]] = item
    greedy.made[0] += 1
