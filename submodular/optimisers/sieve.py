"""Sieve streaming: one pass over data that need not fit in memory.

This is Sieve-Streaming++ (Kazemi et al. 2019). Each sieve keeps every row whose gain reaches its
threshold, until it is full, and thresholds too low to matter are dropped as the value grows.
"""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from submodular.core.checks.arguments import as_count, as_number
from submodular.core.checks.arrays import (
    NO_INTEGERS,
    as_indices,
    as_matrix,
    as_weights,
    require_finite,
)
from submodular.core.constraints import Allowance, Constraints, open_items, parse_constraints
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.threads import map_tasks
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason
from submodular.objectives.base import Objective, require_objective
from submodular.objectives.similarities import stack_rows
from submodular.objectives.states import Cursor, State
from submodular.optimisers.greedy import greedy_selection
from submodular.optimisers.run import best_of, best_within_caps, replay, while_allowed

# Rows are sifted so many at a time, so the result does not depend on how they were batched.
_CHUNK = 4096


@dataclass(frozen=True, eq=False)
class StreamSelection(Selection):
    """A `Selection` whose indices count from the stream's first row. `rows` holds those rows."""

    rows: Any = None


@dataclass(frozen=True)
class _Rows:
    """Rows of the stream, in order, with what is known of each."""

    data: Any
    positions: NDArray[np.int64]
    labels: NDArray[np.object_]
    costs: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Any) -> "_Rows":
        return _Rows(*(field[index] for field in vars(self).values()))


