"""A copy of the compiling layer with a few tiny functions, to run in new processes and to edit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import submodular

CALLEE = """
from submodular.core.native.compiling import apart, jitable

@apart
def times(x):
    return 1 * x

@jitable
def scaled(x):
    return times(x)
"""
SAMPLE = """
import numpy as np
from submodular.callee import scaled
from submodular.core.native.compiling import jit
from submodular.core.native.engine import either

@jit
def first(values):
    return scaled(values[0])

@jit
def gain(state):
    return state.gain(0)

def answer(dtype=float, seconds=0):
    def compiled():
        first(np.ones(1, dtype))
        return "compiled"
    return either(compiled, lambda: "array", seconds, rehearse)

def rehearse():
    answer(float), answer(int)

def compilations():
    return len(first.dispatcher.stats.cache_misses)
"""


class Installation:
    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache" / "dpp-greedy"
        source = Path(submodular.__file__).parent / "core" / "native"
        shutil.copytree(source, folder / "submodular/core/native")
        for name, text in ("__init__", ""), ("core/__init__", ""), ("callee", CALLEE):
            (folder / f"submodular/{name}.py").write_text(text)
        (folder / "submodular/sample.py").write_text(SAMPLE)

    def start(self, program, **environment):
        settings = os.environ | {
            "DPP_GREEDY_ENGINE": "auto",
            "NUMBA_CACHE_DIR": str(self.cache.parent),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        program = f"import os, sys, time\nfrom submodular.sample import *\n{program}"
        return subprocess.Popen(
            [sys.executable, "-c", program],
            cwd=self.folder,
            env=settings | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process):
        """Return the words that a process prints. It must succeed, and in silence."""
        try:
            printed, errors = process.communicate(timeout=300)
        finally:
            process.kill()
        assert (process.returncode, errors) == (0, "")
        return printed.split()

    def run(self, program, **environment):
        return self.finish(self.start(program, **environment))

    def edit_callee(self):
        (self.folder / "submodular/callee.py").write_text(CALLEE.replace("1 * x", "2 * x"))


@pytest.fixture
def installed(tmp_path):
    return Installation(tmp_path)
