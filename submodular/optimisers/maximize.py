"""The one entry point to the optimisers."""

import copy
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from submodular.core.checks.alignment import require_aligned
from submodular.core.checks.arguments import (
    Seed,
    as_choice,
    as_count,
    as_flag,
    as_generator,
    as_number,
)
from submodular.core.constraints import Constraints, PerGroup, parse_constraints
from submodular.core.gpu.runtime import refuse_on_gpu, uses_gpu
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason, gap_in_words, share_in_words
from submodular.objectives.base import Objective, Wrapper, require_objective
from submodular.optimisers.certificates import require_certifiable, upper_bound
from submodular.optimisers.double import double_greedy
from submodular.optimisers.executors import sharing
from submodular.optimisers.greedy import greedy_selection, with_minimums
from submodular.optimisers.lazy import lazy_greedy
from submodular.optimisers.pareto import pareto_search
from submodular.optimisers.plain import plain_greedy
from submodular.optimisers.run import Run, best_of, unless_overflowed, wants_all_k
from submodular.optimisers.sampled import random_greedy, stochastic_greedy
from submodular.optimisers.swaps import refine_by_swaps
from submodular.optimisers.two_round import two_round

_EXACT = {"auto": None, "greedy": plain_greedy, "lazy": lazy_greedy}
_SEARCH_OPTIONS = ("max_evaluations", "restarts", "batch_size")
_OPTIONS = {
    "auto": (),
    "greedy": (),
    "lazy": (),
    "stochastic": ("epsilon",),
    "random": (),
    "double": (),
    "pareto": ("executor", *_SEARCH_OPTIONS),
    "two_round": ("executor", "parts", "inner", *_SEARCH_OPTIONS),
}


