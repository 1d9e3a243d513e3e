"""`rerank`: relevant items that do not repeat each other."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpp_greedy.greedy.reranking.compiled import solve_lazily
from dpp_greedy.greedy.reranking.query import solve_query
from dpp_greedy.greedy.reranking.tradeoff import Tradeoff, parse_tradeoff
from submodular.core.checks.alignment import require_aligned
from submodular.core.checks.arguments import as_count
from submodular.core.checks.arrays import as_matrix, as_vector, is_on_gpu
from submodular.core.constraints import PerGroup, parse_constraints
from submodular.core.gpu.rows import on_device
from submodular.core.gpu.runtime import uses_gpu
from submodular.core.kernels.blocks import Matrix
from submodular.core.native.engine import either
from submodular.core.native.threads import map_ranges
from submodular.core.progress import Progress
from submodular.core.selection import Selection

# Below this many numbers in a query, threads would spend their time passing the GIL around.
_LEAST_THREADED_QUERY = 100_000
_QUERIES_PER_STEP = 256
_FLOAT64 = np.dtype(np.float64)
_FLOATS = frozenset({np.dtype(np.float32), _FLOAT64})


def rerank(
    embeddings: Matrix,
    scores: Any,
    k: int | None,
    *,
    method: str = "dpp",
    diversity: float = 0.5,
    max_similarity: float | str | None = "auto",
    window: int | None = None,
    ridge: float = 1e-3,
    given: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    max_per_group: PerGroup | None = None,
    min_per_group: PerGroup | None = None,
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
    method : {"dpp", "mmr"}
        "mmr" is maximal marginal relevance, as LangChain has it with `lambda_mult` = 1 − diversity:
        the best score first, and then the best (1 − diversity) · score − diversity · the greatest
        cosine to a pick. It takes the scores as they are, has no use for `ridge`, and refuses
        `window`, `refine` and `certify`.
    diversity : float in [0, 1]
        0 is plain top-k. At 1 the scores only choose the first pick and, for "dpp", break ties.
    max_similarity : "auto", float or None
        A candidate with a higher cosine to a pick goes behind all others. "auto" is where
        1 − cosine is 0.3 of its mean over pairs of candidates, and none for "mmr". With
        None only equal rows wait, and only for "dpp".
    window : int, optional
        Compare each item only with the last `window − 1` picks, as suits a long feed. `value` is
        then the sum of the gains, and `refine` and `certify` are refused.
    given : list of int, optional
        Rows already shown. Give those that are not candidates a score of −inf.
    ridge, exclude, groups, max_per_group, min_per_group, costs, budget
        As for `select`.
    refine, certify, device, progress
        As for `select`.

    Examples
    --------
    >>> rerank([[1, 0], [1, 0.01], [0, 1]], [0.9, 0.8, 0.5], 2).indices
    array([0, 2])
    """
    # Checks would be a fifth of a small call. One labelled argument has nothing to be aligned with.
    is_ready = type(embeddings) is type(scores) is np.ndarray and (groups is None or costs is None)
    is_ready = is_ready and embeddings.dtype in _FLOATS and scores.dtype in _FLOATS
    on_gpu = False
    if not (
        is_ready and device is None and embeddings.ndim == 2 and scores.shape == (len(embeddings),)
    ):
        require_aligned(embeddings=embeddings, scores=scores, groups=groups, costs=costs)
        on_gpu = is_on_gpu(embeddings := on_device(embeddings, "embeddings", device))
        embeddings = embeddings if on_gpu else as_matrix(embeddings, "embeddings")
        scores = as_vector(scores, "scores", embeddings.shape[0])
    n, d = embeddings.shape
    scores = scores.astype(_FLOAT64)  # A copy, since one that is read-only would compile anew.
    tradeoff = _tradeoff(method, diversity, ridge, window, max_similarity)
    k = None if k is None and budget is not None else as_count(k, "k")
    options = n, k, given, exclude, groups, max_per_group, costs, budget, min_per_group

    def by_driver() -> Selection:
        constraints = parse_constraints(*options)
        return solve_query(embeddings, scores, constraints, tradeoff, progress, refine, certify)

    def compiled() -> Selection:
        is_plain = refine is certify is False
        result = solve_lazily(embeddings, scores, options, tradeoff, progress) if is_plain else None
        return by_driver() if result is None else result

    return by_driver() if on_gpu else either(compiled, by_driver, _array_seconds(n, d, k), rehearse)


