"""What a new process compiles: nothing for a first answer, and nothing after `warm_up`."""

import os
import subprocess
import sys

import pytest

import dpp_greedy as dg

FIRST_CALLS = """
import sys, numpy as np, dpp_greedy as dg
X = np.random.default_rng(0).normal(size=(2000, 64))
results = dg.select(X, 20), dg.cover(X, 20), dg.rerank(X[:100], X[:100] @ X[0], 10)
print(*(index for result in results for index in result), "numba" in sys.modules)
"""
# Without patience, a call that reaches code which is not in memory raises.
EVERY_SHAPE = """
import functools, numpy as np, dpp_greedy as dg
from submodular.core.native.engine import run
from submodular.core.native.toolchain import Patience

dg.warm_up()
rng, calls = np.random.default_rng(0), 0
for dtype in np.float32, np.float64:
    for n, d, k in (1, 64, 1), (7, 384, 10), (100, 64, 80), (3000, 96, 10), (12_000, 64, 30):
        X = rng.normal(size=(n, d)).astype(dtype)
        X[n // 2] = X[0]
        scores, costs, groups = rng.random(n).astype(dtype), rng.random(n), np.arange(n) % 3
        shared = [{}, {"given": [0]}, {"exclude": [0]}, {"groups": groups, "max_per_group": 4}]
        shared += [{"costs": costs, "budget": 2.0}]
        shared += [{"refine": True, "certify": True, **each} for each in shared if n <= 100]
        reranking = [{"window": 3}, {"diversity": 0}, {"diversity": 1}, {"method": "mmr"}]
        for verb, own in [
            (functools.partial(dg.rerank, scores=scores), reranking),
            (dg.select, [{"quality": scores}, {"kernel": "linear"}, {"kernel": "rbf"}]),
            (dg.cover, [{"weights": costs}, {"targets": X[:5]}, {"kernel": "rbf"}]),
        ]:
            for options in shared + own:
                run(functools.partial(verb, X, k=k, **options), Patience.NONE)
            run(functools.partial(verb, np.asfortranarray(X), k=k), Patience.NONE)
            calls += 1
print(calls)
"""


def words_from(program, engine):
    settings = os.environ | {"DPP_GREEDY_ENGINE": engine}
    done = subprocess.run(
        [sys.executable, "-c", program], env=settings, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_first_calls_make_the_compiled_picks_without_importing_numba():
    *picks, has_numba = words_from(FIRST_CALLS, "auto")
    assert (len(picks), has_numba) == (50, "False")
    assert words_from(FIRST_CALLS, "compiled") == [*picks, "True"]


def test_spreading_many_points_does_not_wait_for_the_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    program = """
import sys, numpy as np, dpp_greedy as dg
print(len(dg.spread(np.random.default_rng(0).random((30_000, 2)), 3000)), "numba" in sys.modules)
"""
    assert words_from(program, "auto") == ["3000", "False"]


def test_calls_work_while_another_thread_is_halfway_through_an_import():
    program = """
import sys, types, dpp_greedy as dg
for name in "scipy.sparse", "scipy.sparse.linalg", "pandas", "dask.array":
    sys.modules[name] = types.ModuleType(name)
rows = [[2.0, 0.0], [0.0, 0.5]]
print(round(abs(dg.logdet(rows).value), 6), *sorted(dg.select(rows, 2)), *sorted(dg.cover(rows, 2)))
"""
    assert words_from(program, "auto") == ["0.0", "0", "1", "0", "1"]


def test_no_shape_or_option_needs_more_code_after_warming_up():
    assert words_from(EVERY_SHAPE, "auto") == ["30"]


@pytest.mark.parametrize("wrong", ["rerank", len, pytest.approx])
def test_only_our_functions_can_be_warmed(wrong):
    with pytest.raises(TypeError, match="takes functions of dpp_greedy"):
        dg.warm_up(wrong)