def maximize(
    f: Objective,
    k: int | None,
    *,
    method: str = "auto",
    rng: Seed = None,
    given: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    max_per_group: PerGroup | None = None,
    min_per_group: PerGroup | None = None,
    costs: ArrayLike | None = None,
    budget: float | None = None,
    exact_size: bool = False,
    refine: bool = False,
    certify: bool = False,
    device: str | None = None,
    progress: bool | None = None,
    epsilon: float | None = None,
    max_evaluations: int | None = None,
    restarts: int | None = None,
    batch_size: int | None = None,
    parts: int | None = None,
    inner: str | None = None,
    executor: Executor | None = None,
) -> Selection:
    """Choose up to `k` items that make the objective `f` large.

    For a monotone submodular `f` and a size limit, greedy reaches 1 − 1/e of the optimum
    (Nemhauser, Wolsey and Fisher 1978).

    Parameters
    ----------
    f : Objective
        What to maximise.
    k : int or None
        The most items to choose. It stops sooner, with "no_gain", once no item would raise the
        value.
    method : str
        - "auto": exact greedy's picks, by the fastest valid route. Ties go to the lowest index.
        - "greedy", "lazy": the same picks by that very algorithm. "lazy" needs a submodular `f`.
        - "stochastic": the best of a random sample at each step.
        - "random", "double": random greedy and double greedy, for non-monotone functions.
        - "pareto": evolutionary search, which can beat greedy on small problems.
        - "two_round": solve on random parts, then on the union of their answers.
    rng : int or numpy.random.Generator, optional
        A seed fixes the result, whatever the executor. The exact methods draw nothing.
    given, exclude, groups, max_per_group, min_per_group, costs, budget : optional
        The constraints, which the manual's page "Constraints" describes.
    exact_size : bool
        Take all k items, even through gains of 0 or less, as `LogDet` always does.
    refine : bool
        Then swap, add and drop single items until none of that helps.
    certify : bool
        Fill in `upper_bound` and `certificate`. It needs a monotone `f` or a log-determinant.
    device : {"cpu", "cuda"}, optional
        By default, where `f` is. On a GPU there is only `FacilityLocation`, by "auto", "greedy"
        or "lazy"; anything else raises `RuntimeError`.
    progress : bool, optional
        By default a bar appears on a terminal or in a notebook after two seconds.
    epsilon : float, default 0.01
        For "stochastic", which samples (n / k) · log(1 / ε) items a step, and in expectation
        loses at most ε from greedy's guarantee.
    max_evaluations : int, optional
        For Pareto search: the most values and gains to compute, apart from `refine`, `certify`
        and picks that minimums still need. By default, enough for the restarts, up to a few
        seconds of compiled work or 100,000 calls of a `SetFunction`, after one greedy run.
    restarts : int, optional
        For Pareto search. By default, as many runs of 2e · k² · n evaluations as fit, up to
        1,000, or 16 without `max_evaluations`.
    batch_size : int, default 4
        For Pareto search: how many children of one parent are evaluated together.
    parts : int, default 4
        For "two_round".
    inner : {"greedy", "pareto"}, default "greedy"
        For "two_round": what solves each part and the union.
    executor : concurrent.futures.Executor, optional
        Runs the parts of "two_round". In Pareto search it runs a `SetFunction`'s batches, or a
        built-in objective's restarts.

    Returns
    -------
    Selection
        From "pareto" and "two_round", a `SearchResult`.

    Examples
    --------
    >>> from submodular import FacilityLocation
    >>> f = FacilityLocation([[1, 0], [1, 0], [0, 1], [1, 0]])
    >>> result = maximize(f, 2)
    >>> result.indices, result.gains
    (array([0, 2]), array([3., 1.]))
    """
    require_objective(f)
    on_gpu = uses_gpu(device, f)
    options = _check_options(
        as_choice(method, "method", _OPTIONS),
        epsilon=epsilon,
        max_evaluations=max_evaluations,
        restarts=restarts,
        batch_size=batch_size,
        parts=parts,
        inner=inner,
        executor=executor,
    )
    if method == "lazy" and not f.submodular:
        raise ValueError(
            f"method='lazy' is valid only for a submodular objective, and {f!r} is not known to "
            "be one; use method='greedy', or declare a SetFunction with submodular=True"
        )
    if as_flag(exact_size, "exact_size") and k is None:
        raise ValueError("exact_size=True needs a k")
    refine, certify = as_flag(refine, "refine"), as_flag(certify, "certify")
    require_aligned(X=f.row_labels, groups=groups, costs=costs)
    shared = given, exclude, groups, max_per_group, costs, budget
    constraints = parse_constraints(f.n, k, *shared, min_per_group=min_per_group)
    constraints = constraints.without(f.reserved)
    if on_gpu and method not in _EXACT:
        refuse_on_gpu(f"method={method!r}")
    f, constraints, factor = _unwrapped(f.on_device(on_gpu), constraints)
    if certify:
        require_certifiable(f)
    is_log_det = f.exact_size and not f.monotone
    if exact_size:
        f = copy.copy(f)
        f.exact_size = True
    generator = None if rng is None and method in _EXACT else as_generator(rng)

    def job() -> Selection:
        found = _solve(f, constraints, method, generator, progress, options)
        constraints.require_minimums(found.indices)
        if refine:
            found = replace(found, **vars(refine_by_swaps(f, constraints, found, progress)))
        value = unless_overflowed(f, factor * found.value)
        result = replace(found, gains=factor * found.gains, value=value)
        if not certify:
            return result
        bound = factor * float(upper_bound(f, constraints, found, progress))
        words = (
            gap_in_words(value, bound, len(found)) if is_log_det else share_in_words(value, bound)
        )
        return replace(result, upper_bound=bound, certificate=words)

    with f.on_its_device():
        if "pareto" in (method, inner) or executor is not None:
            return job()
        # Roughly how many steps a method takes, and how often it asks for every item's gain.
        picks = f.n if method == "double" else constraints.most_picks
        scans_all = method == "greedy" or (method in ("auto", "random") and not f.submodular)
        passes = (picks if scans_all else 10) + 50 * refine + 20 * certify
        return f.on_either_engine(job, passes * f.n, picks * (1e-4 + 2e-8 * f.n), generator)


