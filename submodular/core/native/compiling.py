"""The one place where Numba's options and its disk cache are set."""

import contextlib
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import types
from numba.extending import overload_method, register_jitable

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

_methods: dict[str, dict[type, Callable[..., Any]]] = {}


def jit(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    return _entry_point(function, _options(allocates=True))


def jit_in_place(function: F) -> F:
    """Like `jit`, for a function that neither allocates nor returns an array.

    It needs no reference counts, which are atomic and can cost more than a short loop's work.
    """
    return _entry_point(function, _options(allocates=False))


def jitable(function: F) -> F:
    """Let compiled code call a function, which stays plain Python for other callers."""
    return register_jitable(**_options(allocates=True))(function)


def jitable_in_place(function: F) -> F:
    """Like `jitable`, under the conditions of `jit_in_place`."""
    return register_jitable(**_options(allocates=False))(function)


def inlined(function: F) -> F:
    """Like `jitable_in_place`, for the body of a loop that must vectorise."""
    return register_jitable(forceinline=True, **_options(allocates=False))(function)


def compiled_methods(cls: C) -> C:
    """Let compiled code call the public methods of a `NamedTuple`, with positional arguments.

    The methods are bound by the conditions of `jit_in_place`. Numba looks them up by name, so a
    name must take the same number of arguments in every class, and not be a field in any.
    """
    for name, method in vars(cls).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            if name not in _methods:
                _declare_method(name, method)
            by_class = _methods[name]
            by_class[cls] = method
            if len({each.__code__.co_argcount for each in by_class.values()}) > 1:
                raise TypeError(f"{method.__qualname__} differs in arity from its namesakes")
    return cls


def _declare_method(name: str, model: Callable[..., Any]) -> None:
    by_class = _methods[name] = {}

    @functools.wraps(model)
    def resolve(self: Any, *args: Any) -> Any:
        return by_class.get(self.instance_class)

    # A call passes every field of a state, which costs more than a cheap gain does.
    options = _options(allocates=False) | {"forceinline": name == "gain"}
    overload_method(types.BaseNamedTuple, name, strict=False, jit_options=options)(resolve)


def _options(*, allocates: bool) -> dict[str, Any]:
    return {
        # Enough to vectorise sums. The other flags would break every NaN and infinity test.
        "fastmath": {"reassoc", "contract"},
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "_nrt": allocates,
    }


def _entry_point(function: F, options: dict[str, Any]) -> F:
    # Numba checks only the function's own file, so it would keep old code from any other.
    # The cache is named after the function, so a digest in that name covers them all.
    name = function.__qualname__
    packages = sorted({"submodular", function.__module__.partition(".")[0]})
    function.__qualname__ = "_".join([name, *map(_source_digest, packages)])
    dispatcher = numba.njit(nogil=True, **options)(function)
    dispatcher.__qualname__ = name
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher.enable_caching()
    return dispatcher


@functools.cache
def _source_digest(package: str) -> str:
    digest = hashlib.blake2b(digest_size=5)
    for folder in getattr(sys.modules.get(package), "__path__", ()):
        for path in sorted(Path(folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
