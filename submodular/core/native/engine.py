"""Choose between compiled code and array operations, so that no call waits longer than it must."""

import os
from collections.abc import Callable
from typing import TypeVar

from submodular.core.native import toolchain
from submodular.core.native.threads import callers
from submodular.core.native.toolchain import NotCompiled, Patience, patience

T = TypeVar("T")
Rehearsal = Callable[[], object]

# Roughly what a process pays to import Numba and load a verb's code, to load it once Numba is in,
# and to compile it. A job that takes longer than that on arrays is better off waiting.
_IMPORT_SECONDS, _LOAD_SECONDS, _COMPILE_SECONDS = 0.8, 0.1, 8.0
# After this many answers on arrays, more are expected, and code is prepared in the background.
_STEADY_ANSWERS = 3
_FORCED = {"compiled": Patience.COMPILE, "array": Patience.ARRAYS}

_answers_on_arrays = 0


def either(
    compiled: Callable[[], T],
    on_arrays: Callable[[], T],
    seconds: float,
    rehearsal: Rehearsal | None = None,
) -> T:
    """Return what `compiled` returns if its code is ready or worth waiting for, else `on_arrays`'s.

    `seconds` is a rough time for `on_arrays`. `compiled` is abandoned where it first reaches code
    that is not ready, so it must be safe to abandon. A call inside either one takes the same side.
    `rehearsal` makes small calls that reach all the code that later calls may need.
    """
    outer = patience.get()
    if outer is not None:
        return on_arrays() if outer is Patience.ARRAYS else compiled()
    engine = os.environ.get("DPP_GREEDY_ENGINE") or "auto"
    if engine != "auto":
        if engine not in _FORCED:
            raise ValueError(f"DPP_GREEDY_ENGINE must be auto, compiled or array; got {engine!r}")
        return run(on_arrays if engine == "array" else compiled, _FORCED[engine])
    missing = None
    if (chosen := _patience_for(seconds)) is not Patience.ARRAYS:
        try:
            return run(compiled, chosen)
        except NotCompiled as error:
            missing = NotCompiled(error.dispatcher, error.signature)  # This one holds no data.
    result = run(on_arrays, Patience.ARRAYS)
    global _answers_on_arrays
    _answers_on_arrays += 1
    if _answers_on_arrays >= _STEADY_ANSWERS:
        from submodular.core.native import background

        background.prepare(rehearsal, missing)
    return result


def run(job: Callable[[], T], chosen: Patience) -> T:
    """Run `job` with that much patience for missing code."""
    token, caller = patience.set(chosen), object()
    callers.add(caller)
    try:
        return job()
    finally:
        callers.discard(caller)
        patience.reset(token)


def _patience_for(seconds: float) -> Patience:
    if seconds > _COMPILE_SECONDS:
        return Patience.COMPILE
    if toolchain.is_loaded():
        return Patience.LOAD if seconds > _LOAD_SECONDS else Patience.NONE
    if seconds > _IMPORT_SECONDS:
        from submodular.core.native import cache

        if not cache.is_empty():
            return Patience.LOAD
    return Patience.ARRAYS
