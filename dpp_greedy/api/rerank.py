"""`rerank`: relevant items that do not repeat each other."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_greedy.api.options import are_defaults, as_ridge, as_size
from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.small import solve_small_cosine
from dpp_greedy.greedy.solver import solve
from submodular.core.checks.arguments import as_count, as_number
from submodular.core.checks.arrays import NO_INTEGERS, as_matrix, as_vector, best_first, is_on_gpu
from submodular.core.constraints import parse_constraints
from submodular.core.gpu.runtime import on_device, uses_gpu
from submodular.core.kernels import CosineKernel
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.threads import map_ranges
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason

# Below this many numbers in a query, threads would spend their time passing the GIL around.
_LEAST_THREADED_QUERY = 100_000
_QUERIES_PER_STEP = 256


def rerank(
    embeddings: Any,
    scores: ArrayLike,
    k: int | None,
    *,
    diversity: float = 0.5,
    window: int | None = None,
    ridge: float = 1e-3,
    given: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    max_per_group: int | Mapping[Any, int] | None = None,
    costs: ArrayLike | None = None,
    budget: float | None = None,
    refine: bool = False,
    certify: bool = False,
    device: str | None = None,
    progress: bool | None = None,
) -> Selection:
    """Choose k results that score well and differ from each other.

    Greedily maximises (1 − diversity) · Σ z_i + diversity · log det(cosine_S + ridge · I), where
    z are the standardised scores.

    Parameters
    ----------
    embeddings : (n, d) array, data frame, tensor or sparse matrix
        One row per candidate.
    scores : (n,) array
        Relevance on any scale; higher is better. −inf removes a candidate.
    k : int or None
        How many to choose. With a budget it may be None.
    diversity : float in [0, 1]
        0 is plain top-k, and 1 uses the scores only to break ties. Above 0, a row that equals a
        chosen one is chosen only when nothing else is left.
    window : int, optional
        Compare each item only with the last `window − 1` picks, as suits a long feed. `value` is
        then the sum of the gains, and `refine` and `certify` are refused.
    ridge, given, exclude, groups, max_per_group, costs, budget, refine, certify, device, progress
        As for `select`.

    Examples
    --------
    >>> rerank([[1, 0], [1, 0.01], [0, 1]], [0.9, 0.8, 0.5], 2).indices
    array([0, 2])
    """
    embeddings, ridge = on_device(embeddings, "embeddings", device), as_ridge(ridge)
    if not (on_gpu := is_on_gpu(embeddings)):
        embeddings = as_matrix(embeddings, "embeddings")
    n, k = embeddings.shape[0], as_size(k, budget)
    scores = as_vector(scores, "scores", n)
    diversity, scale = _diversity_and_scale(diversity)
    bonus = np.empty(n)
    removed = _standardise(scores, (1 - diversity) / scale, bonus)
    if removed < 0:
        row = int(np.argmin(scores < np.inf))
        raise ValueError(f"scores must be finite or -inf, but row {row} is {scores[row]}")

    options = given, exclude, groups, max_per_group, costs, budget
    constraints = parse_constraints(n, k, *options)
    if removed:
        constraints = constraints.without(np.flatnonzero(scores == -np.inf))
    is_plain = not on_gpu and are_defaults(refine, certify, progress, window)
    if diversity and is_plain:
        order = best_first(scores, n) if diversity == 1 else NO_INTEGERS
        if selection := solve_small_cosine(embeddings, ridge, constraints, bonus, scale, order):
            return selection
    kernel = CosineKernel(embeddings, ridge=ridge, name="embeddings")
    if diversity == 0:
        if k and k <= n - removed and is_plain and all(option is None for option in options):
            best = best_first(scores, k)
            gains = bonus[best]
            return Selection(best, gains, math.fsum(gains.tolist()), StopReason.SIZE)
        # Under this kernel every set has log det 0.
        zeros = on_device(np.zeros((n, 1), np.float32), "embeddings", "cuda" if on_gpu else None)
        kernel = CosineKernel(zeros, ridge=1.0)
    problem = Problem(
        kernel,
        constraints,
        bonus,
        _ranks(scores) if diversity in (0, 1) else NO_INTEGERS,
        repeats_last=diversity > 0,
        window=None if window is None else as_count(window, "window", minimum=1),
    ).with_lowest_baseline()
    return solve(problem, refine=refine, certify=certify, progress=progress, scale=scale)


def rerank_many(
    embeddings: Any,
    scores: Any,
    k: int | None,
    *,
    diversity: float = 0.5,
    window: int | None = None,
    ridge: float = 1e-3,
    given: Sequence[Any] | None = None,
    exclude: Sequence[Any] | None = None,
    groups: Sequence[Any] | None = None,
    max_per_group: int | Mapping[Any, int] | None = None,
    costs: Sequence[Any] | None = None,
    budget: float | None = None,
    refine: bool = False,
    certify: bool = False,
    device: str | None = None,
    progress: bool | None = None,
) -> list[Selection]:
    """Run `rerank` for each of many queries, on all cores or, on a GPU, in one launch.

    Parameters
    ----------
    embeddings : (queries, n, d) array, or a list of (n_i, d) arrays
        Each query's candidates.
    scores : (queries, n) array, or a list of (n_i,) arrays
        Their scores. To pad a short list, use −inf.
    given, exclude, groups, costs : list, optional
        One entry for each query, as `rerank` takes it.
    k, diversity, window, ridge, max_per_group, budget, refine, certify, device, progress
        As for `rerank`, and shared by all queries.

    Examples
    --------
    >>> results = rerank_many([[[1, 0], [0, 1]], [[1, 1]]], [[0.1, 0.9], [0.5]], 2)
    >>> [result.indices.tolist() for result in results]
    [[1, 0], [0]]
    """
    embeddings = _one_per_query(embeddings, "embeddings", None)
    count = len(embeddings)
    scores = _one_per_query(scores, "scores", count)
    each = {"given": given, "exclude": exclude, "groups": groups, "costs": costs}
    each_given: dict[str, Any] = {
        n: _one_per_query(v, n, count) for n, v in each.items() if v is not None
    }
    shared: dict[str, Any] = {
        "diversity": diversity,
        "window": window,
        "ridge": ridge,
        "max_per_group": max_per_group,
        "budget": budget,
        "refine": refine,
        "certify": certify,
        "device": device,
        "progress": False,
    }
    if not count:  # The options are still checked.
        rerank(np.empty((0, 1), np.float32), [], k, **shared, **each_given)
        return []

    def answer(query: int) -> Selection:
        own = {name: values[query] for name, values in each_given.items()}
        try:
            return rerank(embeddings[query], scores[query], k, **shared, **own)
        except (TypeError, ValueError) as error:
            raise type(error)(f"query {query}: {error}") from None

    results: list[Selection] = []
    with Progress(count, progress, unit="query") as bar:
        if uses_gpu(device, embeddings if is_on_gpu(embeddings) else embeddings[0]):
            from dpp_greedy.greedy.arrays.queries import rerank_together

            shared["device"] = "cuda"
            together: Iterable[Selection | None] = [None] * count
            if are_defaults(refine, certify, None, window, max_per_group, budget, *each.values()):
                dial = _diversity_and_scale(diversity)
                together = rerank_together(
                    embeddings, scores, as_count(k, "k"), *dial, as_ridge(ridge)
                )
            for query, result in enumerate(together):
                results.append(answer(query) if result is None else result)
                bar.update(len(results))
            return results
        results.append(answer(0))
        size = math.prod(np.shape(embeddings[0]))
        work = 100.0 * size if size >= _LEAST_THREADED_QUERY else 0.0
        while (done := len(results)) < count:
            step = min(_QUERIES_PER_STEP, count - done)
            for part in map_ranges(
                lambda start, stop: [answer(q) for q in range(done + start, done + stop)],
                step,
                step * work,
            ):
                results += part
            bar.update(len(results))
    return results


def _diversity_and_scale(diversity: object) -> tuple[float, float]:
    """The objective is scale · (Σ bonus + log det)."""
    diversity = as_number(diversity, "diversity", minimum=0, maximum=1)
    return diversity, max(diversity, 1e-100) if diversity else 1.0


def _one_per_query(values: Any, name: str, count: int | None) -> Sequence[Any]:
    if hasattr(values, "columns"):  # Iterating over a frame would not give its rows.
        values = np.asarray(values)
    try:
        entries = values if getattr(values, "ndim", 0) > 1 else list(values)
    except TypeError:
        raise TypeError(f"{name} must have one entry for each query, got {values!r}") from None
    if count is not None and len(entries) != count:
        raise ValueError(
            f"{name} must have one entry for each of the {count} queries, got {len(entries)}"
        )
    return entries


def _ranks(scores: NDArray[np.float64]) -> NDArray[np.int64]:
    ranks = np.empty(len(scores), np.int64)
    ranks[best_first(scores, len(scores))] = np.arange(len(scores))
    return ranks


@jit_in_place
def _standardise(scores: Any, weight: float, out: Any) -> int:
    """Write weight · z to `out`. Return how many scores are −inf, or −1 if one is NaN or +inf."""
    low, high, kept = np.inf, -np.inf, 0
    for score in scores:
        if not score < np.inf:
            return -1
        if score > -np.inf:
            low, high, kept = min(low, score), max(high, score), kept + 1
    # Scores are first brought into [0, 1], so that neither their size nor their offset matters.
    shrink = 0.5 if high - low == np.inf else 1.0
    spread, mean, squares = shrink * high - shrink * low, 0.0, 0.0
    for i in range(len(scores)):
        out[i] = (shrink * scores[i] - shrink * low) / spread if scores[i] > low else 0.0
        mean += out[i]
    for i in range(len(scores)):
        out[i] = out[i] - mean / kept if scores[i] > -np.inf else 0.0
        squares += out[i] * out[i]
    factor = weight / math.sqrt(squares / kept) if squares > 0 else 0.0
    for i in range(len(scores)):
        out[i] *= factor
    return len(scores) - kept
