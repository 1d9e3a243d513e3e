"""Choose rows in one pass over data that need not fit in memory."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from submodular.core.checks.alignment import require_aligned
from submodular.core.checks.arguments import as_count, as_number
from submodular.core.checks.arrays import (
    NO_INTEGERS,
    as_indices,
    as_matrix,
    as_real_array,
    require_finite,
)
from submodular.core.constraints import (
    Constraints,
    PerGroup,
    best_allowed,
    open_items,
    parse_constraints,
)
from submodular.core.constraints.groups import per_group, places_in_groups
from submodular.core.kernels.blocks import Matrix
from submodular.core.selection import Selection, StopReason
from submodular.objectives.base import Objective, require_objective
from submodular.objectives.similarities import stack_rows
from submodular.objectives.states import Cursor, Floats, Indices
from submodular.optimisers.greedy import greedy_selection, with_minimums
from submodular.optimisers.run import best_of, replay, while_allowed
from submodular.optimisers.sieves import Sieves

# Rows are sifted so many at a time, so the result does not depend on how they were batched.
_CHUNK = 4096


@dataclass(frozen=True, eq=False)
class StreamSelection(Selection):
    """A `Selection` whose indices count from the stream's first row. `rows` holds those rows."""

    rows: Matrix = None


@dataclass(frozen=True)
class _Rows:
    """Rows of the stream, in order, with what is known of each."""

    data: Matrix
    positions: Indices
    labels: NDArray[np.object_]
    costs: Floats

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
    max_per_group, min_per_group, budget : optional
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
        max_per_group: PerGroup | None = None,
        min_per_group: PerGroup | None = None,
        budget: float | None = None,
    ) -> None:
        if isinstance(objective, Objective) or not callable(objective):
            raise TypeError(
                "objective must be a function from rows to an objective, such as the class "
                f"FeatureBased itself; got {objective!r}"
            )
        self._objective, self._k = objective, as_count(k, "k")
        step = math.log1p(as_number(epsilon, "epsilon", minimum=1e-3, maximum=0.5))
        self._given = NO_INTEGERS if given is None else as_indices(given, "given", 2**63)
        self._exclude = NO_INTEGERS if exclude is None else as_indices(exclude, "exclude", 2**63)
        self._max_per_group, self._min_per_group = max_per_group, min_per_group
        # The sieves know only caps. A batch need not hold any group that a mapping names.
        self._caps: PerGroup | None = None if min_per_group is None else 2**62
        if hasattr(max_per_group, "items") and not hasattr(max_per_group, "__missing__"):
            self._caps = defaultdict(partial(int, 2**62), max_per_group.items())  # type: ignore[union-attr]
        elif max_per_group is not None:
            self._caps = max_per_group
        if budget is not None:
            as_number(budget, "budget", minimum=0)
        self._budget = budget
        self._sieves = Sieves(self._k, step, {})
        self._kept: list[_Rows] = []  # at most one
        self._waiting: list[_Rows] = []
        self._sifted = self.rows_seen = 0

    def update(self, batch: Matrix, *, groups: Any = None, costs: ArrayLike | None = None) -> Self:
        """Take the next rows, as an array or sparse matrix. After an error, nothing has changed."""
        require_aligned(batch=batch, groups=groups, costs=costs)
        data = as_matrix(batch, "batch")
        count = data.shape[0]
        require_finite(data, "batch")
        parse_constraints(count, self._k, None, None, groups, self._caps, costs, self._budget)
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
            np.zeros(count) if costs is None else as_real_array(costs, "costs"),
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
        rows = _stack(self._kept + self._waiting)
        f = self._build(rows)
        seconds = 3e-4 * len(rows) / self._sieves.step  # Arrays take one gain at a time here.
        return f.on_either_engine(lambda: copy.copy(self)._choose(f, rows), 10 * f.n, seconds)

    def _choose(self, f: Objective, rows: _Rows) -> StreamSelection:
        self._sift(f, rows)
        constraints = self._constraints(f, rows, self._max_per_group, self._min_per_group)
        sets = [np.searchsorted(rows.positions, each) for each in self._sieves.members.values()]
        candidates = [greedy_selection(f, constraints, pads=True)]
        if sets:
            best_sieve = max(sets, key=lambda items: f(np.append(constraints.given, items)))
            sieved = replay(f, constraints, while_allowed(constraints, NO_INTEGERS, best_sieve))
            candidates.append(with_minimums(f, constraints, sieved))
        best = best_of(f, constraints, candidates)
        constraints.require_minimums(best.indices)
        chosen = rows[best.indices]
        return StreamSelection(
            chosen.positions, best.gains, best.value, best.stop_reason, rows=chosen.data
        )

    def _take(self, rows: _Rows) -> None:
        """Sift every full chunk. Attributes are rebound, never changed, so a copy stays apart."""
        start = 0
        while (stop := start + self._sifted + _CHUNK - self.rows_seen) <= len(rows):
            self.rows_seen += stop - start
            chunk = _stack([*self._kept, *self._waiting, rows[start:stop]])
            self._sift(self._build(chunk), chunk)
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

    def _sift(self, f: Objective, rows: _Rows) -> None:
        """Pass the new ones among `rows` through every sieve, and keep only what is needed."""
        constraints, positions = self._constraints(f, rows, self._caps), rows.positions
        items, alone = open_items(constraints.start()), np.zeros(f.n)
        alone[items] = Cursor(f, 0, constraints.given).gains(items)
        self._require_streamable(f, rows, alone)
        self._sieves = self._sieves.after(f, constraints, positions, self._sifted, alone)
        # The best single rows are kept too, so that k can be returned when gains run out.
        # Each given row that is still to come may push one of them over its cap.
        count = self._k + int(np.count_nonzero(self._given >= self.rows_seen))
        singles = positions[
            items[best_allowed(constraints._replace(k=count, budget=None), items, alone[items])]
        ]
        # The first row stays in any case, since an objective may need at least one.
        reserves = positions[self._reserves(constraints, alone, rows.costs)]
        sieved = self._sieves.members.values()
        wanted = np.concatenate([positions[:1], self._given, singles, reserves, *sieved])
        self._kept, self._waiting = [rows[np.flatnonzero(np.isin(positions, wanted))]], []
        self._sifted = self.rows_seen

    def _constraints(
        self, f: Objective, rows: _Rows, most: PerGroup | None, fewest: PerGroup | None = None
    ) -> Constraints:
        return parse_constraints(
            f.n,
            self._k,
            np.flatnonzero(np.isin(rows.positions, self._given)),
            np.flatnonzero(np.isin(rows.positions, self._exclude)),
            None if self._caps is None else rows.labels,
            most,
            None if self._budget is None else rows.costs,
            self._budget,
            min_per_group=fewest,
        ).without(f.reserved)

    def _reserves(self, constraints: Constraints, alone: Floats, costs: Floats) -> Indices:
        """Return each group's best and cheapest rows for its minimum, and one if a cap names it."""
        if self._caps is None:
            return NO_INTEGERS
        group, labels = constraints.group, constraints.minimums.labels
        fewest = 0 if self._min_per_group is None else self._min_per_group
        counts = np.array(per_group(fewest, "min_per_group", labels, 0)[0])
        if self._max_per_group is not None and self._caps is not self._max_per_group:
            caps = per_group(self._max_per_group, "max_per_group", labels, -1)[0]
            counts = np.maximum(counts, np.array(caps) >= 0)
        is_barred = ~constraints.start().free
        orders = [np.lexsort((key, is_barred)) for key in (-alone, costs)]
        return np.concatenate(
            [order[places_in_groups(group[order]) < counts[group[order]]] for order in orders]
        )

    def _require_streamable(self, f: Objective, rows: _Rows, alone: Floats) -> None:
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
