"""The two-round scheme: solve on random parts, then on the union of their answers.

With greedy it is GreeDi (Mirzasoleiman et al. 2013), and with Pareto search DPOSS (Qian et al.
2018). Every part is scored by the whole objective.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from submodular.core.constraints import Constraints, open_items
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason
from submodular.objectives.base import Objective
from submodular.objectives.states import Indices
from submodular.optimisers.greedy import greedy_selection, with_minimums
from submodular.optimisers.pareto import SearchResult, pareto_search
from submodular.optimisers.run import best_of, unconstrained_stop


def two_round(
    f: Objective,
    constraints: Constraints,
    rng: np.random.Generator,
    *,
    parts: int = 4,
    inner: str = "greedy",
    max_evaluations: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = False,
    **search_options: Any,
) -> SearchResult:
    """Return the best of the parts' answers and the union's; `maximize` has the options.

    The parts share three quarters of `max_evaluations`, and the union has all that they leave.
    """
    eligible = rng.permutation(open_items(constraints.start()))
    parts = max(1, min(parts, len(eligible)))
    if max_evaluations is not None and max_evaluations <= parts:
        raise ValueError(
            f"max_evaluations must exceed the number of parts, {parts}; got {max_evaluations}"
        )
    split = tuple(np.sort(part) for part in np.array_split(eligible, parts))
    *streams, last_stream = map(np.random.default_rng, rng.integers(2**63, size=parts + 1))
    solve: Callable[..., Selection] = partial(_solve, f, constraints, inner, **search_options)
    share = max_evaluations and max(1, 3 * max_evaluations // (4 * parts))
    apply: Callable[..., Any] = map if executor is None else executor.map
    with Progress(parts + 1, progress, "part") as bar:
        answers = []
        for answer in apply(partial(solve, max_evaluations=share), split, streams):
            answers.append(answer)
            bar.update(len(answers))
        union = np.concatenate([answer.indices for answer in answers])
        left = max_evaluations and max_evaluations - _evaluations(answers)
        answers.insert(0, solve(union, last_stream, max_evaluations=left, executor=executor))
        bar.update(len(answers))
    best = best_of(f, constraints, [with_minimums(f, constraints, each) for each in answers])
    ran_out = max_evaluations and any(one.stop_reason == StopReason.BUDGET for one in answers)
    reason = StopReason.BUDGET if ran_out else unconstrained_stop(f, constraints)
    return SearchResult(
        best.indices,
        best.gains,
        best.value,
        constraints.stop_reason(best.indices, reason),
        evaluations=_evaluations(answers) if inner == "pareto" else None,
        parts=split,
    )


def _solve(
    f: Objective,
    constraints: Constraints,
    inner: str,
    items: Indices,
    rng: np.random.Generator,
    **search_options: Any,
) -> Selection:
    if inner == "pareto":
        return pareto_search(f, constraints.within(items), rng, **search_options)
    return greedy_selection(f, constraints.within(items))


def _evaluations(answers: list[Any]) -> int:
    return sum(answer.evaluations for answer in answers)
