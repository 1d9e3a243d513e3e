"""`warm_up`: pay for compiled code now, and not during later calls."""

import sys
from collections.abc import Callable

import dpp_greedy
from submodular.core.native import engine
from submodular.core.native.toolchain import Patience


def warm_up(*functions: Callable[..., object]) -> None:
    """Load these functions' compiled code, and compile whatever the cache lacks.

    It is never needed for a right answer. Until compiled code is ready, calls are answered by
    NumPy, with the same picks. Call it where a server starts or an image is built.

    Parameters
    ----------
    *functions
        Such as `dg.rerank`. By default `select`, `cover` and `rerank`. Each is prepared for
        float32 and float64 embeddings, of any shape and with any option.
    """
    functions = functions or (dpp_greedy.select, dpp_greedy.cover, dpp_greedy.rerank)
    for rehearsal in dict.fromkeys(map(_rehearsal_of, functions)):
        engine.run(rehearsal, Patience.COMPILE)


def _rehearsal_of(function: object) -> engine.Rehearsal:
    name = getattr(function, "__name__", None)
    if name not in dpp_greedy.__all__ or getattr(dpp_greedy, name) is not function:
        raise TypeError(f"warm_up takes functions of dpp_greedy, such as rerank; got {function!r}")
    rehearsal = getattr(sys.modules[function.__module__], "rehearse", None)
    if rehearsal is None:
        raise ValueError(f"warm_up cannot prepare {name}; call it once on a few of your own rows")
    return rehearsal
