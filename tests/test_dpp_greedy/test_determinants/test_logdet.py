import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from threadpoolctl import threadpool_limits

import dpp_greedy as dg
from submodular.core import memory
from tests.test_dpp_greedy.test_determinants.matrices import (
    ESTIMATORS,
    FORMS,
    METHODS,
    PAIRS,
    covers,
    grid,
    laplacian,
    slogdet,
    with_spectrum,
)

GRID, TRUTH = grid(20)
FEATURES = np.random.default_rng(0).standard_normal((60, 59))
ROOTS = sp.diags_array(laplacian(20).diagonal() ** -0.5)


def altered(value, *places):
    matrix = GRID.tolil()
    for place in places:
        matrix[place] = value
    return matrix.tocsr()


BAD = {
    "laplacian": (laplacian(20), "singular"),
    "dense laplacian": (laplacian(8).toarray(), "singular"),
    "float32 laplacian": (laplacian(20).astype(np.float32), "singular"),
    "normalised laplacian": (ROOTS @ laplacian(20) @ ROOTS, "singular"),
    "one loose part": (sp.block_diag([GRID, laplacian(3)]), "singular"),
    "rank n - 1": (FEATURES @ FEATURES.T, "singular"),
    "zero row": (np.diag([1.0, 0, 2]), "singular"),
    "barely indefinite": (laplacian(20) - 1e-6 * sp.eye_array(400), "indefinite"),
    "positive determinant": (with_spectrum([-1e-3, -1e-3, *range(1, 30)]), "indefinite"),
    "large entry": (np.array([[1, 2], [2, 1]]), "indefinite"),
    "negative": (-GRID, "indefinite or negative"),
    "one asymmetric entry": (altered(-0.1, (5, 6)), "not symmetric"),
    "triangular": (np.triu(np.ones((5, 5))), "not symmetric"),
    "nan": (altered(np.nan, (7, 8), (8, 7)), "NaN or infinite"),
    "inf": (np.diag([1, np.inf]), "NaN or infinite"),
    "complex": (np.eye(3) + 0j, "real numbers"),
    "oblong": (np.ones((3, 4)), "square"),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(("matrix", "cause"), BAD.values(), ids=BAD)
def test_bad_matrices_get_an_error_that_says_which(matrix, cause, form, method):
    with pytest.raises(ValueError, match=cause):
        dg.logdet(form(matrix), method=method, rng=0)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "slq"},
        {"rtol": -1},
        {"atol": np.nan},
        {"n_probes": 0},
        {"degree": 2.5},
        {"degree": 10**6},
        {"bounds": (0, 1)},
        {"max_matvecs": True},
        {"degree": 5, "method": "exact"},
        {"max_matvecs": 9, "degree": 5, "n_probes": 5},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        dg.logdet(GRID, **options)


@pytest.mark.parametrize("method", METHODS)
def test_the_smallest_and_most_extreme_matrices(method):
    assert dg.logdet(np.empty((0, 0)), method=method).value == 0
    assert float(dg.logdet([[2]], method=method)) == pytest.approx(np.log(2))
    for scale in 1e-300, 1e300:
        for form in FORMS.values():
            estimate = dg.logdet(form(scale * GRID), method=method, rng=0)
            assert covers(estimate, TRUTH + 400 * np.log(scale))


@pytest.mark.parametrize("method", ["exact", "lanczos"])
def test_layout_and_format_change_nothing(method):
    whole = np.round(10 * grid(15)[0].toarray()) + 2 * np.eye(225)
    entries = sp.coo_array(whole)
    halves = np.tile(entries.data / 2, 2), (np.tile(entries.row, 2), np.tile(entries.col, 2))
    dense = [np.asfortranarray(whole), whole.astype(">f8"), whole.astype(int), whole.tolist()]
    sparse = [sp.csc_matrix(whole), sp.dia_array(whole), sp.coo_array(halves)]
    for clean, variants in (whole, dense), (sp.csr_array(whole), sparse):
        before = clean.copy()
        expected = dg.logdet(clean, method=method, rtol=0.01, rng=0).value
        assert abs(clean - before).max() == 0
        for variant in variants:
            assert dg.logdet(variant, method=method, rtol=0.01, rng=0).value == pytest.approx(
                expected
            )


