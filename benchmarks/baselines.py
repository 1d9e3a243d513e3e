"""The published ways to run exact greedy, written to be as fast as they go.

Each takes the data, the kernel's name, k, and `select`'s options, works in the data's own
precision, checks its input as far as that is free, and returns the picks.
"""

import math

import numpy as np
from numba import njit
from scipy import sparse
from scipy.linalg import get_lapack_funcs

FAST = {"fastmath": True, "error_model": "numpy"}
INLINED = FAST | {"forceinline": True, "_nrt": False}


def _prepare(X, kernel, ridge):
    """Return the diagonal of K + ridge, and the squared row lengths."""
    if kernel == "matrix":
        norms = X.diagonal()
    elif sparse.issparse(X):
        norms = X.multiply(X).sum(axis=1)
    else:
        norms = np.einsum("ij,ij->i", X, X)
    if not np.isfinite(norms).all():
        raise ValueError("the input is not finite")
    return (norms if kernel == "matrix" else np.ones_like(norms)) + X.dtype.type(ridge), norms


def one_row_per_pick(
    X, kernel, k, ridge=0.0, length_scale=None, quality=None, choose=None, *, with_factor=False
):
    """Chen, Zhang and Zhou (2018): one Cholesky row for each pick, through BLAS.

    `choose(step, weighted residuals)` may replace the argmax, and ends the run with None.
    """
    residual, norms = _prepare(X, kernel, ridge)
    scale = norms**-0.5 if kernel == "cosine" else None
    weight = None if quality is None else (quality**2).astype(X.dtype)
    factor, picks = np.empty((k, len(residual)), X.dtype), []
    for step in range(k):
        merit = residual if weight is None else residual * weight
        pick = int(merit.argmax()) if choose is None else choose(step, merit)
        if pick is None:
            break
        picks.append(pick)
        if step == k - 1 and not with_factor:
            break
        row = factor[step]
        source = X[[pick]].toarray()[0] if sparse.issparse(X) else X[pick]
        if kernel == "matrix":
            row[:] = source
        elif kernel == "cosine":
            np.multiply(X @ (source * scale[pick]), scale, out=row)
        else:
            np.subtract(X @ (2 * source), norms, out=row)
            row -= norms[pick]
            row *= 0.5 / length_scale**2
            np.exp(row, out=row)
        if step:
            row -= factor[:step, pick] @ factor[:step]
        row *= 1 / math.sqrt(residual[pick])
        residual -= row * row
        residual[pick] = -np.inf
    return (np.array(picks), factor, residual) if with_factor else np.array(picks)


@njit(**INLINED)
def _dot(left, right, length):
    total = left.dtype.type(0)
    for i in range(length):
        total += left[i] * right[i]
    return total


@njit(**INLINED)
def _matrix_entry(X, pick, item):
    return X[pick, item]


@njit(**INLINED)
def _cosine_entry(data, pick, item):
    X, scale = data
    return _dot(X[pick], X[item], X.shape[1]) * scale[pick] * scale[item]


@njit(**INLINED)
def _rbf_entry(data, pick, item):
    X, rate = data
    total = X.dtype.type(0)
    for column in range(X.shape[1]):
        total += (X[pick, column] - X[item, column]) ** 2
    return math.exp(rate * total)


@njit(**INLINED)
def _sparse_matrix_entry(data, pick, item):
    values, columns, starts = data
    at = starts[pick] + np.searchsorted(columns[starts[pick] : starts[pick + 1]], item)
    return values[at] if at < starts[pick + 1] and columns[at] == item else 0.0


@njit(**INLINED)
def _sparse_cosine_entry(data, pick, item):
    values, columns, starts, scale = data
    p, q, total = starts[pick], starts[item], 0.0
    while p < starts[pick + 1] and q < starts[item + 1]:
        left, right = columns[p], columns[q]
        if left == right:
            total += values[p] * values[q]
        p += left <= right
        q += right <= left
    return total * scale[pick] * scale[item]


@njit(**INLINED)
def _sift_down(keys, items, place, size):
    key, item = keys[place], items[place]
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and (keys[child + 1], -items[child + 1]) > (keys[child], -items[child]):
            child += 1
        if (key, -item) > (keys[child], -items[child]):
            break
        keys[place], items[place], place = keys[child], items[child], child
    keys[place], items[place] = key, item


def _lazy_routine(entry):
    @njit(_nrt=False, **FAST)
    def routine(data, residual, weight, factor, keys, items, seen, picks, inverse_roots):
        n, k = factor.shape
        for place in range(n // 2, -1, -1):
            _sift_down(keys, items, place, n)
        for step in range(k):
            while seen[items[0]] < step:
                item = items[0]
                row = factor[item]
                for s in range(seen[item], step):
                    overlap = entry(data, picks[s], item) - _dot(row, factor[picks[s]], s)
                    row[s] = overlap * inverse_roots[s]
                    residual[item] -= row[s] * row[s]
                keys[0], seen[item] = residual[item] * weight[item], step
                _sift_down(keys, items, 0, n - step)
            picks[step], inverse_roots[step] = items[0], 1 / math.sqrt(residual[items[0]])
            keys[0], items[0] = keys[n - step - 1], items[n - step - 1]
            _sift_down(keys, items, 0, n - step - 1)

    return routine


_LAZY = {
    ("matrix", False): _lazy_routine(_matrix_entry),
    ("cosine", False): _lazy_routine(_cosine_entry),
    ("rbf", False): _lazy_routine(_rbf_entry),
    ("matrix", True): _lazy_routine(_sparse_matrix_entry),
    ("cosine", True): _lazy_routine(_sparse_cosine_entry),
}


def lazy_heap(X, kernel, k, ridge=0.0, length_scale=None, quality=None):
    """Hemmi, Oki, Sakaue, Fujii and Iwata (2022): rows are extended only at the top of a heap."""
    residual, norms = _prepare(X, kernel, ridge)
    weight = np.ones_like(residual) if quality is None else (quality**2).astype(X.dtype)
    is_sparse = sparse.issparse(X)
    data = (X.data, X.indices, X.indptr) if is_sparse else (np.ascontiguousarray(X),)
    if kernel == "cosine":
        data = (*data, norms**-0.5)
    elif kernel == "rbf":
        data = (*data, X.dtype.type(-0.5 / length_scale**2))
    n, picks = len(residual), np.empty(k, np.int64)
    heap = residual * weight, np.arange(n), np.zeros(n, np.int64)
    _LAZY[kernel, is_sparse](
        data if len(data) > 1 else data[0],
        residual,
        weight,
        np.empty((n, k), X.dtype),
        *heap,
        picks,
        np.empty(k, X.dtype),
    )
    return picks


def lapack(matrix, k, last_pivot):
    """LAPACK's blocked pivoted Cholesky, told the pivot at which to stop."""
    (pstrf,) = get_lapack_funcs(["pstrf"], [matrix])
    return pstrf(matrix.T, tol=last_pivot * (1 - 1e-9))[1][:k] - 1
