"""Exact greedy, beside plain CuPy loops that form one Cholesky row for each pick."""

import importlib.util
import math
from functools import partial

import numpy as np

import dpp_greedy as dg
from benchmarks.gpu.jobs import Job
from submodular.core.gpu.runtime import cupy

RIDGE = 1e-3


def normal(*shape):
    """Rows around 1,000 centres, made on the card from a little noise from the host."""
    cp, rng = cupy(), np.random.default_rng(0)
    n, d = math.prod(shape[:-1]), shape[-1]
    tables = [cp.asarray(rng.standard_normal((size, d), np.float32)) for size in (1000, 9973, 9967)]
    rows = cp.empty((n, d), np.float32)
    for start in range(0, n, 10**6):
        count = min(10**6, n - start)
        rows[start : start + count] = sum(
            table[cp.asarray(rng.integers(len(table), size=count))] for table in tables
        )
    return rows.reshape(shape)


def plain_loop(X, k, length_scale=None):
    """Chen, Zhang and Zhou's loop in float32, without a round trip to the host."""
    cp = cupy()
    norms = cp.concatenate([(X[i : i + 10**6] ** 2).sum(axis=1) for i in range(0, len(X), 10**6)])
    scale, residual = norms**-0.5, cp.full(len(X), 1 + RIDGE, np.float32)
    factor, picks = cp.empty((k, len(X)), np.float32), cp.empty(k, np.int64)
    for step in range(k):
        picks[step : step + 1] = pick = residual.argmax().reshape(1)
        row = X @ X[pick][0]
        if length_scale is None:
            row *= scale * scale[pick]
        else:
            row = cp.exp((2 * row - norms - norms[pick]) * (0.5 / length_scale**2))
        if step:
            row -= factor[:step, pick].ravel() @ factor[:step]
        factor[step] = row = row / cp.sqrt(residual[pick])
        residual -= row * row
        residual[pick] = -np.inf
    return picks.get()


def gpytorch_cholesky(X, k, length_scale):
    """A kernel module would form the whole matrix first, so this pivots a lazy operator."""
    import torch
    from linear_operator.operators import KernelLinearOperator

    def rbf(left, right):
        return torch.exp(-0.5 * torch.cdist(left, right).square())

    cupy().get_default_memory_pool().free_all_blocks()
    points = torch.from_dlpack(X) / length_scale
    operator = KernelLinearOperator(points, points, rbf)
    _, pivots = operator.pivoted_cholesky(k, error_tol=1e-30, return_pivots=True)
    picks = pivots[:k].cpu().numpy()
    torch.cuda.empty_cache()
    return picks


def plain_batch(X, scores, k):
    cp, queries = cupy(), cupy().arange(len(X))
    X = X / cp.sqrt((X * X).sum(axis=2, keepdims=True))
    z = (scores - scores.mean(axis=1, keepdims=True)) / scores.std(axis=1, keepdims=True)
    residual = cp.full(scores.shape, 1 + RIDGE, np.float32)
    factor, picks = cp.empty((k, *scores.shape), np.float32), cp.empty((len(X), k), np.int64)
    for step in range(k):
        picks[:, step] = pick = (z + cp.log(cp.maximum(residual, RIDGE))).argmax(axis=1)
        row = (X @ X[queries, pick][:, :, None])[:, :, 0]
        row -= (factor[:step] * factor[:step, queries, pick][:, :, None]).sum(axis=0)
        factor[step] = row = row / cp.sqrt(residual[queries, pick])[:, None]
        residual -= row * row
        z[queries, pick] = -np.inf
    return picks.get()


def is_as_good(kernel, ours, picks):
    """Float32 parts from exact greedy at near ties, so the sets' values are compared."""
    value = np.linalg.slogdet(kernel.block(picks, picks))[1]
    return abs(ours.value - value) < 0.02 * len(picks)


def mostly_agree(ours, picks):
    return np.mean([list(one) == list(other) for one, other in zip(ours, picks, strict=True)]) > 0.9


def jobs(scale=1.0):
    n, k = max(300, int(1e7 * scale)), max(5, int(1000 * scale))
    X = normal(n, 384)
    yield Job(
        f"cosine, {n:,} × 384 float32, k = {k:,}",
        partial(dg.select, X, k),
        {"plain loop": partial(plain_loop, X, k)},
        partial(is_as_good, dg.CosineKernel(X, ridge=RIDGE)),
        X.nbytes,
        2 * X.size * k,
        "1 s and 10×; aim 0.4 s",
    )
    X, k = normal(max(300, n // 10), 16), 2 * k
    rivals = {"plain loop": partial(plain_loop, X, k, 7.0)}
    if scale == 1 and importlib.util.find_spec("linear_operator"):
        rivals["GPyTorch"] = partial(gpytorch_cholesky, X, k, 7.0)
    yield Job(
        f"RBF, {len(X):,} × 16, k = {k:,}",
        partial(dg.select, X, k, kernel="rbf", length_scale=7.0),
        rivals,
        partial(is_as_good, dg.RBFKernel(X, 7.0, ridge=RIDGE)),
        X.nbytes,
        len(X) * k * (k + 3 * 16),
        "5×",
    )
    X = normal(max(2, int(4096 * scale)), 500, 384)
    scores = (X * X[:, :1]).sum(axis=2)
    yield Job(
        f"rerank_many, {len(X):,} × 500 × 384, k = 20",
        partial(dg.rerank_many, X, scores, 20),
        {"plain batched loop": partial(plain_batch, X, scores, 20)},
        mostly_agree,
        X.nbytes,
        2 * X.size,
        "10 ms",
    )
