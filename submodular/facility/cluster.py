"""Rows that stay on the workers of a Dask cluster. Each job goes to them, and only links return."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import as_real_array, require_finite
from submodular.core.checks.cluster import data_in_graphs
from submodular.core.kernels.blocks import Indices
from submodular.core.kernels.similarities import Similarity
from submodular.facility.comparing import Part
from submodular.facility.space import Job, Space

T = TypeVar("T")

# A worker gathers so many bytes of rows for a batch of jobs, from whichever workers hold them.
_BYTES_PER_BATCH = 2**25


class ClusterRows:
    """The chunks of a Dask array, computed and left where they are."""

    name = "X"
    is_one_array = False
    is_mapped = True  # Any rows can be read, so a search needs no copy of them.

    def __init__(self, array: Any, client: Any) -> None:
        from distributed import futures_of

        self.client, self.shape, self.dtype = client, array.shape, array.dtype
        self._array = array = client.persist(array.rechunk({1: -1}))
        by_key = {future.key: future for future in futures_of(array)}
        self._chunks = [by_key[key] for (key,) in array.__dask_keys__()]
        self._edges = np.cumsum([0, *array.chunks[0]])

    def pieces_of(self, rows: Indices) -> list[Any]:
        """Return futures of these sorted rows, one for each chunk that holds any."""
        cuts = np.searchsorted(rows, self._edges)
        used = np.flatnonzero(np.diff(cuts))
        places = [rows[cuts[i] : cuts[i + 1]] - self._edges[i] for i in used]
        with data_in_graphs():
            return self.client.map(_taken, [self._chunks[i] for i in used], places, pure=False)

    def take(self, rows: Indices) -> NDArray[Any]:
        wanted, places = np.unique(rows, return_inverse=True)
        parts = self.client.gather(self.pieces_of(wanted))
        return np.concatenate(parts)[places] if parts else np.empty((0, self.shape[1]))

    def blocks(self) -> Iterator[tuple[int, NDArray[Any]]]:
        for start, chunk in zip(self._edges.tolist(), self._chunks, strict=False):
            yield start, as_real_array(chunk.result(), "X")

    def load(self) -> NDArray[Any]:
        return self.take(np.arange(self.shape[0]))

    def space(self, similarity: Similarity) -> "ClusterSpace":
        return ClusterSpace(self, similarity)

    def require_unchanged(self) -> None:
        """Chunks that have been computed cannot change."""

    def require_finite(self) -> None:
        checks = self.client.map(_checked, self._chunks, self._edges[:-1].tolist(), pure=False)
        for check in checks:
            check.result()


class ClusterSpace(Space):
    """A space whose table is `ClusterRows`."""

    is_remote = True

    def run(self, task: Callable[..., T], jobs: Iterable[Job]) -> Iterator[T]:
        client, started = self.table.client, deque[Any]()
        threads = max(1, sum(client.nthreads().values()))
        for batch in self._batches(jobs):
            wanted = np.unique(
                np.concatenate([part.rows for job in batch for part in self._own(job)])
            )
            local = [tuple(self._among(wanted, each) for each in job) for job in batch]
            with data_in_graphs():
                pieces = self.table.pieces_of(wanted)
                started.append(client.submit(partial(_run_batch, task, local), *pieces, pure=False))
            if len(started) > 2 * threads:
                yield from started.popleft().result()
        while started:
            yield from started.popleft().result()

    def _own(self, job: Job) -> list[Part]:
        return [each for each in job if isinstance(each, Part) and each.table is self.table]

    def _among(self, wanted: Indices, argument: object) -> object:
        """Let a part of this table refer to the rows that a worker has gathered."""
        parts = self._own((argument,))
        return Part(None, np.searchsorted(wanted, parts[0].rows)) if parts else argument

    def _batches(self, jobs: Iterable[Job]) -> Iterator[list[Job]]:
        batch, size = list[Job](), 0
        row_bytes = self.table.shape[1] * self.table.dtype.itemsize
        for job in jobs:
            batch.append(job)
            size += sum(len(part.rows) for part in self._own(job)) * max(row_bytes, 256)
            if size >= _BYTES_PER_BATCH:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch


def _taken(chunk: Any, places: Indices) -> NDArray[Any]:
    return as_real_array(chunk, "X")[places]


def _checked(chunk: Any, first: int) -> None:
    require_finite(as_real_array(chunk, "X"), "X", first)


def _run_batch(task: Callable[..., T], jobs: list[Job], *pieces: NDArray[Any]) -> list[T]:
    table = np.concatenate(pieces)

    def filled(each: object) -> object:
        return each._replace(table=table) if isinstance(each, Part) and each.table is None else each

    return [task(*map(filled, job)) for job in jobs]
