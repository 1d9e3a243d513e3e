"""Awkward inputs at the entry points that wrap `select` and `cover`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import dpp_greedy as dg

X = np.random.default_rng(0).integers(-9, 10, size=(60, 5)).astype(float)

CALLS = {
    "select": lambda X: dg.DiverseSelector(4, method="select", kernel="cosine").fit(X).indices_,
    "cover": lambda X: dg.DiverseSelector(4, method="cover", kernel="rbf").fit(X).indices_,
    "features": lambda X: dg.DiverseFeatureSelector(3, method="cover").fit(X).indices_,
    "weights": lambda X: dg.coreset_weights(X, [3, 1, 4], kernel="cosine"),
    "weights by distance": lambda X: dg.coreset_weights(X, [3, 1, 4], kernel="rbf"),
}
every_call = pytest.mark.parametrize("call", CALLS)


@every_call
def test_every_form_and_scale_gives_the_clean_result(call):
    forms = [np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], X.tolist()]
    forms += [X.astype(dtype) for dtype in (">f8", "f2", "i1")]
    forms += [pd.DataFrame(X), pl.DataFrame(X), np.ma.array(X), X * 2.0**30, X * 2.0**-30]
    forms += [X * 2.0**600, X * 2.0**-600] if call == "features" else [sparse.coo_array(X)]
    for form in forms:
        assert np.array_equal(CALLS[call](form), CALLS[call](X))


@every_call
def test_bad_values_are_named(call):
    is_bad = np.arange(60)[:, None].repeat(5, axis=1) == 7
    with pytest.raises(ValueError, match="masked value in row 7"):
        CALLS[call](np.ma.array(X, mask=is_bad))
    with pytest.raises(ValueError, match="in row 7"):
        CALLS[call](np.where(is_bad, np.nan, X))
    with pytest.raises(ValueError, match=r"(?i)complex"):
        CALLS[call](X * 1j)


@pytest.mark.parametrize("method", ["select", "cover"])
def test_sizes_at_the_edges(method):
    for n, k in (60, 0), (60, 60), (60, 99), (1, 3):
        rows, _ = dg.DiverseSelector(k, method=method).fit_resample(X[:n])
        assert len(np.unique(rows, axis=0)) == len(rows) == min(k, n)
    assert sorted(dg.DiverseFeatureSelector(9, method=method).fit(X).indices_) == [0, 1, 2, 3, 4]
    for k in -1, 2.5, True:
        with pytest.raises((TypeError, ValueError), match="n_select"):
            dg.DiverseSelector(k, method=method).fit(X)
