"""Compile CUDA routines on first use, and launch them with checked arguments.

CuPy's own launcher checks no types, strides or devices. This one reads the types from the source.
"""

import os
import re
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from submodular.core.gpu.runtime import BFLOAT16, cupy

OPTIONS = ("--std=c++17",)
DTYPES: dict[str, np.dtype[Any]] = {
    "double": np.dtype(np.float64),
    "float": np.dtype(np.float32),
    "Half": np.dtype(np.float16),
    "Bfloat": BFLOAT16,
    "int8": np.dtype(np.int8),
    "uint8": np.dtype(np.uint8),
    "int": np.dtype(np.int32),
    "int64": np.dtype(np.int64),
    "bool": np.dtype(np.bool_),
}
STORED_TYPES = ("double", "float", "Half", "Bfloat", "int8", "uint8")
THREADS, WARP = 256, 32

_MOST_BLOCKS = 2**31 - 1
_ROOT = os.path.join(os.path.dirname(__file__), *[os.pardir] * 3)  # pathlib is slow to import.
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_MACRO = re.compile(r"^#define (\w+_PARAMETERS) (.+)$", re.MULTILINE)
_PARAMETER = re.compile(r"(?:const )?(\w+)(\*?)(?: __restrict__)? (\w+)")


class Parameter(NamedTuple):
    type: str
    is_array: bool
    name: str


class Routine:
    """A `__global__` function in a .cu file, which may be a template on one type, `T`.

    `path` names that file, or the module beside it that differs only in its suffix.
    `types` lists what `T` may be. The tests compile every routine with each of them.
    """

    declared: ClassVar[list["Routine"]] = []

    def __init__(
        self, path: str | os.PathLike[str], name: str, types: tuple[str, ...] = ()
    ) -> None:
        self.path, self.name, self.types = os.path.splitext(path)[0] + ".cu", name, types
        self._modules: dict[Any, Any] = {}
        self.declared.append(self)

    @cached_property
    def source(self) -> str:
        """NVRTC has no headers, so the shared definitions and included files are pasted in."""
        text = f'#include "submodular/core/gpu/common.cu"\n{_read(self.path)}'
        return _INCLUDE.sub(lambda line: _read(os.path.join(_ROOT, line[1])), text)

    @property
    def instantiations(self) -> list[str]:
        return [f"{self.name}<{each}>" for each in self.types] or [self.name]

    @cached_property
    def parameters(self) -> list[Parameter]:
        (listed,) = re.findall(rf"\bvoid {self.name}\(([^)]*)\)", self.source)
        for macro, expansion in _MACRO.findall(self.source.replace("\\\n", "")):
            listed = listed.replace(macro, expansion)
        return [
            Parameter(kind, bool(star), name) for kind, star, name in _PARAMETER.findall(listed)
        ]

    def __call__(self, blocks: int, threads: int, *arguments: Any) -> None:
        """Launch a row of blocks. None stands for a null pointer."""
        cp, pairs = cupy(), list(zip(self.parameters, arguments, strict=True))
        given = [value.dtype for each, value in pairs if each.type == "T" and value is not None]
        chosen = next((each for each in self.types if not given or DTYPES[each] == given[0]), None)
        if self.types and chosen is None:
            raise TypeError(f"{self.name} is not compiled for dtype {given[0]}")
        values = [self._checked(cp, each, value, chosen) for each, value in pairs]
        if not 0 <= blocks <= _MOST_BLOCKS:
            raise ValueError(f"{self.name} cannot be launched with {blocks} blocks")
        expression = self.name if chosen is None else f"{self.name}<{chosen}>"
        if (cp, expression) not in self._modules:
            self._modules[cp, expression] = cp.RawModule(
                code=self.source, options=OPTIONS, name_expressions=[expression]
            )
        if blocks:
            function = self._modules[cp, expression].get_function(expression)
            function((int(blocks),), (threads,), tuple(values))

    def for_each(self, count: int, *arguments: Any) -> None:
        """Launch at least `count` threads. The routine must check `thread_index()` itself."""
        self(-(-count // THREADS), THREADS, *arguments)

    def _checked(self, cp: Any, parameter: Parameter, value: Any, chosen: Any) -> Any:
        dtype = DTYPES[chosen if parameter.type == "T" else parameter.type]
        if not parameter.is_array:
            if dtype.kind != "f" and not isinstance(value, int | np.integer | np.bool_):
                raise TypeError(f"{self.name}: {parameter.name} must be whole, got {value!r}")
            return dtype.type(value)
        if value is None:
            return np.uint64(0)
        if not (
            isinstance(value, cp.ndarray) and value.dtype == dtype and value.flags.c_contiguous
        ):
            found = type(value).__name__, getattr(value, "dtype", None)
            raise TypeError(
                f"{self.name}: {parameter.name} must be a C-ordered {dtype} GPU array, got {found}"
            )
        if value.size and value.device.id != (current := cp.cuda.runtime.getDevice()):
            raise ValueError(
                f"{self.name}: {parameter.name} is on GPU {value.device.id}, but the call runs on "
                f"GPU {current}; put all of its arrays on one"
            )
        return value


def _read(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()
