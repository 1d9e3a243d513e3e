"""With `pipeline`, all that relies on Numba's internals. Import it through `toolchain`."""

import functools
import gc
import itertools
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import extending
from numba.core import errors, serialize, types
from numba.core.bytecode import FunctionIdentity
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target

from submodular.core.native import cache, pipeline, processor, toolchain
from submodular.core.native.toolchain import NotCompiled, Patience

Signature = tuple[Any, ...]
_VERSIONS = repr((sys.version, numba.__version__, llvmlite.__version__, np.__version__))
_SIGNS_OF_ALLOCATION = "NRT required", "Only accept returning of array"


class Dispatcher(CPUDispatcher):
    """Compiles, or loads from the cache, only for a call that will wait for that."""

    def compile(self, signature: Signature) -> Any:
        if signature in self.overloads:
            return self.overloads[signature].entry_point
        patience = toolchain.patience.get()
        if patience in (Patience.NONE, Patience.LOAD) and self._cache.entry(signature):
            if patience is Patience.NONE or not self.load(signature):
                raise NotCompiled(self, signature)
            return self.overloads[signature].entry_point
        token = toolchain.patience.set(Patience.COMPILE)  # For the functions that this one calls.
        try:
            with global_compiler_lock, _no_collecting():
                if not self.load(signature):
                    while toolchain.declarations:
                        toolchain.declarations.popleft()()
                return super().compile(signature)
        except errors.NumbaError as error:
            if not any(sign in str(error) for sign in _SIGNS_OF_ALLOCATION):
                raise
            raise TypeError(
                "a compiled method makes a new array, as np.zeros or arithmetic on whole arrays "
                "does; loop over the numbers, or set compiled = False on the objective"
            ) from error
        finally:
            toolchain.patience.reset(token)

    def load(self, signature: Signature, code: bytes | None = None) -> bool:
        """Take in machine code, by default from the cache, and say whether it is now in memory."""
        with global_compiler_lock:
            if signature in self.overloads:
                return True
            entry = self._cache.entry(signature)
            code = code or (entry and cache.read(entry))
            if not code:
                return False
            self.targetctx.refresh()
            parts, rest = pickle.loads(code)
            codegen, (*callees, (_, own)) = self.targetctx.codegen(), parts.items()
            for symbol, part in callees:
                if not codegen._engine.is_symbol_defined(symbol):
                    codegen.unserialize_library(part)
            result = CompileResult._rebuild(self.targetctx, own, *rest)
            result.library.parts = parts
            self.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
            self.add_overload(result)
            return True

    def order(self, signature: Signature) -> bytes:
        """Return what `fill_order` needs, in another process."""
        function = self.py_func
        entry = self._cache.entry(signature)
        return pickle.dumps((function.__module__, function.__qualname__, signature, entry))


class _Saver(NullCache):
    """Stands where Numba's cache would. That one overlooks callees, and its index can race."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.latest = function, b""

    def entry(self, signature: Signature) -> cache.Entry | None:
        """Name the code, or return None if it depends on anything but our own source."""
        function = self.function
        classes = [kind.instance_class for kind in _named_tuples(signature)]
        modules = {each.__module__ for each in (function, *classes)}
        if function.__closure__ or not all(map(toolchain.is_ours, modules)):
            return None
        target = cpu_target.target_context.codegen().magic_tuple(), processor.SHAPE
        settings = int(numba.config.OPT), numba.config.BOUNDSCHECK
        variant = function.__module__, [kind.name for kind in signature], classes, target, settings
        return cache.entry_for(function.__qualname__, repr(variant), modules, _VERSIONS)

    def save_overload(self, signature: Signature, result: Any) -> None:
        entry = self.entry(signature)
        if entry and not result.library.has_dynamic_globals:
            self.latest = serialize.dumps((result.library.parts, result._reduce()[1:]))
            cache.write(entry, self.latest)


def dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    if numba.config.DISABLE_JIT:
        return function
    options = {"nopython": True, "nogil": True, **options}
    made = Dispatcher(function, targetoptions=options, pipeline_class=pipeline.Entry)
    made._cache = _Saver(function)
    return made


def fill_order(order: bytes) -> bytes:
    """Return the machine code that another process has asked for, or nothing."""
    module, name, signature, entry = pickle.loads(order)
    with suppress(ImportError, AttributeError):
        wanted = getattr(__import__(module, fromlist=[name]), name).dispatcher
        if wanted._cache.entry(signature) == entry:  # Or else the two run different versions.
            wanted._cache.latest = b""
            wanted.compile(signature)
            return wanted._cache.latest or cache.read(entry) or b""
    return b""


def declare_function(function: Callable[..., Any], options: dict[str, Any], is_apart: bool) -> None:
    kind = pipeline.Apart if is_apart else pipeline.Linked
    extending.register_jitable(**options, pipeline_class=kind)(function)


def declare_body(function: Callable[..., Any], body: Any, options: dict[str, Any]) -> None:
    extending.overload(function, jit_options=options | _AS_CALLEE, strict=False)(lambda *_: body)


def declare_method(
    name: str, model: Callable[..., Any], by_class: dict[type, Any], options: dict[str, Any]
) -> None:
    @functools.wraps(model)
    def resolve(self: Any, *args: Any) -> Any:
        return by_class.get(self.instance_class)

    options = options | _AS_CALLEE
    extending.overload_method(types.BaseNamedTuple, name, strict=False, jit_options=options)(
        resolve
    )


def intrinsic_type(definition: Callable[..., Any]) -> Any:
    made = extending.intrinsic(definition)
    _intrinsics.append(made)  # Numba forgets one that nothing refers to.
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(made)


@contextmanager
def _no_collecting() -> Iterator[None]:
    """Compiling makes many objects that stay in use, which the collector would search in vain."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def _named_tuples(kinds: Any) -> Iterator[Any]:
    for kind in kinds:
        if isinstance(kind, types.BaseNamedTuple):
            yield kind
        if isinstance(kind, types.BaseTuple):
            yield from _named_tuples(kind.types)


def _number_symbols_apart() -> None:
    # Numba tells namesakes apart by a count that starts again in each process, so code from two
    # processes could link to each other's functions.
    FunctionIdentity._unique_ids = itertools.count(int.from_bytes(os.urandom(6)))


_AS_CALLEE = {"pipeline_class": pipeline.Linked}
_intrinsics: list[Any] = []
_number_symbols_apart()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_number_symbols_apart)
with global_compiler_lock:
    cpu_target.target_context.refresh()
