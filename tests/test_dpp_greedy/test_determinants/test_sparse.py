import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import dpp_greedy as dg
from dpp_greedy.determinants.matrices.sparse_plan import SparsePlan
from dpp_greedy.determinants.multifrontal import elimination
from submodular.core import memory
from submodular.core.native.compiling import EntryPoint
from tests.test_dpp_greedy.test_determinants.matrices import covers, grid, laplacian, slogdet


def planned(matrix):
    plan = SparsePlan(matrix, 1, None)
    while not plan.is_complete:
        plan.step()
    return plan


def random_graph(linked, edges, n):
    ends = np.random.default_rng(0).integers(linked, size=(2, edges))
    links = sp.coo_array((np.ones(edges), tuple(ends)), shape=(n, n))
    return links + links.T + 100 * sp.eye_array(n)


@st.composite
def patterns(draw):
    """Trees, loose parts, cliques, hubs and nearly full matrices, in a random order."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    n, copies = draw(st.integers(1, 150)), draw(st.integers(1, 3))
    linked = rng.random((n, n)) < draw(st.sampled_from([0, 0.7, 1.5, 4, 20, 150])) / n
    linked[: draw(st.integers(0, 2))] = True
    linked = np.kron(linked, np.ones((copies, copies)))
    links = np.triu(linked * rng.normal(size=linked.shape), 1)
    links += links.T
    order = rng.permutation(len(links))
    return (links + np.diag(abs(links).sum(axis=1) + 0.1))[np.ix_(order, order)]


@given(patterns(), st.sampled_from([0.0, 0.5]))
def test_pivots_and_solved_probes_match_the_dense_definition(matrix, shift):
    roots, n = np.sqrt(matrix.diagonal()), len(matrix)
    scaled = matrix / roots / roots[:, None] + shift * np.eye(n)
    plan, probes = planned(sp.csr_array(matrix)), np.random.default_rng(0).normal(size=(n, 6))
    pivots, forms = plan.factorise(1 / roots, probes, shift)
    by_row = probes[plan.factorise.args[1].position[:n]]
    assert np.log(pivots).sum() == pytest.approx(slogdet(scaled), abs=1e-9)
    assert forms == pytest.approx(by_row.T @ np.linalg.solve(scaled, by_row))


@given(patterns())
def test_without_a_compiler_a_band_gives_the_same_value_and_verdicts(monkeypatch, matrix):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "array")
    monkeypatch.setattr(EntryPoint, "__call__", lambda *_: pytest.fail("it needed compiled code"))
    whole = sp.block_diag([grid(15)[0], matrix])
    assert dg.logdet(whole).value == pytest.approx(slogdet(whole))
    for shift, cause in (0, "singular"), (1e-3, "indefinite"):
        with pytest.raises(ValueError, match=cause):
            dg.logdet(sp.block_diag([whole, laplacian(3) - shift * sp.eye_array(9)]))


def test_both_engines_factorise_a_shuffled_grid_that_fits_a_band(engine):
    (matrix, truth), order = grid(240), np.random.default_rng(0).permutation(240**2)
    estimate = dg.logdet(matrix[order][:, order])
    assert (estimate.method, estimate.value) == ("exact", pytest.approx(truth, rel=1e-12))


def test_fronts_of_several_panels_and_strips():
    matrix = random_graph(1200, 9000, 1200)
    assert covers(dg.logdet(matrix, method="exact"), slogdet(matrix))


def test_an_entry_too_small_to_count_needs_no_mirror_image():
    matrix, truth = grid(20)
    lopsided = matrix + sp.coo_array(([1e-18], ([3], [333])), shape=matrix.shape)
    assert covers(dg.logdet(lopsided), truth)


def test_the_ordering_keeps_a_grid_s_fronts_small():
    assert planned(grid(100)[0]).factorise.args[2][0] < 200


@pytest.mark.parametrize(("linked", "edges", "n"), [(10**5, 10**5, 10**5), (4000, 80_000, 400_000)])
def test_a_factor_that_cannot_fit_is_refused_before_it_is_begun(monkeypatch, linked, edges, n):
    monkeypatch.setattr(memory, "available_memory", lambda: 1.5e8)
    monkeypatch.setattr(
        elimination, "reached_positions", lambda *_: pytest.fail("it began to factorise")
    )
    with pytest.raises(MemoryError, match=r"GB.*lanczos"):
        dg.logdet(random_graph(linked, edges, n), method="exact")


def test_a_long_factorisation_keeps_returning_to_python_for_ctrl_c(monkeypatch):
    advance, calls = elimination._advance, []
    monkeypatch.setattr(elimination, "_advance", lambda *each: calls.append(1) or advance(*each))
    dg.logdet(random_graph(4000, 40_000, 4000), method="exact")
    assert len(calls) >= 3