def test_every_factorisation_agrees_with_slogdet():
    star = sp.lil_array((3000, 3000))
    star[0, 1:] = star[1:, 0] = 0.01
    cases = [
        (grid(34)[0].toarray(), grid(34)[1]),
        (GRID, TRUTH),
        (star + sp.eye_array(3000), np.log(1 - 2999e-4)),
    ]
    for matrix, truth in cases:
        estimate = dg.logdet(matrix, method="exact")
        assert covers(estimate, truth)
        assert estimate.error < 1e-9
    with pytest.raises(ValueError, match="indefinite"):
        dg.logdet(2 * star + sp.eye_array(3000), method="exact")
    with pytest.raises(ValueError, match="singular"):
        dg.logdet(sp.diags_array(star.sum(axis=1)) - star, method="exact")


def test_the_exact_error_grows_with_the_condition_number():
    spectrum = np.logspace(-14, 0, 100)
    estimate = dg.logdet(with_spectrum(spectrum))
    assert covers(estimate, np.log(spectrum).sum())
    assert 1e-4 < estimate.error < 1
    with pytest.raises(dg.NotConvergedError, match="rounding"):
        dg.logdet(with_spectrum(spectrum), rtol=0, atol=1e-6)


def test_auto_takes_the_cheaper_way():
    large, truth = grid(400)
    estimate = dg.logdet(large, rng=0)
    assert (dg.logdet(GRID).method, estimate.method) == ("exact", "chebyshev")
    assert covers(estimate, truth)
    wide = aslinearoperator(
        sp.block_diag([sp.coo_array(with_spectrum(np.logspace(-9, 0, 30)))] * 75)
    )
    estimate = dg.logdet(wide, rng=0)
    assert estimate.method == "exact"
    assert estimate.matvecs > 30 * 75  # It tried to estimate first.


def test_what_cannot_be_factorised_in_memory_is_estimated_or_refused(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**7)
    operator = aslinearoperator(grid(50)[0])
    assert dg.logdet(operator, rtol=1e-2, rng=0).method == "lanczos"
    with pytest.raises(MemoryError, match=r"GB.*lanczos"):
        dg.logdet(operator, method="exact")
    with pytest.raises(MemoryError, match=r"1,000,000,000 rows needs .* GB"):
        dg.logdet(LinearOperator((10**9, 10**9), pytest.fail, dtype=float))


@pytest.mark.parametrize("method", ESTIMATORS)
def test_memory_does_not_grow_with_probes_or_degree(method):
    matrix = grid(100)[0]
    dg.logdet(matrix, method=method, n_probes=2, degree=2)
    tracemalloc.start()
    dg.logdet(matrix, method=method, n_probes=200, degree=60)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * 16 * 8 * 100**2


@pytest.mark.parametrize(("method", "steps"), [("chebyshev", 5), ("lanczos", 10)])
def test_probes_and_degree_fix_the_work(method, steps):
    estimate = dg.logdet(GRID, method=method, n_probes=20, degree=10, rtol=1e-12, rng=0)
    assert estimate.matvecs == 20 * steps
    assert covers(estimate, TRUTH)
    assert dg.logdet(GRID, n_probes=1, degree=10).error == np.inf


def test_matvecs_are_counted_and_vectors_are_one_dimensional():
    diagonal, calls = np.linspace(1, 2, 50), []
    operator = LinearOperator(
        (50, 50), lambda v: calls.append(v.shape) or diagonal * v, dtype=float
    )
    for method in METHODS:
        calls.clear()
        estimate = dg.logdet(operator, method=method, rng=0)
        assert calls == [(50,)] * estimate.matvecs
        assert covers(estimate, np.log(diagonal).sum())


@pytest.mark.parametrize("method", ESTIMATORS)
@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"n_probes": 4}, "raise n_probes"),
        ({"degree": 2}, "raise degree"),
        ({"max_matvecs": 500}, "raise max_matvecs"),
        ({"rtol": 1e-16}, "rounding"),
    ],
)
def test_an_unreachable_tolerance_raises_with_a_true_estimate(method, options, remedy):
    with pytest.raises(dg.NotConvergedError, match=remedy) as caught:
        dg.logdet(GRID, method=method, rng=0, **options)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.estimate) == (str(caught.value), caught.value.estimate)
    assert covers(copy.estimate, TRUTH)
    assert copy.estimate.error < np.inf
    assert copy.estimate.matvecs <= options.get("max_matvecs", np.inf)


def test_a_matrix_not_yet_shown_to_be_definite_has_no_finite_error():
    with pytest.raises(dg.NotConvergedError, match="singular") as caught:
        dg.logdet(aslinearoperator(ROOTS @ laplacian(20) @ ROOTS), max_matvecs=40, rng=0)
    assert caught.value.estimate.error == np.inf


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("method", ESTIMATORS)
def test_true_bounds_are_used_and_false_ones_noticed(form, method):
    low, high = np.linalg.eigvalsh(GRID.toarray())[[0, -1]]
    assert covers(dg.logdet(form(GRID), method=method, bounds=(low, high), rng=0), TRUTH)
    for bounds in (3 * low, high), (low, 0.9 * high), (100, 200):
        with pytest.raises(ValueError, match="leaves the interval"):
            dg.logdet(form(GRID), method=method, bounds=bounds, rng=0)


