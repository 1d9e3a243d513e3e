"""Compile a .cu file as C++, and run a launch on the CPU."""

import ctypes
import functools
import os
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np

from submodular.core.gpu.launching import Routine

COMPILER = os.environ.get("CXX", "c++")
_OPTIONS = "-std=c++17", "-O2", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-w"
_ONE_LAUNCH = threading.Lock()


@functools.cache
def _library(code):
    """All of a file's routines are compiled together, which is far quicker than one by one."""
    shim = Path(__file__).with_suffix(".hpp").read_text()
    expressions = [
        e for each in Routine.declared if each.source == code for e in each.instantiations
    ]
    entries = [
        f'extern "C" int {_symbol(each)}(int b, int t, void** a) {{ return run({each}, b, t, a); }}'
        for each in expressions
    ]
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/routine.so"
        command = [COMPILER, *_OPTIONS, "-x", "c++", "-", "-o", library]
        source = "\n".join([shim, code, *entries])
        built = subprocess.run(command, input=source, text=True, capture_output=True)
        assert built.returncode == 0, built.stderr
        return ctypes.CDLL(library)


def _symbol(expression):
    return "launch_" + expression.replace("<", "_").rstrip(">")


class RawModule:
    def __init__(self, *, code, options, name_expressions):
        self._code, self._expressions = code, name_expressions

    def get_function(self, expression):
        assert expression in self._expressions
        return functools.partial(_launch, getattr(_library(self._code), _symbol(expression)))


def _launch(launcher, grid, block, arguments):
    (blocks,), (threads,) = grid, block
    assert blocks > 0
    assert 0 < threads <= 1024
    values = [
        np.array(a if np.isscalar(a) else np.uint64(a.host.ctypes.data * bool(a.size)))
        for a in arguments
    ]
    addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
    with _ONE_LAUNCH:
        assert launcher(blocks, threads, addresses) == 0, "some threads never reached a barrier"