class SieveStreaming:
    """Choose `k` rows from a stream of batches, keeping O(k / ε) of them.

    For a monotone submodular objective and no constraint but `k`, the value is at least
    1/2 − ε of the optimum. Greedy on the kept rows then usually comes much closer.

    Parameters
    ----------
    objective : callable
        `objective(rows)` returns a submodular objective over those rows, such as `FeatureBased`.
        A set's value must not depend on the other rows: give `FacilityLocation` its `targets`.
    k : int
        The most rows to choose.
    epsilon : float
        The spacing of the thresholds.
    given, exclude : lists of indices, optional
        As for `maximize`, counted from the stream's first row. A given row guides the sieves
        from when it arrives, so send those first.
    max_per_group, budget : optional
        As for `maximize`. Pass each batch's `groups` and `costs` to `update`.

    Examples
    --------
    >>> from submodular import FeatureBased
    >>> sieve = SieveStreaming(FeatureBased, 2)
    >>> result = sieve.update([[9, 0], [8, 0]]).update([[0, 4]]).result()
    >>> result.indices.tolist(), result.rows.tolist()
    ([0, 2], [[9, 0], [0, 4]])
    """

    def __init__(
        self,
        objective: Callable[[Any], Objective],
        k: int,
        *,
        epsilon: float = 0.1,
        given: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
        max_per_group: int | Mapping[Any, int] | None = None,
        budget: float | None = None,
    ) -> None:
        if isinstance(objective, Objective) or not callable(objective):
            raise TypeError(
                "objective must be a function from rows to an objective, such as the class "
                f"FeatureBased itself; got {objective!r}"
            )
        self._objective, self._k = objective, as_count(k, "k")
        self._step = math.log1p(as_number(epsilon, "epsilon", minimum=1e-3, maximum=0.5))
        self._given = NO_INTEGERS if given is None else as_indices(given, "given", 2**63)
        self._exclude = NO_INTEGERS if exclude is None else as_indices(exclude, "exclude", 2**63)
        self._max_per_group = max_per_group
        self._budget = None if budget is None else as_number(budget, "budget", minimum=0)
        self._sieves: dict[int, NDArray[np.int64]] = {}  # by the threshold's exponent
        self._best_value = 0.0
        self._kept: list[_Rows] = []  # at most one
        self._waiting: list[_Rows] = []
        self._sifted = self.rows_seen = 0

    def update(self, batch: Any, *, groups: Any = None, costs: ArrayLike | None = None) -> Self:
        """Take the next rows, as an array or sparse matrix. After an error, nothing has changed."""
        data = as_matrix(batch, "batch")
        count = data.shape[0]
        require_finite(data, "batch")
        parse_constraints(
            count, self._k, None, None, groups, self._max_per_group, costs, self._budget
        )
        if not count:
            return self
        for earlier in (self._kept + self._waiting)[:1]:
            if data.shape[1] != earlier.data.shape[1]:
                raise ValueError(
                    f"batch must have {earlier.data.shape[1]} columns like the earlier ones, "
                    f"got shape {data.shape}"
                )
        rows = _Rows(
            data,
            self.rows_seen + np.arange(count),
            np.empty(count, object) if groups is None else np.fromiter(groups, object, count),
            np.zeros(count) if costs is None else as_weights(costs, "costs", count),
        )
        trial = copy.copy(self)
        try:
            trial._take(rows)
        except ValueError:
            self._build(rows)  # If a row is at fault, this names it by its place in the batch.
            raise
        vars(self).update(vars(trial))
        return self

    def result(self) -> StreamSelection:
        """Return the best selection so far. More batches may follow."""
        if self._given.max(initial=-1) >= self.rows_seen:
            raise ValueError(
                f"given holds index {self._given.max()}, but only {self.rows_seen} rows came"
            )
        if not self.rows_seen:
            reason = Constraints(0, self._k).stop_reason(NO_INTEGERS, StopReason.EXHAUSTED)
            return StreamSelection(
                NO_INTEGERS.copy(), np.empty(0), 0.0, reason, rows=np.empty((0, 0))
            )
        final = copy.copy(self)
        rows = _stack(self._kept + self._waiting)
        f, constraints = final._sift(rows)
        sets = [np.searchsorted(rows.positions, members) for members in final._sieves.values()]
        candidates = [greedy_selection(f, constraints, Progress(None, False))]
        if sets:
            best_sieve = max(sets, key=lambda items: f(np.append(constraints.given, items)))
            candidates.append(replay(f, constraints, best_sieve))
        best = best_of(f, constraints, candidates)
        chosen = rows[best.indices]
        return StreamSelection(
            chosen.positions, best.gains, best.value, best.stop_reason, rows=chosen.data
        )

    def _take(self, rows: _Rows) -> None:
        """Sift every full chunk. Attributes are rebound, never changed, so a copy stays apart."""
        start = 0
        while (stop := start + self._sifted + _CHUNK - self.rows_seen) <= len(rows):
            self.rows_seen += stop - start
            self._sift(_stack([*self._kept, *self._waiting, rows[start:stop]]))
            start = stop
        if start < len(rows):
            rest = _stack([rows[start:]])  # a copy, since the caller may reuse the buffer
            self._build(rest)  # If the objective refuses a row, the error is about this batch.
            self._waiting, self.rows_seen = [*self._waiting, rest], self.rows_seen + len(rest)

    def _build(self, rows: _Rows) -> Objective:
        f = self._objective(rows.data)
        require_objective(f, "what objective(rows) returns")
        if f.n != len(rows) or not f.submodular:
            raise ValueError(
                f"objective(rows) must return a submodular objective over its {len(rows)} rows, "
                f"got {f!r} with submodular={f.submodular}"
            )
        return f

    def _sift(self, rows: _Rows) -> tuple[Objective, Constraints]:
        """Pass the new ones among `rows` through every sieve, and keep only what is needed."""
        f, k, positions = self._build(rows), self._k, rows.positions
        constraints = parse_constraints(
            f.n,
            k,
            np.flatnonzero(np.isin(positions, self._given)),
            np.flatnonzero(np.isin(positions, self._exclude)),
            None if self._max_per_group is None else rows.labels,
            self._max_per_group,
            None if self._budget is None else rows.costs,
            self._budget,
        ).without(f.reserved)
        items, start = open_items(constraints.start()), Cursor(f, 0, constraints.given)
        alone = np.zeros(f.n)
        alone[items] = start.gains(items)
        self._require_streamable(f, rows, alone)
        # A row that takes more than its share of the budget must gain more in proportion.
        shares = np.maximum(1.0, k * rows.costs / (self._budget or 1))
        new = items[positions[items] >= self._sifted]
        may_exceed_caps = constraints.group.size and (self._given >= self._sifted).any()

        def fill(exponent: int) -> tuple[NDArray[np.int64], float]:
            old = np.searchsorted(positions, self._sieves.get(exponent, NO_INTEGERS))
            if may_exceed_caps:  # A given row that has just come takes a place in its group.
                old = while_allowed(constraints, NO_INTEGERS, old)
            needed = math.exp(exponent * self._step) * shares
            hopeful = new[alone[new] >= needed[new]]
            taken = np.empty(min(k - len(old), len(hopeful)), np.int64)
            cursor = Cursor(f, len(taken), np.append(constraints.given, old))
            count = cursor.call(_fill_sieve, constraints.after(old), hopeful, needed, taken)
            return positions[np.append(old, taken[:count])], cursor.value() - start.value()

        exponents = self._exponents(alone.max())
        if f.compiled:
            filled = map_tasks(lambda index: fill(exponents[index]), len(exponents))
        else:
            filled = list(map(fill, exponents))
        self._best_value = max([self._best_value, *(value for _, value in filled)])
        useful = self._exponents(alone.max())
        self._sieves = {
            exponent: members
            for exponent, (members, _) in zip(exponents, filled, strict=True)
            if exponent in useful
        }
        # The best single rows are kept too, so that k can be returned when gains run out.
        # Each given row that is still to come may push one of them over its cap.
        count = k + int(np.count_nonzero(self._given >= self.rows_seen))
        singles = positions[items[best_within_caps(constraints, items, alone[items])[:count]]]
        # The first row stays in any case, since an objective may need at least one.
        wanted = np.concatenate([positions[:1], self._given, singles, *self._sieves.values()])
        self._kept, self._waiting = [rows[np.flatnonzero(np.isin(positions, wanted))]], []
        self._sifted = self.rows_seen
        return f, constraints

    def _exponents(self, best_alone: float) -> range:
        if best_alone <= 0 or not self._k:
            return range(0)
        lowest = max(self._best_value, best_alone) / (2 * self._k)
        return range(
            math.floor(math.log(lowest) / self._step),
            math.floor(math.log(best_alone) / self._step) + 1,
        )

    def _require_streamable(self, f: Objective, rows: _Rows, alone: NDArray[np.float64]) -> None:
        if f.exact_size and not f.monotone:
            raise ValueError(
                "sieve streaming needs gains that are not negative; "
                "for a log-determinant, use a kernel object with ridge=1"
            )
        row = int(alone.argmax())
        if not math.isclose(f([row]), self._build(rows[[row]])([0]), rel_tol=1e-4):
            raise ValueError(
                "a row's value under objective(rows) depends on the other rows, so batches cannot "
                "be compared; fix the targets, caps and length_scale that the objective uses"
            )


def _stack(blocks: list[_Rows]) -> _Rows:
    data, *others = zip(*(vars(block).values() for block in blocks), strict=True)
    return _Rows(stack_rows(list(data)), *map(np.concatenate, others))


@jit_in_place
def _fill_sieve(state: State, allowance: Allowance, items: Any, needed: Any, taken: Any) -> int:
    count = 0
    for item in items:
        if count == len(taken):
            break
        if allowance.allows(item) and state.gain(item) >= needed[item]:
            state.add(item)
            allowance.take(item)
            taken[count] = item
            count += 1
    return count
