import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import submodular as sm
from tests.test_submodular.test_ratios import definitions as defined


def correlated_problem(seed, samples=20, n=5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(samples, n)) @ (np.eye(n) + 0.5 * rng.normal(size=(n, n)))
    return X, X @ rng.normal(size=n) + rng.normal(size=samples)


def r_squared(X, y):
    design = np.column_stack([np.ones(len(y)), X])
    return 1 - (y - design @ np.linalg.lstsq(design, y)[0]).var() / y.var()


@given(defined.seeds, st.integers(0, 3), st.integers(1, 4))
def test_the_bound_is_the_least_block_eigenvalue_and_lies_below_gamma(seed, inside, size):
    X, y = correlated_problem(seed)
    f, subset, C = sm.RegressionR2(X, y), list(range(inside)), np.corrcoef(X.T)
    blocks = [[*subset, *M] for M in defined.subsets(range(inside, 5), size) if M]
    bound = sm.spectral_gamma_bound(f, subset, size)
    assert bound == pytest.approx(min(np.linalg.eigvalsh(C[np.ix_(b, b)])[0] for b in blocks))
    gamma = defined.gamma(defined.tabulate(lambda S: r_squared(X[:, S], y), 5), subset, size)
    assert sm.spectral_gamma_bound(f) <= bound + 1e-12 <= gamma + 1e-9
    assert sm.gamma_ratio(f, subset, size).value == pytest.approx(gamma, rel=1e-4)


def test_too_many_blocks_give_the_whole_matrixs_eigenvalue():
    X, y = correlated_problem(0, 200, 60)
    expected = np.linalg.eigvalsh(np.corrcoef(X.T))[0]
    assert sm.spectral_gamma_bound(sm.RegressionR2(X, y), range(8), 8) == pytest.approx(expected)


def test_constant_columns_are_left_out_and_dependent_ones_give_zero():
    X, y = correlated_problem(0)

    def bound(*columns):
        return sm.spectral_gamma_bound(sm.RegressionR2(np.column_stack(columns), y))

    assert bound(X, np.full(20, 7.0)) == pytest.approx(bound(X))
    assert bound(X, X[:, 0]) == bound(correlated_problem(0, 20, 30)[0]) == 0


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="RegressionR2"):
        sm.spectral_gamma_bound(sm.SetFunction(len, 2))
    with pytest.raises(ValueError, match="together"):
        sm.spectral_gamma_bound(sm.RegressionR2(*correlated_problem(0)), [0])
