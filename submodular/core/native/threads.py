"""A thread pool for compiled routines that release the GIL.

Numba's own `parallel=True` is unsafe after a fork, or when two threads enter it at once.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_NOTHING: Any = object()

# Work is counted in multiply-adds, of which a core does roughly this many.
WORK_PER_SECOND = 3e10
# Below this, waking a thread costs more than it saves.
_LEAST_SHARED_WORK = 5_000_000
# A task this long ends within a fraction of a second, so that Ctrl-C is prompt.
_MOST_WORK_PER_TASK = 500_000_000

# One token for each call that is running, in any thread.
callers: set[object] = set()
_tasks: SimpleQueue[Callable[[], object]] = SimpleQueue()
_helpers: list[threading.Thread] = []


def thread_count() -> int:
    """Return how many threads to use.

    `NUMBA_NUM_THREADS` decides if it is set. Otherwise the limit on BLAS applies, as set by
    `OMP_NUM_THREADS`, `threadpoolctl` or joblib, up to the number of usable cores.
    """
    cores = _most_threads()
    if "NUMBA_NUM_THREADS" in os.environ:
        return cores
    return max(1, min([cores, *(library.num_threads or cores for library in _blas_libraries())]))


def free_threads(wanted: int) -> int:
    """Return how many threads one call should occupy, given the calls that run beside it."""
    return max(1, min(wanted, _most_threads() // max(1, len(callers))))


def map_ranges(task: Callable[[int, int], T], size: int, work: float) -> list[T]:
    """Call `task(start, stop)` on ranges that tile `range(size)`, and return the results in order.

    `work` is a rough total of multiply-adds. It and the thread count decide where ranges are cut.
    """
    if work < _LEAST_SHARED_WORK or size < 2:
        return [task(0, size)]
    threads = thread_count()
    parts = min(size, threads * (1 + int(work // (threads * _MOST_WORK_PER_TASK))))
    return map_tasks(lambda part: task(size * part // parts, size * (part + 1) // parts), parts)


def map_tasks(task: Callable[[int], T], count: int) -> list[T]:
    """Return `[task(i) for i in range(count)]`, computed on the pool and the calling thread."""
    results: list[Any] = [None] * count

    def run(index: int) -> None:
        results[index] = task(index)

    for_each(run, iter(range(count)), min(count, thread_count()))
    return results


def for_each(task: Callable[[T], None], inputs: Iterator[T], threads: int) -> None:
    """Call `task` on each input. The threads, this one among them, take turns to fetch one."""
    turn, is_over = threading.Lock(), False
    errors: list[BaseException] = []

    def drain() -> None:
        nonlocal is_over
        try:
            while not is_over:
                with turn:
                    one = next(inputs, _NOTHING)
                if one is _NOTHING:
                    return
                task(one)
        finally:
            is_over = True  # After an error or Ctrl-C, the other threads stop too.

    def help_out(at_work: "threading.Lock") -> None:
        with at_work:
            try:
                drain()
            except BaseException as error:
                errors.append(error)

    helpers = [threading.Lock() for _ in range(free_threads(threads) - 1)]
    try:
        for at_work in helpers:
            start_helper(functools.partial(help_out, at_work))
        drain()
    finally:
        is_over = True
        # This waits only for helpers that have started: the pool may be busy with our caller.
        for at_work in helpers:
            with at_work:
                pass
    if errors:
        raise errors[0]


def start_helper(task: Callable[[], object]) -> None:
    """Offer a task to the pool. It may run late or never, and its errors are dropped."""
    if len(_helpers) < _most_threads():
        # As daemons they also serve a thread that outlives the main one, unlike an executor's.
        helper = threading.Thread(target=_serve, args=(_tasks,), name="dpp-greedy", daemon=True)
        with suppress(RuntimeError):  # No more threads are allowed.
            helper.start()
            _helpers.append(helper)
    if _helpers:
        _tasks.put(functools.partial(copy_context().run, task))


def _serve(tasks: SimpleQueue[Callable[[], object]]) -> None:
    while True:
        with suppress(BaseException):
            tasks.get()()


@functools.cache
def _most_threads() -> int:
    from submodular.core.native.limits import usable_cores

    asked = os.environ.get("NUMBA_NUM_THREADS", "")
    return max(1, int(asked)) if asked.isdecimal() else usable_cores()


@functools.cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _forget_threads() -> None:
    global _tasks
    _tasks = SimpleQueue()
    _helpers.clear()
    callers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
