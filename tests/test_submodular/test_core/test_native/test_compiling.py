"""What compiled code does in a new process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(program, folder, **environment):
    settings = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"} | environment
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, env=settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def write_package(folder):
    (folder / "sample").mkdir(exist_ok=True)
    (folder / "sample" / "callee.py").write_text(
        "from submodular.core.native.compiling import jitable\n@jitable\ndef inner(): return 1\n"
    )
    (folder / "sample" / "__init__.py").write_text(
        "from submodular.core.native.compiling import jit\nfrom sample.callee import inner\n"
        "@jit\ndef outer(): return inner()\n"
    )


CALL = "from sample import outer; print(outer(), len(outer.stats.cache_hits))"


def test_the_cache_is_used_until_a_callee_in_another_file_changes(tmp_path):
    write_package(tmp_path)
    assert run(CALL, tmp_path) == ["1", "0"]
    assert run(CALL, tmp_path) == ["1", "1"]
    callee = tmp_path / "sample" / "callee.py"
    callee.write_text(callee.read_text().replace("return 1", "return 2"))
    assert run(CALL, tmp_path) == ["2", "0"]


def test_code_still_compiles_when_no_cache_folder_can_be_made(tmp_path):
    write_package(tmp_path)
    blocked = tmp_path / "sample" / "__pycache__"
    blocked.write_text("a file, which stops even root")
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    program = f"{CALL}; print(outer.stats.cache_path)"
    assert run(program, tmp_path, **folders) == ["1", "0", "None"]


@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma,+f16c"], ids=["baseline", "AVX2"])
def test_tiles_are_right_on_processors_with_shorter_vectors(features, tmp_path):
    from llvmlite.binding import get_host_cpu_features

    if features and not get_host_cpu_features().get("avx2"):
        pytest.skip("this processor has no AVX2")
    program = """
import numpy as np
from submodular.core.native.compiling import jit
from submodular.core.kernels import pairs, rows

@jit
def multiply(a, b, out):
    pairs.products(a, np.arange(9), b, np.arange(7), 531, out[0])
    pairs.float32_products(a, np.arange(9), b, np.arange(7), 531, out[1])

a = np.random.default_rng(0).integers(-9, 9, (99, 531)).astype(np.float16)
b, out = a[:7].astype(np.float32), np.empty((2, 10, 16))
multiply(rows.compiled_view(a), b, out)
print((out[:, :7, :9] == b @ a[:9].T).all())
"""
    options = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    assert run(program, tmp_path, **options) == ["True"]


def test_importing_loads_no_optional_library(tmp_path):
    program = "import sys, dpp_greedy, submodular, garsdc; print(*sys.modules)"
    optional = {"sklearn", "pandas", "polars", "torch", "matplotlib", "dask", "cupy", "tqdm"}
    assert not optional & set(run(program, tmp_path))
