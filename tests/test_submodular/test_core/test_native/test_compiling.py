"""What compiled code does in a new process."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from submodular.core.native.compiling import jit_in_place

ROOT = Path(__file__).parents[4]


def run(program, folder, **environment):
    settings = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"} | environment
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, env=settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize(
    "features", ["", "+avx,+fma,+f16c,+avx2", "+avx,+fma,+f16c,+avx2,+avx512f"]
)
def test_tiles_are_right_at_each_width_of_vector(features, tmp_path):
    from llvmlite.binding import get_host_cpu_features

    if features and not get_host_cpu_features().get(last := features.rpartition("+")[2]):
        pytest.skip(f"this processor has no {last}")
    program = """
import numpy as np
from submodular.core.native.compiling import jit
from submodular.core.kernels import pairs, rows
from submodular.core.native import words

@jit
def multiply(a, b, scales, out):
    pairs.products(a, np.arange(9), b, np.arange(7), 531, out[0])
    pairs.float32_products(a, np.arange(9), b, np.arange(7), 531, out[1])
    pairs.float32_squares(a, np.arange(23), b, np.arange(27), out[2], out[3, 0])
    packed = np.empty((8, 272), np.int32)
    for i in range(8):
        words.pack(b[i], scales[i], packed[i])
    return words.greatest_cosine(packed, 7, np.arange(8), 0, 7)

a = np.random.default_rng(0).integers(-9, 9, (99, 531)).astype(np.float16)
b, out = a[:27].astype(np.float32), np.empty((4, 140, 32))
exact = b.astype(float) @ a[:23].T
scales = exact.diagonal() ** -0.5
cosine = multiply(rows.compiled_view(a), b, scales, out)
print(abs(cosine - (exact[7] * scales[7] * scales)[:7].max()) < words.cosine_error(531) < 1e-3)
print((out[:2, :7, :9] == exact[:7, :9]).all(), (out[3, 0, :23] == (exact**2).sum(axis=0)).all())
"""
    options = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    assert run(program, tmp_path, **options) == ["True"] * 3


def test_importing_loads_nothing_but_numpy(tmp_path):
    program = "from dpp_greedy import *; from submodular import *; from garsdc import *\n"
    program += "import sys; print(*sys.modules)"
    optional = {"sklearn", "pandas", "polars", "torch", "matplotlib", "dask", "cupy", "tqdm"}
    optional |= {"numba", "llvmlite", "scipy", "psutil"}
    assert not optional & set(run(program, tmp_path))


def test_numbas_own_functions_can_call_ours_and_be_called_by_them(installed):
    program = """
import numba
from submodular.core.native.compiling import jitable
double = numba.njit(lambda x: 2 * x)
inner = jitable(lambda x: double(scaled(x)))
outer = jitable(lambda x: inner(x) + 1)
print(jit(lambda x: outer(x))(3), numba.njit(lambda x: outer(x))(4))
"""
    assert installed.run(program) == ["7", "9"]


def test_variables_that_are_set_once_keep_their_values_across_branches_and_loops():
    def walk(values, limit):
        total, previous = 0, 0
        for value in values:
            doubled = 2 * value
            if value > limit:
                large = doubled  # Set once, but not on every path to its use.
            while doubled > total + previous:
                total += value
            previous = doubled
        return total, large

    values = np.array([3, 9, 4, 12, 1])
    assert jit_in_place(walk)(values, 5) == walk(values, 5)
