"""NVRTC, which CuPy compiles with, needs no GPU."""

import ctypes
import importlib
import importlib.metadata
import re
from pathlib import Path

import pytest

import submodular
from submodular.core.gpu.launching import OPTIONS, Routine

ROOT = Path(submodular.__file__).parents[1]
SOURCES = sorted(p for name in ("submodular", "dpp_greedy") for p in (ROOT / name).rglob("*.cu"))
ARCHITECTURES = 75, 90


@pytest.fixture(scope="module")
def nvrtc():
    names = "nvidia-cuda-nvrtc", "nvidia-cuda-nvrtc-cu12"
    files = [f for n in names for d in importlib.metadata.distributions(name=n) for f in d.files]
    libraries = [
        str(f.locate()) for f in files if re.fullmatch(r"libnvrtc(-builtins)?\.so.*", f.name)
    ]
    if not libraries:
        pytest.skip("NVRTC is not installed")
    return [ctypes.CDLL(path, ctypes.RTLD_GLOBAL) for path in sorted(libraries[:2])][-1]


def routines_of(path):
    for module in path.parent.glob("[!_]*.py"):
        importlib.import_module(".".join(module.relative_to(ROOT).with_suffix("").parts))
    return [routine for routine in Routine.declared if routine.path == str(path)]


def compile_log(nvrtc, source, expressions, architecture):
    """Return the compiler's errors and warnings."""
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"", 0, None, None)
    for expression in expressions:
        assert not nvrtc.nvrtcAddNameExpression(program, expression.encode())
    options = [each.encode() for each in (*OPTIONS, "-ftz=true", f"-arch=sm_{architecture}")]
    status = nvrtc.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*options)
    )
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value))
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return log.value.decode().strip() or (f"status {status}" if status else "")


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_routine_is_declared_and_compiles_for_each_of_its_types(path, nvrtc):
    routines = routines_of(path)
    defined = re.findall(r"__global__[^;{]*?\bvoid (\w+)\(", path.read_text(encoding="utf-8"))
    assert sorted(routine.name for routine in routines) == sorted(defined)
    expressions = [each for routine in routines for each in routine.instantiations]
    for architecture in ARCHITECTURES if routines else ():
        assert compile_log(nvrtc, routines[0].source, expressions, architecture) == ""


def test_a_fault_that_only_an_instantiation_shows_is_found(nvrtc):
    source = "template <typename T> __global__ void fill(T* out) { out->missing = 0; }"
    assert compile_log(nvrtc, source, [], 90) == ""
    assert "error" in compile_log(nvrtc, source, ["fill<float>"], 90)
