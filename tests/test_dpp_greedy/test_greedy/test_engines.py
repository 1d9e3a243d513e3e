"""The two engines make the same picks, ties, repeats and rank included."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dpp_greedy as dg
from dpp_greedy.greedy.arrays import home
from tests.test_dpp_greedy.exactness import clustered


@pytest.fixture(autouse=True)
def small_pools(monkeypatch):
    """So that a few hundred rows take several rounds, from a shortlist and with guesses."""
    monkeypatch.setattr(home, "_HOST_POOL", 12)
    monkeypatch.setattr(home, "_SHORTLIST_SHARE", 5)
    monkeypatch.setattr(home, "_LEAST_GUESSED_COST", 0)


@st.composite
def jobs(draw):
    seed, n = draw(st.integers(0, 2**32 - 1)), draw(st.sampled_from([9, 60, 400]))
    rng, d = np.random.default_rng(seed), draw(st.sampled_from([3, 20]))
    X = {
        "clusters": clustered(seed, n, d),
        "copies": clustered(seed, 8, d)[rng.integers(8, size=n)],
        "lattice": rng.integers(-1, 2, size=(n, d)),
    }[draw(st.sampled_from(["clusters", "copies", "lattice"]))]
    groups = rng.integers(4, size=n)
    choices = [{}, {"given": [7, 2, 5]}, {"exclude": [0, 3]}]
    choices += [{"groups": groups, "max_per_group": 4}, {"costs": 1.0 + groups, "budget": 25}]
    options = draw(st.sampled_from(choices)) | draw(st.sampled_from(choices))
    return X.astype(draw(st.sampled_from([np.float32, np.float64]))), options


def assert_engines_agree(monkeypatch, call):
    results = []
    for engine in "compiled", "array":
        monkeypatch.setenv("DPP_GREEDY_ENGINE", engine)
        results.append(call())
    compiled, on_arrays = results
    assert list(on_arrays) == list(compiled)
    assert on_arrays.stop_reason == compiled.stop_reason
    np.testing.assert_allclose(on_arrays.gains, compiled.gains, atol=1e-7)


KERNELS = [{"kernel": "cosine"}, {"kernel": "linear"}, {"kernel": "rbf"}]
WAYS = [{}, {"method": "mmr"}, {"window": 3}, {"diversity": 0}, {"diversity": 1}, {"refine": True}]


@given(jobs(), st.sampled_from([*KERNELS, {"kernel": "rbf", "length_scale": 0.02}]))
def test_select(monkeypatch, job, kernel):
    assert_engines_agree(monkeypatch, lambda: dg.select(job[0], 30, **kernel, **job[1]))


@given(jobs(), st.sampled_from([None, 30]))
def test_greedy_map_up_to_the_rank(monkeypatch, job, k):
    kernel = dg.LinearKernel(job[0])
    assert_engines_agree(monkeypatch, lambda: dg.greedy_map(kernel, k, **job[1]))


@given(jobs(), st.sampled_from(WAYS), st.sampled_from(["auto", None, 0.6]))
def test_rerank(monkeypatch, job, way, limit):
    X, options = job[0], job[1] | way | {"max_similarity": limit}
    scores = np.sin(np.arange(len(X))).round(1)
    assert_engines_agree(monkeypatch, lambda: dg.rerank(X, scores, 20, **options))


def test_a_first_rerank_imports_no_compiler_whatever_its_options(monkeypatch):
    monkeypatch.delenv("DPP_GREEDY_ENGINE")
    program = (
        "import sys; from dpp_greedy.api import rerank;"
        "from submodular.core.native import background;"
        "background.prepare = lambda *_: None; rerank.rehearse();"
        "rerank.rerank([[1, 0], [1, 1], [0, 1]], [1, 2, 3], 2, refine=True, certify=True);"
        "assert not {'numba', 'llvmlite', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
