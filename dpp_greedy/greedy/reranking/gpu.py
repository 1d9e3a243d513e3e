"""`rerank_many` on a GPU: a block of threads for each query, all in one launch."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dpp_greedy.greedy.arrays.candidates import Candidates, Cutoff
from dpp_greedy.greedy.arrays.fused import PoolEntries, add_up_rows, pick_items
from dpp_greedy.greedy.reranking.answers import Answers
from dpp_greedy.greedy.reranking.tradeoff import (
    LEAST_RIDGE,
    Tradeoff,
    near_copy_limit,
    standardised,
)
from dpp_greedy.greedy.scoring import RANK_FLOOR, Scoring
from submodular.core.checks.arrays import as_real_array, is_on_gpu, is_sparse
from submodular.core.constraints import moved_to, unlimited
from submodular.core.gpu.rows import row_lengths
from submodular.core.gpu.runtime import as_gpu_array, cupy, free_gpu_memory, running_on
from submodular.core.kernels.blocks import Array, widened
from submodular.core.kernels.similarities import LARGEST_SQUARE, SMALLEST_SQUARE, Cosine
from submodular.core.selection import Selection

# A longer list is better served by the whole GPU.
_MOST_CANDIDATES = 8192


def rerank_together(
    embeddings: Sequence[Array],
    scores: Sequence[Array],
    k: int,
    tradeoff: Tradeoff,
    alone: Callable[[int], Selection],
) -> Iterator[list[Selection]]:
    """Yield the answers in order, some at a time. `alone` answers a query that needs care."""
    (n, d), count = _common_shape(embeddings, scores), len(embeddings)
    is_plain = tradeoff.ridge >= LEAST_RIDGE and not (tradeoff.is_mmr or tradeoff.window)
    if not (k and d and is_plain and 0 < n <= _MOST_CANDIDATES):
        yield from ([alone(query)] for query in range(count))
        return
    device = as_gpu_array(embeddings[0], "embeddings").device if is_on_gpu(embeddings[0]) else None
    with running_on(device):
        step = max(1, free_gpu_memory() // 4 // (n * (8 * min(k, n) + 160 + 8 * d)))
    for start in range(0, count, step):
        both = [a if step >= count else a[start : start + step] for a in (embeddings, scores)]
        with running_on(device):
            rows, values = _stacked(both[0], "embeddings", n), _stacked(both[1], "scores", n)
            answers = _rerank(rows, values, min(k, n + 1), tradeoff)
        results = answers.selections()
        for query in answers.unfinished():
            results[query] = alone(start + query)
        yield results


def _common_shape(embeddings: Array, scores: Array) -> tuple[int, int]:
    """Return the length of the longest list and the rows' width, or zeros unless all agree."""

    def each_shape(arrays: Array) -> list[tuple[int, ...]]:
        if len(getattr(arrays, "shape", ())) > 1:
            return [tuple(arrays.shape[1:])] * len(arrays)
        return [() if is_sparse(each) else _shape(each) for each in arrays]

    pairs = set(zip(each_shape(embeddings), each_shape(scores), strict=True))
    if any(len(rows) != 2 or rows[:1] != values for rows, values in pairs):
        return 0, 0
    widths, longest = {rows[1] for rows, _ in pairs}, max(rows[0] for rows, _ in pairs)
    return (longest, widths.pop()) if len(widths) == 1 else (0, 0)


def _shape(array: Array) -> tuple[int, ...]:
    """A list of numbers counts, but not a list of lists, which may be ragged."""
    return (len(array),) if isinstance(array, list | tuple) else tuple(np.shape(array))


def _stacked(arrays: Array, name: str, n: int) -> Array:
    """Return one array on the GPU. Scores, which are padded with −inf, come in float64."""
    padding = -math.inf if name == "scores" else 0
    if len(getattr(arrays, "shape", ())) > 1:
        stack = as_gpu_array(arrays, name)
        return widened(stack) if padding else stack
    are_there = any(map(is_on_gpu, arrays))
    parts = [(as_gpu_array if are_there else as_real_array)(each, name) for each in arrays]
    if padding or len({part.dtype for part in parts}) > 1:
        parts = [widened(part) for part in parts]
    shape = len(parts), n, *parts[0].shape[1:]
    stack = (cupy() if are_there else np).full(shape, padding, parts[0].dtype)
    for place, part in enumerate(parts):
        stack[place, : len(part)] = part
    return stack if are_there else as_gpu_array(stack, name)


def _rerank(rows: Array, scores: Array, k: int, tradeoff: Tradeoff) -> Answers:
    cp, (queries, n, d), ridge = cupy(), rows.shape, tradeoff.ridge
    lengths = row_lengths(rows := rows.reshape(queries * n, d))
    is_usual = (lengths == 0) | ((lengths**2 > SMALLEST_SQUARE) & (lengths**2 < LARGEST_SQUARE))
    # Any other query gets no picks here. `rerank` then rescales its rows, or says what is wrong.
    is_sound = (is_usual.reshape(queries, n) & (scores < math.inf)).all(axis=1)
    scores, norms = cp.where(is_sound[:, None], scores, -math.inf), lengths**2
    is_kept, bonus = scores > -math.inf, standardised(scores) * tradeoff.weight
    items, variance = cp.arange(queries * n), (norms > 0) + ridge
    limits = cp.full(queries, tradeoff.max_similarity)
    if tradeoff.near_copy_share:
        weights = Cosine().row_scale(norms).reshape(queries, n) * is_kept
        sums = cp.empty((queries, d))
        add_up_rows.for_each(sums.size, rows, weights, n, d, sums.size, sums)
        counts = is_kept.sum(axis=1), (weights > 0).sum(axis=1)
        limits = near_copy_limit(tradeoff.near_copy_share, *counts, (sums * sums).sum(axis=1))
    entries = PoolEntries(None, rows, norms, None, cp.where(is_sound, limits, math.inf), True)
    if not tradeoff.diversity:  # Without rows every set has log det 0.
        entries, variance, ridge = PoolEntries(), cp.ones(queries * n), 1.0
    ranks = (-scores).argsort(axis=1).argsort(axis=1).ravel()  # CuPy's sort is stable.
    places = ranks if tradeoff.diversity in (0, 1) else items
    relative = (bonus - bonus.max(axis=1, keepdims=True)).ravel()
    own = variance, variance.copy(), is_kept.ravel(), relative, None, None
    pool = Candidates(items, places, *own, moved_to(unlimited(is_kept.ravel().copy()), cp))
    scoring, most = Scoring(unit=1 + ridge, ridge=ridge, rank_floor=RANK_FLOOR), min(k, n)
    priority = pool.priorities(scoring).reshape(queries, n)
    picked = pick_items(scoring, pool, priority, entries, most, None, Cutoff(), False)

    gains = cp.log(cp.maximum(picked.pivots, ridge)) + cp.take_along_axis(bonus, picked.picks, 1)
    gains = (tradeoff.scale * gains * (cp.arange(most) < picked.counts[:, None])).get()
    eligible = cp.where(is_sound, is_kept.sum(axis=1), k)
    return Answers(picked.picks.get(), gains, picked.counts.get(), eligible.get(), k)