def _unwrapped(f: Objective, constraints: Constraints) -> tuple[Objective, Constraints, float]:
    """Turn multiples into a factor, and conditional gains into given items."""
    factor = 1.0
    while isinstance(f, Wrapper) and (len(f.items) or not f.offset):
        given = np.append(np.setdiff1d(f.items, constraints.given), constraints.given)
        factor *= f.factor
        f, constraints = f.inner, constraints._replace(given=given)
    return f, constraints, factor


def _check_options(method: str, **options: Any) -> dict[str, Any]:
    """Return the options that were passed, all of which the method must use."""
    options = {name: value for name, value in options.items() if value is not None}
    for name, value in options.items():
        if name not in _OPTIONS[method]:
            users = " or ".join(repr(other) for other in _OPTIONS if name in _OPTIONS[other])
            raise ValueError(f"{name} applies to method={users}, not to {method!r}")
        if name == "epsilon":
            if not 0 < as_number(value, name) < 1:
                raise ValueError(f"epsilon must be between 0 and 1, got {value}")
        elif name == "inner":
            as_choice(value, name, ("greedy", "pareto"))
        elif name == "executor":
            if not isinstance(value, Executor):
                raise TypeError(f"executor must be a concurrent.futures.Executor, got {value!r}")
        else:
            options[name] = as_count(value, name, minimum=1)
        if method == "two_round" and name in _SEARCH_OPTIONS and options.get("inner") != "pareto":
            raise ValueError(f"{name} applies to method='two_round' only with inner='pareto'")
    return options


def _solve(
    f: Objective,
    constraints: Constraints,
    method: str,
    rng: Seed,
    progress: bool | None,
    options: dict[str, Any],
) -> Selection:
    if method in _EXACT:
        with Progress(constraints.most_picks, progress) as bar:
            return greedy_selection(f, constraints, bar, _EXACT[method])
    rng = as_generator(rng)
    if method in ("pareto", "two_round"):
        search: Callable[..., Selection] = pareto_search if method == "pareto" else two_round
        if "executor" in options:
            options = {**options, "executor": sharing(f, options["executor"])}
        return _tidied(f, constraints, search(f, constraints, rng, progress=progress, **options))
    if method == "double":
        selection = _tidied(f, constraints, double_greedy(f, constraints, rng, progress))
    elif constraints.k is None and constraints.budget is None:
        raise ValueError(f"method={method!r} needs a k or a budget")
    else:
        steps: Callable[..., None] = stochastic_greedy if method == "stochastic" else random_greedy
        with Progress(constraints.most_picks, progress) as bar:
            selection = greedy_selection(f, constraints, bar, partial(steps, rng=rng, **options))
    if constraints.budget is None:
        return selection
    single = Run(f, constraints)
    single.limit = min(single.limit, 1)
    plain_greedy(single, Progress(None, False))
    alone = with_minimums(f, constraints, single.selection())
    if best_of(f, constraints, [selection, alone]) is selection:
        return selection
    # Chance did worse than the best single item, which exact greedy never does.
    return greedy_selection(f, constraints)


def _tidied(f: Objective, constraints: Constraints, selection: Selection) -> Selection:
    """Drop the picks of a set found whole that provably add nothing, and meet the minimums."""
    is_needed = selection.gains != 0
    if not (f.monotone and f.submodular):  # A pick may matter through later ones.
        is_needed = np.logical_or.accumulate(is_needed[::-1])[::-1]
    if not (is_needed.all() or wants_all_k(f, constraints)):
        indices = selection.indices[is_needed]
        reason = constraints.stop_reason(indices, StopReason.NO_GAIN)
        selection = replace(
            selection, indices=indices, gains=selection.gains[is_needed], stop_reason=reason
        )
    return with_minimums(f, constraints, selection)