@pytest.mark.parametrize(("form", "method"), PAIRS)
@pytest.mark.parametrize("shift", [0, -0.01])
@pytest.mark.parametrize("work", [{"rtol": 0.05}, {"n_probes": 2, "degree": 4}])
def test_bounds_do_not_hide_one_eigenvalue_at_or_below_zero(form, method, shift, work):
    triangle = (3 + shift) * np.eye(3) - 1
    matrix = sp.block_diag([grid(100)[0], triangle], format="csr")
    with pytest.raises(ValueError, match="leaves the interval"):
        dg.logdet(form(matrix), method=method, bounds=(0.1, 13), rng=0, **work)


@pytest.mark.parametrize("method", METHODS)
def test_an_operator_may_overwrite_its_argument(method):
    diagonal = np.linspace(1, 5, 50)

    def scale(block):
        block *= diagonal[:, None]
        return block

    operator = LinearOperator((50, 50), None, matmat=scale, dtype=float)
    assert covers(dg.logdet(operator, method=method, rng=0), np.log(diagonal).sum())


def test_a_matrix_that_is_singular_only_in_float32_is_told_to_widen():
    line = sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(40_000, 40_000))
    with pytest.raises(ValueError, match=r"singular to within rounding.*float64"):
        dg.logdet(line.astype(np.float32))
    assert covers(dg.logdet(line), np.log(40_001))


@pytest.mark.parametrize("method", ESTIMATORS)
def test_a_seed_gives_one_value_whatever_the_threads(method):
    sparse, dense = grid(200)[0], with_spectrum(np.linspace(0.01, 1, 500))
    for matrix in sparse, aslinearoperator(sparse), dense:

        def run(seed, matrix=matrix):
            return dg.logdet(matrix, method=method, rtol=0.05, rng=seed)

        with threadpool_limits(1):
            expected = run(0)
        with threadpool_limits(2), ThreadPoolExecutor(3) as pool:
            first, second, other = pool.map(run, [0, 0, 1])
        assert first == second == expected != other


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("change", ["none", "shift", "one link"])
def test_the_difference_of_close_matrices(form, method, change):
    link = sp.csr_array(([1.0, -1.0], ([0, 0], [30, 31])), shape=(1, 400))
    step = {"none": 0 * GRID, "shift": 1e-5 * sp.eye_array(400), "one link": 1e-3 * link.T @ link}
    other = GRID + step[change]
    truth = slogdet(other) - slogdet(GRID)
    estimate = dg.logdet_difference(form(other), form(GRID), method=method, rng=0)
    assert covers(estimate, truth)
    assert estimate.error <= 0.15 * truth + 1e-5


@pytest.mark.parametrize("other_form", [sp.csr_array.toarray, aslinearoperator])
def test_matrices_in_different_forms_still_share_their_noise(other_form):
    other = GRID + 1e-5 * sp.eye_array(400)
    estimate = dg.logdet_difference(other_form(other), GRID, method="lanczos", rng=0)
    assert covers(estimate, slogdet(other) - TRUTH)
    assert estimate.error < 0.02 * estimate.value


@pytest.mark.parametrize("method", ESTIMATORS)
def test_many_matrices_share_their_probes(method):
    matrices = [GRID + shift * sp.eye_array(400) for shift in (0, 1e-4, 2e-4)]
    truths = np.array([slogdet(matrix) for matrix in matrices])
    estimates = dg.logdet_many(matrices, method=method, rtol=1e-2, rng=0)
    assert all(map(covers, estimates, truths))
    assert np.diff([each.value for each in estimates]) == pytest.approx(np.diff(truths), rel=0.05)
    changes = dg.logdet_many(iter(matrices[1:]), baseline=GRID, method=method, rtol=1e-2, rng=0)
    assert all(map(covers, changes, truths[1:] - truths[0]))
    assert max(each.error for each in changes) < 1e-3


def test_errors_name_the_matrix_at_fault():
    assert dg.logdet_many([]) == []
    with pytest.raises(ValueError, match="B is singular"):
        dg.logdet_difference(GRID, laplacian(20))
    with pytest.raises(ValueError, match=r"matrices\[1\] has 3"):
        dg.logdet_many([GRID, np.eye(3)])
    with pytest.raises(TypeError, match="use logdet"):
        dg.logdet_many(GRID)