def rerank_many(
    embeddings: Any,
    scores: Any,
    k: int | None,
    *,
    method: str = "dpp",
    diversity: float = 0.5,
    max_similarity: float | str | None = "auto",
    window: int | None = None,
    ridge: float = 1e-3,
    given: Sequence[Any] | None = None,
    exclude: Sequence[Any] | None = None,
    groups: Sequence[Any] | None = None,
    max_per_group: PerGroup | None = None,
    min_per_group: PerGroup | None = None,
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
    k, method, diversity, max_similarity, window, ridge, max_per_group, min_per_group, budget
        As for `rerank`, and shared by all queries.
    refine, certify, device, progress
        Likewise.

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
    first = embeddings if is_on_gpu(embeddings) or not count else embeddings[0]
    on_gpu = uses_gpu(device, first)
    rerank_one = partial(
        rerank,
        method=method,
        diversity=diversity,
        max_similarity=max_similarity,
        window=window,
        ridge=ridge,
        max_per_group=max_per_group,
        min_per_group=min_per_group,
        budget=budget,
        refine=refine,
        certify=certify,
        device="cuda" if on_gpu else device,
        progress=False,
    )
    tradeoff = parse_tradeoff(method, diversity, ridge, window, max_similarity)
    k = None if k is None and budget is not None else as_count(k, "k")
    if not count:
        return []

    def answer(query: int) -> Selection:
        own = {name: values[query] for name, values in each_given.items()}
        try:
            return rerank_one(embeddings[query], scores[query], k, **own)
        except (TypeError, ValueError) as error:
            raise type(error)(f"query {query}: {error}") from None

    with Progress(count, progress, unit="query") as bar:
        if not on_gpu:
            shape = getattr(first, "shape", [])
            n, d = shape if len(shape) == 2 else (1, 1)
            in_turn = partial(_answer_in_turn, answer, count, bar)
            seconds = count * _array_seconds(n, d, k)
            return either(lambda: in_turn(n * d), lambda: in_turn(0), seconds, rehearse)
        from dpp_greedy.greedy.reranking.gpu import rerank_together

        parts: Iterable[list[Selection]] = ([answer(query)] for query in range(count))
        limits = max_per_group, min_per_group, budget, *each.values()
        if refine is certify is False and all(limit is None for limit in limits):
            parts = rerank_together(embeddings, scores, as_count(k, "k"), tradeoff, answer)
        results: list[Selection] = []
        for part in parts:
            results += part
            bar.update(len(results))
        return results


def rehearse() -> None:
    """Reach all the compiled code that re-ranking float32 or float64 embeddings can need."""
    rows, scores = np.cos(np.arange(8400.0) ** 2).reshape(700, 12), np.arange(700.0)
    # A server's code is made ready in this order. The first serves every usual query, and the
    # others reach the driver.
    ways: list[dict[str, Any]] = [{"k": 3}, {"k": 300}, {"k": 3, "refine": True, "certify": True}]
    for options in *ways, {"k": 300, "method": "mmr"}:
        for dtype in np.float32, np.float64:
            rerank(rows.astype(dtype), scores, given=[2], progress=False, **options)


_known_tradeoff = lru_cache(typed=True)(parse_tradeoff)


def _tradeoff(*options: object) -> Tradeoff:
    """A server passes the same options again and again."""
    try:
        return _known_tradeoff(*options)
    except TypeError:  # One cannot be hashed, so let its own check name it.
        return parse_tradeoff(*options)


def _array_seconds(n: int, d: int, k: int | None) -> float:
    picks = n if k is None or k > n else k
    return 3e-4 + 5e-5 * picks + 5e-11 * n * d * (30 + picks)


def _answer_in_turn(
    answer: Callable[[int], Selection], count: int, bar: Progress, size: int
) -> list[Selection]:
    """Answer all the queries, on all threads if each has a `size` that is worth it."""
    results, work = [answer(0)], 100.0 * size if size >= _LEAST_THREADED_QUERY else 0.0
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
