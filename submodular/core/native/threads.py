"""A thread pool for compiled routines that release the GIL.

Numba's own `parallel=True` is unsafe after a fork, or when two threads enter it at once.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
_NOTHING: Any = object()

# Work is counted in multiply-adds, of which a core does roughly this many.
WORK_PER_SECOND = 3e10
# Below this, waking a thread costs more than it saves.
_LEAST_SHARED_WORK = 5_000_000
# A task this long ends within a fraction of a second, so that Ctrl-C is prompt.
_MOST_WORK_PER_TASK = 500_000_000


def thread_count() -> int:
    """Return how many threads to use.

    `NUMBA_NUM_THREADS` decides if it is set. Otherwise the limit on BLAS applies, as set by
    `OMP_NUM_THREADS`, `threadpoolctl` or joblib, up to the number of usable cores.
    """
    cores = numba.config.NUMBA_NUM_THREADS
    if "NUMBA_NUM_THREADS" in os.environ:
        return cores
    return max(1, min([cores, *(library.num_threads or cores for library in _blas_libraries())]))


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

    helpers = [thread_pool().submit(drain) for _ in range(threads - 1)]
    try:
        drain()
    finally:
        # Never wait for a helper that has not started: the pool may be busy with our caller.
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()


@functools.cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@functools.cache
def thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="dpp-greedy")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=thread_pool.cache_clear)
