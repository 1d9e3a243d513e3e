"""Definitions to test against, written plainly and without the library."""

import numpy as np
from scipy.spatial.distance import cdist

KERNEL_NAMES = ["cosine", "linear", "rbf", "matern32", "matern52"]


def similarity(X, kernel="cosine", length_scale=None):
    """The matrix K of `select`."""
    X = np.asarray(X, dtype=np.float64)
    if kernel == "cosine":
        norms = np.linalg.norm(X, axis=1, keepdims=True)
        X = X / np.where(norms > 0, norms, 1)
    if kernel in ("cosine", "linear"):
        return X @ X.T
    r = cdist(X, X) / length_scale
    if kernel == "rbf":
        return np.exp(-(r**2) / 2)
    if kernel == "matern32":
        return (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r)
    return (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r)


def select_matrix(X, kernel="cosine", length_scale=None, quality=None, ridge=1e-3):
    """The matrix L whose log det `select` maximises."""
    K = similarity(X, kernel, length_scale)
    L = K + ridge * (K.diagonal().mean() if kernel == "linear" else 1) * np.eye(len(K))
    return L if quality is None else L * np.outer(quality, quality)


def log_det(L, items):
    items = list(items)
    sign, value = np.linalg.slogdet(L[np.ix_(items, items)])
    return value if sign > 0 else -np.inf


def log_det_gains(L, chosen):
    """Every item's gain after `chosen`, from one determinant each."""
    sets = np.column_stack([np.tile(chosen, (len(L), 1)), np.arange(len(L))]).astype(int)
    signs, values = np.linalg.slogdet(L[sets[:, :, None], sets[:, None, :]])
    gains = np.where(signs > 0, values, -np.inf) - log_det(L, chosen)
    gains[list(chosen)] = -np.inf
    return gains
