"""`warm_up`: pay for compiled code now, and not during later calls."""

import inspect
from collections.abc import Callable

from dpp_greedy.api.cover import cover
from dpp_greedy.api.rerank import rerank
from dpp_greedy.api.select import select
from submodular.core.native import engine
from submodular.core.native.toolchain import Patience, is_ours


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
    for rehearsal in dict.fromkeys(map(_rehearsal_of, functions or (select, cover, rerank))):
        engine.run(rehearsal, Patience.COMPILE)


def _rehearsal_of(function: object) -> engine.Rehearsal:
    if not (inspect.isfunction(function) and is_ours(function.__module__)):
        raise TypeError(f"warm_up takes functions of dpp_greedy, such as rerank; got {function!r}")
    name, rehearsal = function.__name__, function.__globals__.get("rehearse")
    if rehearsal is None:
        raise ValueError(f"warm_up cannot prepare {name}; call it once on a few of your own rows")
    return rehearsal
