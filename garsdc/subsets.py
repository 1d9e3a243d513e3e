"""`select_subset`: the divide-and-conquer scheme that the paper's proofs analyse."""

from concurrent.futures import Executor
from dataclasses import dataclass

import submodular as sm
from submodular.core.checks.arguments import Seed, as_count, as_flag
from submodular.objectives.base import require_objective

_MOST_ITEMS_TO_MEASURE = 20


@dataclass(frozen=True, eq=False)
class SubsetResult(sm.SearchResult):
    """A `SearchResult` with what the ratios prove, as shares of the optimum, or `None`.

    Attributes
    ----------
    partition_bound : float or None
        Eq. 8: some part holds a set that is worth this share.
    guarantee : float or None
        Eq. 9: `value` is at least this share.
    """

    partition_bound: float | None = None
    guarantee: float | None = None


def select_subset(
    f: sm.Objective,
    k: int,
    *,
    parts: int = 4,
    max_evaluations: int | None = None,
    executor: Executor | None = None,
    rng: Seed = None,
    measure_ratios: bool = False,
    progress: bool | None = None,
) -> SubsetResult:
    """Split the items, evolve a subset on each part, merge, evolve again and keep the best.

    Parameters
    ----------
    f : submodular.Objective
        Any objective, `dpp_greedy.LogDet` included.
    k : int
        The most items to choose; for a log-determinant, exactly k.
    parts : int
    max_evaluations : int, optional
        The most values and gains of `f` to compute, over both rounds. Below
        3 · k · (n + parts) the parts cannot start from greedy, and no `guarantee` is claimed.
    executor : concurrent.futures.Executor, optional
        Runs the parts in parallel. It does not change the result.
    rng : seed or numpy.random.Generator, optional
    measure_ratios : bool
        Find γ and α by enumeration, outside `max_evaluations`, for up to 20 items. Otherwise
        the bounds use what `f` declares or can prove.
    progress : bool, optional
        By default a bar appears on a terminal after two seconds.

    References
    ----------
    Liang et al. (2022), supplement, sections B and C.

    Examples
    --------
    >>> f = sm.Modular([1.0, 5.0, 2.0, 4.0, 3.0, 0.5])
    >>> result = select_subset(f, 2, parts=2, rng=0)
    >>> sorted(result.indices.tolist()), result.value, round(result.guarantee, 3)
    ([1, 3], 9.0, 0.316)
    """
    require_objective(f)
    k = as_count(k, "k")
    if as_flag(measure_ratios, "measure_ratios") and f.n > _MOST_ITEMS_TO_MEASURE:
        raise ValueError(
            "measure_ratios enumerates every subset, so it takes at most "
            f"{_MOST_ITEMS_TO_MEASURE} items; f has {f.n}"
        )
    if measure_ratios and f.exact_size:
        raise ValueError(
            f"measure_ratios does not apply to {f!r}: the bounds need sets of different sizes "
            "to be comparable, which those of a log-determinant are not"
        )
    found = sm.maximize(
        f,
        k,
        method="two_round",
        inner="pareto",
        parts=parts,
        max_evaluations=max_evaluations,
        executor=executor,
        rng=rng,
        progress=progress,
    )
    assert isinstance(found, sm.SearchResult)
    partition_bound, guarantee = _bounds(f, k, found, measure_ratios, max_evaluations)
    return SubsetResult(**vars(found), partition_bound=partition_bound, guarantee=guarantee)


def _bounds(
    f: sm.Objective, k: int, found: sm.SearchResult, measure: bool, max_evaluations: int | None
) -> tuple[float | None, float | None]:
    empty_value = found.value - found.gains.sum()
    if k == 0 or f.n == 0 or f.exact_size or empty_value < 0:
        return None, None
    alpha: sm.Ratio | float
    gamma: sm.Ratio | float
    least_gamma: sm.Ratio | float
    if measure:
        alpha, gamma = sm.alpha_ratio(f), sm.gamma_ratio(f, [], k)
        least_gamma = sm.least_gamma_ratio(f, found.parts, k)
    else:
        alpha = float(f.submodular)
        gamma = least_gamma = f.gamma_floor() if f.monotone else alpha
    parts = len(found.parts)
    # Eq. 9 holds for Pareto search only on average, but always for the greedy run that seeds it.
    # This budget gives each part twice what greedy needs; with less, its steps may be sampled.
    starts_from_greedy = max_evaluations is None or max_evaluations >= 3 * k * (f.n + parts)
    guarantee = 0.0
    if f.monotone and starts_from_greedy:
        guarantee = sm.two_round_guarantee(alpha, gamma, least_gamma, parts, k)
    return sm.partition_guarantee(alpha, gamma, parts, k) or None, guarantee or None
