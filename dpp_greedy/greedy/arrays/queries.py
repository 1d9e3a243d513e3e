"""`rerank_many` on a GPU: a block of threads for each query, all in one launch."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dpp_greedy.greedy.arrays.steps import Entries, Items, Rival, Rules, pick_items
from dpp_greedy.greedy.scoring import RANK_FLOOR
from submodular.core.checks.arrays import as_real_array, is_on_gpu
from submodular.core.gpu.rows import GpuRows, widened
from submodular.core.gpu.runtime import as_gpu_array, cupy, free_gpu_memory, running_on
from submodular.core.kernels import CosineKernel
from submodular.core.selection import Selection, StopReason

# A longer list is better served by the whole GPU. A smaller ridge needs the pool's care.
_MOST_CANDIDATES, _LEAST_RIDGE = 8192, 1e-5


def rerank_together(
    embeddings: Sequence[Any],
    scores: Sequence[Any],
    k: int,
    diversity: float,
    scale: float,
    ridge: float,
) -> Iterator[Selection | None]:
    """Yield each query's answer, or None where `rerank` must give it, or must say what is wrong."""
    shapes = _shapes(embeddings, scores)
    if shapes is None or not (k and ridge >= _LEAST_RIDGE and shapes[0] <= _MOST_CANDIDATES):
        yield from [None] * len(embeddings)
        return
    n, d = shapes
    is_held = is_on_gpu(embeddings) and hasattr(embeddings, "shape")
    each = n * (8 * min(k, n) + 160 + (0 if is_held else 16 * d))
    step = max(1, free_gpu_memory() // 4 // each)
    for start in range(0, len(embeddings), step):
        span = slice(start, start + step) if step < len(embeddings) else None
        try:
            rows = _stacked(embeddings if span is None else embeddings[span], n, 0)
            with running_on(rows.device):
                values = _stacked(scores if span is None else scores[span], n, -math.inf)
                yield from _rerank(rows, values, min(k, n), k, diversity, scale, ridge)
        except (TypeError, ValueError):
            yield from [None] * min(step, len(embeddings) - start)


def _shapes(embeddings: Any, scores: Any) -> tuple[int, int] | None:
    """Return the length of the longest list and the rows' width, or None unless all agree."""

    def each_shape(arrays: Any) -> list[tuple[int, ...]]:
        if hasattr(arrays, "shape") and len(arrays.shape) > 1:
            return [tuple(arrays.shape[1:])] * len(arrays)
        return [tuple(getattr(array, "shape", None) or (len(array),)) for array in arrays]

    try:
        pairs = set(zip(each_shape(embeddings), each_shape(scores), strict=True))
    except TypeError:
        return None
    if any(len(rows) != 2 or rows[:1] != values for rows, values in pairs):
        return None
    widths, longest = {rows[1] for rows, _ in pairs}, max(rows[0] for rows, _ in pairs)
    return (longest, widths.pop()) if len(widths) == 1 and longest else None


def _stacked(arrays: Any, n: int, padding: float) -> Any:
    """Return one array on the GPU. Scores, which are padded with −inf, come in float64."""
    if hasattr(arrays, "shape") and len(arrays.shape) > 1:
        stack = as_gpu_array(arrays, "embeddings")
        return widened(stack) if padding else stack
    are_there = any(map(is_on_gpu, arrays))
    parts = [(as_gpu_array if are_there else as_real_array)(each, "embeddings") for each in arrays]
    if padding or len({part.dtype for part in parts}) > 1:
        parts = [widened(part) if are_there else part.astype(np.float64) for part in parts]
    shape = len(parts), n, *parts[0].shape[1:]
    stack = (cupy() if are_there else np).full(shape, padding, parts[0].dtype)
    for place, part in enumerate(parts):
        stack[place, : len(part)] = part
    return stack if are_there else as_gpu_array(stack, "embeddings")


def _rerank(
    rows: Any, scores: Any, most: int, k: int, diversity: float, scale: float, ridge: float
) -> list[Selection | None]:
    cp, (queries, n, d) = cupy(), rows.shape
    if not bool((scores < math.inf).all()):
        raise ValueError("scores must be finite or -inf")
    kernel: Any = CosineKernel(GpuRows(rows.reshape(queries * n, d), "embeddings", is_stored=True))
    is_open = scores > -math.inf
    bonus = _standardised(scores, is_open) * ((1 - diversity) / scale)
    variance = kernel.gpu_diagonal + ridge
    if not diversity:  # Without columns every set has log det 0.
        variance, ridge, d = cp.ones(queries * n), 1.0, 0
    relative = (bonus - bonus.max(axis=1, keepdims=True)).ravel()
    items = Items(variance.copy(), variance, relative, None, None, None, None, cp.zeros(1))
    rules = Rules(1 + ridge, ridge, RANK_FLOOR, math.inf, drops_repeats=diversity > 0)
    priority = items.priorities(rules, is_open.ravel()).reshape(queries, n)
    places = (-scores).argsort(axis=1).argsort(axis=1) if diversity in (0, 1) else None
    entries = Entries(None, kernel.rows.held, d, kernel.lengths)
    picked = pick_items(rules, items, priority, entries, places, Rival(), most)

    gains = cp.log(cp.maximum(picked.pivots, ridge)) + cp.take_along_axis(bonus, picked.picks, 1)
    gains = (scale * gains * (cp.arange(most) < picked.counts[:, None])).get()
    counts, eligible = picked.counts.tolist(), is_open.sum(axis=1).tolist()
    columns = picked.picks.get(), gains, gains.sum(axis=1).tolist(), counts, eligible
    return [
        Selection(picks, own, value, StopReason.SIZE)
        if count == k
        # Otherwise only repeats are left, which come last.
        else Selection(picks[:count], own[:count], value, StopReason.EXHAUSTED)
        if count == available
        else None
        for picks, own, value, count, available in zip(*columns, strict=True)
    ]


def _standardised(scores: Any, is_open: Any) -> Any:
    """Return z for each row. Scores are first brought into [0, 1], so that no size overflows."""
    cp = cupy()

    def mean(values: Any) -> Any:
        kept = cp.maximum(is_open.sum(axis=1, keepdims=True), 1)
        return cp.where(is_open, values, 0.0).sum(axis=1, keepdims=True) / kept

    low = cp.where(is_open, scores, math.inf).min(axis=1, keepdims=True)
    high = scores.max(axis=1, keepdims=True)
    shrink = cp.where(high - low == math.inf, 0.5, 1.0)
    shares = (shrink * scores - shrink * low) / (shrink * high - shrink * low)
    shares = cp.where(scores > low, shares, 0.0)
    centred = shares - mean(shares)
    deviation = cp.sqrt(mean(centred * centred))
    return cp.where(is_open & (deviation > 0), centred / deviation, 0.0)
