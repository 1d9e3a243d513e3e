"""The ratios as users ask for them: exact where that is affordable, and sampled beyond."""

from collections.abc import Iterable
from dataclasses import replace

from numpy.typing import ArrayLike

from submodular.core.checks.arguments import Seed, as_count
from submodular.core.checks.arrays import as_indices
from submodular.objectives.base import Objective
from submodular.objectives.states import Indices
from submodular.ratios.exact import last_to_first_gain_term, least_gain_term, least_gamma_term
from submodular.ratios.sampled import sampled_gain_term, sampled_gamma_term
from submodular.ratios.terms import Ratio, Survey

MAX_EVALUATIONS, SAMPLES = 2**20, 2000
_ONE = Ratio(1.0, exact=True, witness=None)


def gamma_ratio(
    f: Objective | ArrayLike,
    subset: ArrayLike,
    size: int,
    *,
    max_evaluations: int = MAX_EVALUATIONS,
    samples: int = SAMPLES,
    rng: Seed = 0,
    progress: bool | None = None,
) -> Ratio:
    """Return Das and Kempe's submodularity ratio γ of `f`.

    It is the least of Σ_{v ∈ M} f(v | W) / (f(W ∪ M) − f(W)), over W ⊆ `subset` and sets M of
    at most `size` other items. Terms without a positive denominator are skipped, and an empty
    minimum is 1. For monotone `f` it lies in [0, 1], and is 1 if `f` is submodular.

    Parameters
    ----------
    f : Objective, or array of 2**n values
        In an array, the value of a set S stands at Σ_{i ∈ S} 2**i.
    subset : indices
        The set whose subsets are conditioned on, such as greedy's picks.
    size : int
        The most items in M.
    max_evaluations : int
        The ratio is exact if it depends on no more sets than this; the default covers any call
        with n ≤ 20. Beyond, it is sampled, or 1 if `f` declares itself submodular. An array
        is always enumerated.
    samples : int
        How many terms a sampled ratio tries.
    rng : int, Generator or None
        Seeds the sampling.
    progress : bool, optional
        Whether to draw a bar. By default it appears on a terminal after two seconds.

    Examples
    --------
    Two items are worth 1 each, and 4 together:

    >>> gamma_ratio([0, 1, 1, 4], subset=[], size=2)
    Ratio(value=0.5, exact=True, witness=((), (0, 1)))
    """
    survey = Survey(f, max_evaluations, samples, rng, progress)
    subset = as_indices(subset, "subset", survey.n)
    return _gamma(survey, subset, as_count(size, "size"), len(subset))


def least_gamma_ratio(
    f: Objective | ArrayLike,
    parts: Iterable[ArrayLike],
    k: int,
    *,
    max_evaluations: int = MAX_EVALUATIONS,
    samples: int = SAMPLES,
    rng: Seed = 0,
    progress: bool | None = None,
) -> Ratio:
    """Return γ_min: the least `gamma_ratio(f, U, k)` over sets U of under `k` items in one part.

    `parts` holds each part's indices; pass `[range(n)]` for a search that is not divided. The
    other parameters are those of `gamma_ratio`, and apply to each part.

    Examples
    --------
    >>> least_gamma_ratio([0, 1, 1, 4], parts=[[0], [1]], k=2).value
    0.5
    """
    survey, k = Survey(f, max_evaluations, samples, rng, progress), as_count(k, "k")
    if not isinstance(parts, Iterable):
        raise TypeError(f"parts must be a list of index lists, got {parts!r}")
    subsets = [as_indices(part, "each part", survey.n) for part in parts]
    ratios = [_gamma(survey, subset, k, k - 1) for subset in subsets]
    least = min(ratios, key=lambda ratio: ratio.value, default=_ONE)
    return replace(least, exact=all(ratio.exact for ratio in ratios))


def alpha_ratio(
    f: Objective | ArrayLike,
    *,
    max_evaluations: int = MAX_EVALUATIONS,
    samples: int = SAMPLES,
    rng: Seed = 0,
    progress: bool | None = None,
) -> Ratio:
    """Return the submodularity ratio α: the least f(v | U) / f(v | M), over U ⊆ M and v ∉ M.

    For monotone `f`, 0 ≤ α ≤ γ ≤ 1, and α is 1 exactly when `f` is submodular. It depends on
    all 2**n sets. The parameters and conventions are those of `gamma_ratio`.

    Examples
    --------
    >>> alpha_ratio([0, 1, 1, 5])
    Ratio(value=0.25, exact=True, witness=((), (1,), (0,)))
    """
    survey = Survey(f, max_evaluations, samples, rng, progress)
    if survey.submodular and not survey.can_enumerate(survey.n, 0):
        return _ONE
    return _gain_ratio(survey, larger_on_top=False)


def curvature(
    f: Objective | ArrayLike,
    *,
    max_evaluations: int = MAX_EVALUATIONS,
    samples: int = SAMPLES,
    rng: Seed = 0,
    progress: bool | None = None,
) -> Ratio:
    """Return the curvature κ: 1 less the least f(v | M) / f(v | U), over U ⊆ M and v ∉ M.

    For monotone `f` it lies in [0, 1], and is 0 when no gain ever falls. The parameters and
    conventions are those of `gamma_ratio`. For `f` that declares itself monotone and
    submodular, 2n + 2 evaluations make it exact.

    Examples
    --------
    >>> curvature([0, 4, 4, 5]).value
    0.75
    """
    survey = Survey(f, max_evaluations, samples, rng, progress)
    shortcut = survey.submodular and 2 * survey.n + 2 <= survey.limit
    if isinstance(f, Objective) and f.monotone and shortcut and not survey.can_enumerate(f.n, 0):
        adds = 16 * f.n  # at most about n log n
        term = f.on_either_engine(lambda: last_to_first_gain_term(f, progress), adds, 1e-5 * adds)
        ratio = term.as_ratio(exact=True)
    else:
        ratio = _gain_ratio(survey, larger_on_top=True)
    return replace(ratio, value=1 - ratio.value)


def _gamma(survey: Survey, subset: Indices, size: int, largest_base: int) -> Ratio:
    size = min(size, survey.n)
    exact = survey.can_enumerate(len(subset), size)
    if size <= 1 or (survey.submodular and not exact):  # With one item, each term is 1.
        return _ONE
    search = least_gamma_term if exact else sampled_gamma_term
    return search(survey, subset, size, largest_base).as_ratio(exact)


def _gain_ratio(survey: Survey, larger_on_top: bool) -> Ratio:
    exact = not survey.n or survey.can_enumerate(survey.n, 0)
    search = least_gain_term if exact else sampled_gain_term
    return search(survey, larger_on_top).as_ratio(exact)
