"""Pareto search (POSS, Qian et al. 2015), with restarts and children evaluated in batches (PPOSS).

The first restart begins from greedy's prefixes, so more evaluations can only improve on greedy.
"""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from submodular.core.checks.arrays import NO_INTEGERS
from submodular.core.constraints import Constraints, open_items
from submodular.core.native.threads import map_tasks
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason
from submodular.objectives.base import Objective
from submodular.objectives.states import WORK_PER_CALL, Cursor, Floats, Indices
from submodular.optimisers.archive import Archive, compiled_admit, compiled_breed, evolve
from submodular.optimisers.greedy import with_minimums
from submodular.optimisers.run import Run, as_selection, best_of, wants_all_k, while_allowed
from submodular.optimisers.sampled import best_of_samples

_RESTARTS, _MOST_RESTARTS = 16, 1000
# By default the search stops after so many multiply-adds: a few seconds, if it is compiled.
_DEFAULT_WORK = 1e10


@dataclass(frozen=True, eq=False)
class SearchResult(Selection):
    """A `Selection` from Pareto search or the two-round scheme.

    Attributes
    ----------
    evaluations : int or None
        How many values and gains were computed. For a `SetFunction`, how often it was called.
        None for two greedy rounds, which keep no count.
    parts : tuple of int64 arrays
        How the two-round scheme split the eligible items.
    """

    evaluations: int | None = None
    parts: tuple[Indices, ...] = ()


