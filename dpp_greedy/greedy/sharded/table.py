"""A run over a few rows: the picks so far, and after them any candidates.

The driver picks from such a table. Each shard keeps one too, and repeats the picks in it.
"""

import numpy as np

from dpp_greedy.greedy.picker import Picker
from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.refresh import CompiledRun, open_all
from dpp_greedy.greedy.repeats import remember_picks
from dpp_greedy.greedy.rules.base import StoreNeeds
from dpp_greedy.greedy.scoring import Scoring
from dpp_greedy.greedy.state import Floats, Integers, new_state
from submodular.core.checks.arrays import NO_FLOATS, NO_INTEGERS
from submodular.core.constraints import restricted
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import HostRows, Matrix
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.rows import DenseRows, narrow_view, squared_norms
from submodular.core.kernels.similarities import Similarity


class RowBlock(HostRows):
    """Some rows of a source, which keep its dtype however few they are, and so compile once."""

    def __init__(self, rows: Matrix, name: str = "X", norms: Floats | None = None) -> None:
        super().__init__(rows, name)
        self._compiled, self._norms = DenseRows(narrow_view(self.held)), norms

    def __reduce__(self) -> tuple[type, tuple[Matrix, str]]:
        return RowBlock, (self.held, self.name)

    def squared_norms(self) -> Floats:
        if self._norms is None:
            self._norms = squared_norms(self.compiled, self.shape[0])
        return self._norms


def kernel_on(block: RowBlock, like: Kernel) -> Kernel:
    similarity: Similarity = like.similarity  # type: ignore[assignment]
    return FeatureKernel(block, similarity, ridge=like.ridge)


def scoring_of(scoring: Scoring, items: Integers | slice) -> Scoring:
    """Return the scoring of these items, numbered from 0."""
    bonus, per_cost = (x[items] if x.size else x for x in (scoring.bonus, scoring.per_cost))
    return scoring._replace(bonus=bonus, per_cost=per_cost)


class HeldRows(Picker):
    """The problem's kernel holds only the data's most extreme rows."""

    def __init__(self, problem: Problem, by_cost: bool, no_rows: Matrix) -> None:
        constraints = problem.constraints
        needs = StoreNeeds(constraints.n, problem.most_picks, is_portable=True)
        super().__init__(problem, problem.rule.store(problem.kernel, needs))
        self.scoring = problem.scoring(self.store.rank_floor, by_cost)
        self.whole_allowance = constraints.after(problem.forced)
        self.indices, self.rows = NO_INTEGERS, no_rows
        self._state = new_state(NO_FLOATS, problem.most_picks)
        self.hold(NO_INTEGERS, no_rows)

    def hold(self, indices: Integers, rows: Matrix) -> Integers:
        """Put these items in the place of the last candidates, and return their places."""
        old, made = self._state, int(self._state.made[0])
        self.indices = indices = np.concatenate([self.indices[old.picks[:made]], indices])
        self.rows = np.concatenate([self.rows[old.picks[:made]], rows])
        self.kernel = kernel = kernel_on(RowBlock(self.rows), self.problem.kernel)
        state = new_state(self.problem.rule.start(kernel, kernel.base_diagonal), 0)
        self._state = state = state._replace(picks=old.picks, pivots=old.pivots, made=old.made)
        state.picks[:made] = np.arange(made)
        scoring = scoring_of(self.scoring, indices)
        self.store.updater = self.store.updater_on(kernel, kernel)
        self._start_run(kernel, state, scoring, restricted(self.whole_allowance, indices))
        open_all(state, scoring)
        remember_picks(self.run.repeats, state.picks[:made])
        state.seen[:] = self.store.merged
        return np.arange(made, len(indices))

    def frozen_run(self) -> CompiledRun:
        """Return the run as it stands, which later picks leave alone."""
        state, repeats = self.run.state, self.run.repeats
        return self.run._replace(
            state=state._replace(made=state.made.copy()),
            repeats=repeats._replace(slots=repeats.slots.copy()),
        )

    def _in_callers_data(self, items: Integers) -> Integers:
        return self.indices[items]
