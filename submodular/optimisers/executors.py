"""Adapt Dask's executor to many tasks that share one objective.

Left alone it would hash the objective for each batch, send it with each task, and merge equal
calls, although each is counted as an evaluation.
"""

import io
import itertools
import math
import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from typing import Any

from submodular.core.checks.cluster import data_in_graphs
from submodular.core.checks.loaded import if_loaded
from submodular.objectives.base import Objective

# A task costs the scheduler about a millisecond, so more calls than this are grouped.
_MOST_TASKS = 256


def sharing(f: Objective, executor: Executor) -> Executor:
    """Return an executor whose `map` sends `f` to each worker once, where that is possible."""
    if isinstance(executor, if_loaded("distributed.cfexecutor", "ClientExecutor")):
        return _SharingExecutor(f, executor)
    return executor


class _SharingExecutor(Executor):
    def __init__(self, f: Objective, executor: Any) -> None:
        if executor._shutdown:
            raise RuntimeError("executor has been shut down")
        self._f, self._client = f, executor._client
        self._options = {**executor._kwargs, "pure": False}
        with data_in_graphs():  # As a task's result, it is made again if its worker dies.
            self._shared = self._client.submit(_objective, f, **self._options)

    def map(self, fn: Callable[..., Any], *iterables: Iterable[Any], **_: Any) -> Iterator[Any]:
        calls = list(zip(*iterables, strict=True))
        size = max(1, math.ceil(len(calls) / _MOST_TASKS))
        tasks = [self._pickled((fn, calls[at : at + size])) for at in range(0, len(calls), size)]
        with data_in_graphs():
            futures = [
                self._client.submit(_run_calls, task, self._shared, **options)
                for task, options in zip(tasks, itertools.cycle(self._placements()))
            ]
        try:
            yield from itertools.chain.from_iterable(future.result() for future in futures)
        finally:  # After an error or Ctrl-C, this drops the tasks that have not begun.
            for future in futures:
                future.release()

    def _placements(self) -> list[dict[str, Any]]:
        """Deal tasks out, or Dask would queue them all at the worker that holds the objective."""
        threads = self._client.nthreads()
        if not threads or self._options.keys() & {"workers", "resources"}:
            return [self._options]
        return [
            {**self._options, "workers": [worker], "allow_other_workers": True}
            for slot in range(max(threads.values()))
            for worker, count in threads.items()
            if slot < count
        ]

    def _pickled(self, task: Any) -> bytes:
        """Leave a gap wherever the task refers to the objective."""
        import cloudpickle

        buffer = io.BytesIO()
        pickler = cloudpickle.Pickler(buffer)
        pickler.persistent_id = lambda part: "f" if part is self._f else None
        pickler.dump(task)
        return buffer.getvalue()


def _objective(f: Objective) -> Objective:
    return f


def _run_calls(task: bytes, f: Objective) -> list[Any]:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Objective:
            return f

    fn, calls = Unpickler(io.BytesIO(task)).load()
    return [fn(*arguments) for arguments in calls]
