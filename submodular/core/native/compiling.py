"""The decorators that mark code for compiling. None imports Numba before the code is needed."""

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from submodular.core.native import toolchain

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

_methods: dict[str, dict[type, Callable[..., Any]]] = {}
_namesakes = itertools.count(2)
_class_names: set[str] = set()


def jit(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    return cast(F, EntryPoint(function, _options(allocates=True)))


def jit_in_place(function: F) -> F:
    """Like `jit`, for a function that neither allocates nor returns an array.

    It needs no reference counts, which are atomic and can cost more than a short loop's work.
    """
    return cast(F, EntryPoint(function, _options(allocates=False)))


def jitable(function: F) -> F:
    """Let compiled code call a function, which stays plain Python for other callers."""
    return _callee(function, _options(allocates=True))


def jitable_in_place(function: F) -> F:
    """Like `jitable`, under the conditions of `jit_in_place`."""
    return _callee(function, _options(allocates=False))


def apart(function: F) -> F:
    """Like `jitable_in_place`, for a long function. It is compiled once, and never inlined."""
    return _callee(function, _options(allocates=False) | {"forceinline": False}, is_apart=True)


def inlined(function: F) -> F:
    """Like `jitable_in_place`, for the body of a loop that must vectorise."""
    return _callee(function, _options(allocates=False) | {"forceinline": True})


def compiled_as(body: Callable[..., Any]) -> Callable[[F], F]:
    """Let compiled code that calls a function run `body`, inlined, in its place."""

    def declare(function: F) -> F:
        options = _options(allocates=False) | {"forceinline": True}
        toolchain.declarations.append(
            lambda: toolchain.compiler().declare_body(function, body, options)
        )
        return function

    return declare


def intrinsic(definition: Callable[..., Any]) -> Any:
    """Like Numba's `intrinsic`: a function that writes its own LLVM, for compiled code only."""
    return toolchain.Symbol(lambda: toolchain.compiler().intrinsic_type(definition))


def compiled_methods(cls: C) -> C:
    """Let compiled code call the public methods of a `NamedTuple`, with positional arguments.

    The methods must neither allocate nor return an array. Numba looks them up by name, so a name
    must take the same number of arguments in every class, and not be a field in any. Code for a
    class of your own is compiled in each process and never cached, so an edit always takes effect.
    """
    for name, method in vars(cls).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            if name not in _methods:
                _declare_method(name, method)
            if any(
                other.__code__.co_argcount != method.__code__.co_argcount
                for other in _methods[name].values()
            ):
                raise TypeError(f"{method.__qualname__} differs in arity from its namesakes")
            _methods[name][cls] = method
    # Numba tells tuples apart by name, so a class that is defined again would run the old code.
    if cls.__name__ in _class_names or not toolchain.is_ours(cls.__module__):
        cls.__name__ += f"_{next(_namesakes)}"
    _class_names.add(cls.__name__)
    return cls


class EntryPoint:
    """A function that is compiled, or loaded from the cache, when it is first called."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self.py_func, self._options = function, options

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.dispatcher(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    @property
    def _numba_type_(self) -> Any:
        return self.dispatcher._numba_type_

    def __getattr__(self, name: str) -> Any:
        if name != "dispatcher":  # Before Python 3.12, a cached property's lock can outlive a fork.
            raise AttributeError(name)
        made = toolchain.compiler().dispatcher(self.py_func, self._options)
        return vars(self).setdefault(name, made)


def _callee(function: F, options: dict[str, Any], is_apart: bool = False) -> F:
    toolchain.declarations.append(
        lambda: toolchain.compiler().declare_function(function, options, is_apart)
    )
    return function


def _declare_method(name: str, model: Callable[..., Any]) -> None:
    by_class = _methods[name] = {}
    # A call passes every field of a state, which costs more than a cheap gain does.
    options = _options(allocates=False) | {"forceinline": name in ("gain", "of_square")}
    toolchain.declarations.append(
        lambda: toolchain.compiler().declare_method(name, model, by_class, options)
    )


def _options(*, allocates: bool) -> dict[str, Any]:
    return {
        # Enough to vectorise sums. The other flags would break every NaN and infinity test.
        "fastmath": {"reassoc", "contract"},
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "_nrt": allocates,
    }
