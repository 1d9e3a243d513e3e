"""What the ratios prove. Each guarantee is a share of the optimum, OPT, over sets of k items.

A ratio is passed as an exact `Ratio`, or as a number that is known to be on the safe side:
no higher than the true γ or α, and no lower than the true curvature.
"""

import math

from submodular.core.checks.arguments import as_count, as_number
from submodular.ratios import Ratio


def greedy_guarantee(gamma: Ratio | float, curvature: Ratio | float = 1.0) -> float:
    """Return (1 − exp(−κγ)) / κ, the share of OPT that greedy reaches.

    It holds for monotone f with f(∅) ≥ 0.

    Parameters
    ----------
    gamma : Ratio or float
        Alone, `gamma_ratio(f, picks, k)`, which gives Das and Kempe's (2011) 1 − exp(−γ). With
        a curvature, the ratio over all sets, `gamma_ratio(f, range(n), n)`.
    curvature : Ratio or float
        κ, from `curvature(f)`, for the bound of Bian et al. (2017).

    Examples
    --------
    >>> round(greedy_guarantee(1.0), 3), round(greedy_guarantee(1.0, curvature=0.2), 3)
    (0.632, 0.906)
    """
    ratio, bend = _proven(gamma, "gamma"), _proven(curvature, "curvature")
    return -math.expm1(-bend * ratio) / bend if bend > 1e-100 else ratio


def partition_guarantee(alpha: Ratio | float, gamma: Ratio | float, parts: int, k: int) -> float:
    """Return max(α / parts, γ / k): however the items are split, some part holds that share.

    This is Eq. 8 of Liang et al. (2022). It needs f(∅) ≥ 0, but not that f be monotone.

    Parameters
    ----------
    alpha : Ratio or float
        `alpha_ratio(f)`, or 0 if it is unknown.
    gamma : Ratio or float
        `gamma_ratio(f, [], k)`, or 0 if it is unknown.
    parts, k : int
        The number of parts, and the most items in a set.

    Examples
    --------
    >>> partition_guarantee(alpha=0.5, gamma=0.8, parts=2, k=8)
    0.25
    """
    by_parts = _proven(alpha, "alpha", monotone=False) / as_count(parts, "parts", minimum=1)
    by_size = _proven(gamma, "gamma", monotone=False) / as_count(k, "k", minimum=1)
    return max(by_parts, by_size, 0.0)


def two_round_guarantee(
    alpha: Ratio | float, gamma: Ratio | float, least_gamma: Ratio | float, parts: int, k: int
) -> float:
    """Return (1 − exp(−γ_min)) · max(α / parts, γ / k), the two-round scheme's share of OPT.

    This is Eq. 9 of Liang et al. (2022), for monotone f with f(∅) ≥ 0. With greedy in each part
    it always holds; with Pareto search, after `two_round_iterations` on average.

    `least_gamma` is γ_min, from `least_gamma_ratio`. The other parameters are those of
    `partition_guarantee`.

    Examples
    --------
    >>> round(two_round_guarantee(1.0, 1.0, 1.0, parts=2, k=8), 3)
    0.316
    """
    within_part = greedy_guarantee(_proven(least_gamma, "least_gamma"))
    return within_part * partition_guarantee(
        _proven(alpha, "alpha"), _proven(gamma, "gamma"), parts, k
    )


def two_round_iterations(largest_part: int, parts: int, k: int) -> float:
    """Return a bound on the mean iterations until Pareto search meets its guarantee in all parts.

    It is k · (parts + (2e · k · largest_part − 1) · H), with H the harmonic number of `parts`.

    Examples
    --------
    >>> round(two_round_iterations(largest_part=15, parts=4, k=8))
    10888
    """
    from scipy.special import digamma

    size, k = as_count(largest_part, "largest_part", minimum=1), as_count(k, "k", minimum=1)
    harmonic = float(digamma(as_count(parts, "parts", minimum=1) + 1) - digamma(1))
    return k * (parts + (2 * math.e * k * size - 1) * harmonic)


def pareto_miss_probability(n: int, k: int, iterations: int) -> float:
    """Return a bound on the chance that one Pareto search misses (1 − exp(−γ_min)) · OPT.

    It is P[Binomial(iterations, 1 / (2e · k · n)) < k], for monotone f with f(∅) ≥ 0.

    Examples
    --------
    >>> round(pareto_miss_probability(n=60, k=8, iterations=50_000), 4)
    0.0014
    """
    from scipy.special import betaincc

    n, k = as_count(n, "n", minimum=1), as_count(k, "k", minimum=1)
    if as_count(iterations, "iterations") < k:
        return 1.0
    return float(betaincc(k, iterations - k + 1, 1 / (2 * math.e * k * n)))


def _proven(ratio: Ratio | float, name: str, monotone: bool = True) -> float:
    if isinstance(ratio, Ratio):
        if not ratio.exact:
            raise ValueError(
                f"{name} was sampled, so it proves nothing; raise max_evaluations until it is "
                "exact, or pass a proven bound such as spectral_gamma_bound(f)"
            )
        ratio = ratio.value
        if monotone and not 0 <= ratio <= 1:
            raise ValueError(f"{name} is {ratio:g}, so f is not monotone and has no such guarantee")
    return as_number(ratio, name, minimum=0 if monotone else -math.inf, maximum=1)
