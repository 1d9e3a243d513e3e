import numpy as np
import pytest

from submodular.facility.search.integers import as_panels, integer_products, integer_rounding


@pytest.mark.parametrize(("rows", "points", "columns"), [(1, 1, 16), (7, 65, 48), (250, 130, 4096)])
def test_products_of_unit_rows_are_within_the_stated_rounding(rows, points, columns):
    X = np.random.default_rng(0).normal(size=(max(rows, points), columns))
    X[0] = 1  # Every column rounds the same way.
    X[-1] = -np.eye(1, columns)
    X = (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32)
    products = integer_products(as_panels(X[:points]), X[:rows])[:rows, :points]
    expected = X[:rows].astype(float) @ X[:points].T
    assert np.abs(products - expected).max() <= integer_rounding(columns)
