"""The outer loops of Algorithms 1 and 2."""

import numpy as np

from dpp_greedy.approximate.batches import choose_batch
from dpp_greedy.approximate.methods import Batch, Partitioned
from dpp_greedy.approximate.search import TIE, Search
from dpp_greedy.greedy.certificate import upper_bound
from dpp_greedy.greedy.problem import Picks, Problem
from dpp_greedy.greedy.scoring import DROPPED
from dpp_greedy.greedy.solver import as_selection, refined_picks
from submodular.core.checks.arguments import as_flag
from submodular.core.gpu.runtime import refuse_on_gpu
from submodular.core.kernels import CallableKernel
from submodular.core.progress import Progress
from submodular.core.selection import Selection


def solve_approximately(
    problem: Problem,
    method: Partitioned | Batch,
    rng: int | np.random.Generator | None,
    *,
    refine: bool = False,
    certify: bool = False,
    progress: bool | None = None,
) -> Selection:
    """Return the picks of either solver, with their true gains."""
    refine, certify = as_flag(refine, "refine"), as_flag(certify, "certify")
    if problem.constraints.budget is not None:
        name = type(method).__name__.lower()
        raise ValueError(f"method={name!r} does not take costs and a budget; use method='exact'")
    if problem.kernel.is_cuda and (refine or certify):
        refuse_on_gpu("refine" if refine else "certify")
    with Progress(problem.constraints.k, progress) as bar:
        search = Search(problem, method, np.random.default_rng(rng))
        picks = _greedy(search, problem.constraints.most_picks, bar)
        if isinstance(search.kernel, CallableKernel):  # It has learnt the callback's precision.
            problem = problem._replace(kernel=search.kernel)
        if refine:
            picks = refined_picks(problem, picks, bar)
    return as_selection(problem, picks, bound=upper_bound(problem, picks) if certify else None)


def _greedy(search: Search, most: int, bar: Progress) -> Picks:
    method, added = search.method, 1
    while added and (made := len(search.picks)) < most:
        # The first and last picks go singly: no later batch could make up for the last.
        if isinstance(method, Batch) and method.size <= made < most - method.size:
            _add_batch(search, method, max(method.leaders, method.screened * added))
        else:
            _add_best(search, method.leaders)
        added = len(search.picks) - made
        bar.update(made + added)
    return search.finish()


def _add_best(search: Search, count: int) -> None:
    if search.evaluate_leaders(count) is not None:
        search.take_best()


def _add_batch(search: Search, method: Batch, count: int) -> None:
    least = search.evaluate_leaders(count)
    if least is None:
        return
    priority, made = search.reserve.priority, len(search.picks)
    slots = np.argsort(-priority, kind="stable")[: method.leaders]
    slots = slots[priority[slots] != DROPPED]
    if len(slots) >= method.size:
        items = search.reserve.members[slots]
        gains = search.gains(items)
        # A member joins only while its gain would keep it on the shortlist.
        least = max(least, gains.min() - TIE)
        for place in choose_batch(search.correlations(slots), gains, least, method, search.rng):
            if search.confirm(slots[place]) and search.gains(items[place]) >= least:
                search.take(slots[place])
    if len(search.picks) == made:
        search.take_best()