def pareto_search(
    f: Objective,
    constraints: Constraints,
    rng: np.random.Generator,
    *,
    max_evaluations: int | None = None,
    restarts: int | None = None,
    batch_size: int = 4,
    executor: Executor | None = None,
    progress: bool | None = False,
) -> SearchResult:
    """Search within `max_evaluations`, which must be at least 1; `maximize` has the options."""
    greedy_runs = partial(_greedy_runs, f, constraints, rng, max_evaluations, executor)
    gains = f.n * constraints.most_picks
    runs = f.on_either_engine(greedy_runs, gains, 2e-6 * gains, rng)
    best = best_of(f, constraints, [with_minimums(f, constraints, run.selection()) for run in runs])
    spent, start = sum(run.cursor.evaluations for run in runs), runs[0].start_value
    n, k = len(open_items(constraints.start())), constraints.most_picks
    if n and k:
        length = math.ceil(2 * math.e * min(k, n) ** 2 * n)
        if max_evaluations is None:
            affordable = int(_DEFAULT_WORK / _evaluation_cost(f, runs[0].cursor, k))
            total = min((restarts or _RESTARTS) * length, affordable)
        else:
            total = max(0, max_evaluations - spent - k)  # The winner's gains need up to k more.
        restarts = min(restarts or min(max(1, total // length), _MOST_RESTARTS), total)
        searches = [
            _Restart(f, constraints, start, batch_size, int(seed), (total + index) // restarts)
            for index, seed in enumerate(rng.integers(2**63, size=restarts))
        ]
        if searches:
            searches[0].planted = [run.selection() for run in runs]
            with Progress(total, progress, "evaluation") as bar:
                found = _complete(searches, executor, bar)
            by_size = wants_all_k(f, constraints)
            indices, value = max(found, key=lambda one: (by_size * len(one[0]), one[1]))
            spent += total
            if set(indices.tolist()) != set(best.indices.tolist()):
                describe = partial(_describe, f, constraints, indices, start, value)
                described = f.on_either_engine(describe, k)
                best = best_of(f, constraints, [best, with_minimums(f, constraints, described)])
                spent += len(described) - (len(indices) > 0)
    reason = best.stop_reason
    if reason in (StopReason.RANK, StopReason.NO_GAIN) and spent + 1 >= (max_evaluations or np.inf):
        reason = StopReason.BUDGET
    return SearchResult(best.indices, best.gains, best.value, reason, evaluations=spent)


def _greedy_runs(
    f: Objective,
    constraints: Constraints,
    rng: np.random.Generator,
    max_evaluations: int | None,
    executor: Executor | None,
) -> list[Run]:
    """Run greedy; on samples, if it would otherwise take over half of the evaluations."""
    runs, left = [], max_evaluations or math.inf
    orders = (False,) if constraints.budget is None else (True, False)
    sample_size = min(f.n, max(1, left / (2 * len(orders) * max(1, constraints.most_picks))))
    for by_cost in orders:
        if left:
            pooled = (
                None if executor is None or f.compiled else _PooledCursor(executor, f, constraints)
            )
            runs.append(run := Run(f, constraints, by_cost, cursor=pooled))
            best_of_samples(run, Progress(None, False), rng, int(sample_size), left)
            left -= run.cursor.evaluations
    return runs


class _PooledCursor(Cursor):
    """Computes a Python objective's gains on an executor."""

    def __init__(self, executor: Executor, f: Objective, constraints: Constraints) -> None:
        self._executor, self._f, self._members = executor, f, NO_INTEGERS
        super().__init__(f, constraints.most_picks, constraints.given)

    def add(self, items: Indices) -> None:
        self._members = np.append(self._members, items)
        super().add(items)

    def gains(self, items: Indices) -> Floats:
        self.evaluations += len(items)
        sets = [np.append(self._members, item) for item in items]
        return np.fromiter(self._executor.map(self._f, sets), float) - self.value()


@dataclass
class _Restart:
    """One restart. It can be pickled until it has begun."""

    f: Objective
    constraints: Constraints
    start_value: float
    batch_size: int
    seed: int
    left: int
    planted: Sequence[Selection] = ()

    @cached_property
    def archive(self) -> Archive:
        by_size = wants_all_k(self.f, self.constraints)
        archive = Archive.empty(
            self.constraints, by_size, self.start_value, self.batch_size, self.seed
        )
        for selection in self.planted:
            archive.plant(selection.indices, self.start_value + selection.gains.cumsum())
        return archive

    def advance(self, executor: Executor | None = None) -> None:
        """Do a fraction of a second's work, or one batch of a Python objective."""
        f, archive, given = self.f, self.archive, self.constraints.given
        if f.compiled:
            cursor = Cursor(f, archive.sets.shape[1], given)
            batches = WORK_PER_CALL / (self.batch_size * _evaluation_cost(f, cursor, archive.limit))
            count = min(self.left, self.batch_size * math.ceil(batches))
            cursor.call(evolve, cursor.snapshot(), archive, count)
        else:
            count = min(self.left, self.batch_size)
            compiled_breed(archive, count)
            sets = [
                np.concatenate([given, archive.sets[slot, : archive.sizes[slot]]])
                for slot in range(1, count + 1)
            ]
            archive.worth[1 : count + 1] = list(executor.map(f, sets) if executor else map(f, sets))
            compiled_admit(archive, count)
        self.left -= count

    def finish(self) -> tuple[Indices, float]:
        while self.left:
            self.advance()
        found = self.archive.best_set()
        del self.archive
        return found


def _complete(
    searches: list[_Restart], executor: Executor | None, progress: Progress
) -> list[tuple[Indices, float]]:
    """Return each search's best set. Compiled searches run side by side, others in turn."""
    found, compiled = [], searches[0].f.compiled
    total = sum(search.left for search in searches)
    if compiled and executor is not None:
        for best in executor.map(_Restart.finish, searches):
            found.append(best)
            progress.update(total * len(found) // len(searches))
        return found
    done, width = 0, _RESTARTS if compiled else 1
    for first in range(0, len(searches), width):
        wave = searches[first : first + width]
        done += sum(search.left for search in wave)
        while busy := [search for search in wave if search.left]:
            map_tasks(lambda index: busy[index].advance(executor), len(busy))
            progress.update(done - sum(search.left for search in wave))
        found += [search.finish() for search in wave]
    return found


def _describe(
    f: Objective, constraints: Constraints, indices: Indices, start: float, value: float
) -> Selection:
    """Find the gains of a set whose value is known, at one evaluation for each other prefix.

    For an exact size, where more items cannot hurt, they are added up to k.
    """
    known = len(indices)
    if f.monotone and wants_all_k(f, constraints):
        indices = while_allowed(constraints, indices, open_items(constraints.after(indices)))
    cursor, values = Cursor(f, len(indices), constraints.given), [start]
    for size in range(1, len(indices) + 1):
        cursor.add(indices[size - 1 : size])
        values.append(value if size == known else cursor.value())
    return as_selection(f, constraints, indices, np.diff(values), start)


def _evaluation_cost(f: Objective, cursor: Cursor, k: int) -> float:
    """Return the multiply-adds in one value, with going back to the starting set."""
    if not f.compiled:
        return f.gain_cost
    return 1000 + f.adding_cost(k) + sum(map(len, cursor.snapshot().live)) / 4
