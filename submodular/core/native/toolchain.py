"""Numba and LLVM, which take longer to import than most jobs take, and so are imported on use."""

import functools
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from enum import Enum, auto
from importlib import import_module
from typing import Any

# A source file that has changed since then may differ from the code that this process runs.
STARTED = time.time()

# What Numba must be told before it next compiles.
declarations: deque[Callable[[], None]] = deque()
# Held while the compiler is imported or used in the background. A fork waits for it.
lock = threading.RLock()

_compiler: Any = None


class Patience(Enum):
    """How long a call will wait for code that is not in memory."""

    NONE = auto()
    LOAD = auto()
    COMPILE = auto()
    ARRAYS = auto()  # The call runs on arrays. Any compiled code that it still needs is compiled.


patience: ContextVar[Patience | None] = ContextVar("patience", default=None)


class NotCompiled(BaseException):
    """A call has reached code that it will not wait for. No `except Exception` may swallow this."""

    def __init__(self, dispatcher: Any, signature: tuple[Any, ...]) -> None:
        self.dispatcher, self.signature = dispatcher, signature


class Symbol:
    """What compiled code takes for a function whose Numba type `make_type` returns."""

    def __init__(self, make_type: Callable[[], Any]) -> None:
        self._make_type, self._type = make_type, None

    @property
    def _numba_type_(self) -> Any:
        if self._type is None:
            self._type = self._make_type()
        return self._type

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError("only compiled code can call an intrinsic")


class _OnUse:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Whoever inspects a module's globals must not import Numba.
            raise AttributeError(name)
        return getattr(import_module(self._module), name)


ir: Any = _OnUse("llvmlite.ir")
types: Any = _OnUse("numba.core.types")
cgutils: Any = _OnUse("numba.core.cgutils")


def compiler() -> Any:
    """Return the module `native.compiler`, with Numba ready to load code."""
    global _compiler
    if _compiler is None:
        guard_forks()
        with lock:
            _compiler = import_module("submodular.core.native.compiler")
    return _compiler


def is_loaded() -> bool:
    return _compiler is not None


def is_ours(module: str) -> bool:
    return module.partition(".")[0] in ("dpp_greedy", "garsdc", "submodular")


@functools.cache
def guard_forks() -> None:
    """Make a fork wait for the compiler. Call this before `lock` is first taken."""
    # Numba logs, and a fork takes the lock of `logging`. Later hooks run first, as ours must.
    import_module("logging")
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
        )


def _before_fork() -> None:
    lock.acquire()
    if is_loaded():
        _compiler.global_compiler_lock.acquire()


def _after_fork() -> None:
    if is_loaded():
        _compiler.global_compiler_lock.release()
    lock.release()
