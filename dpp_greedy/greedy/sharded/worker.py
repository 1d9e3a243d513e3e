"""What runs on a Dask worker.

A shard's state is changed in place, so that no round's task depends on an earlier one's. It also
remembers its chunks, since naming them all in each task would swamp the scheduler. Dask may spill,
lose or copy either. A task then returns None, and is sent again with what it lacked.
"""

import pickle
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.sources import RowSource
from dpp_greedy.files.sources.pieces import BLOCK_BYTES, Arrays, Piece, even_spans
from dpp_greedy.greedy.sharded.messages import News, ShardCutoff, ShardLeaders, ShardSummary, Terms
from dpp_greedy.greedy.sharded.shard import BYTES_PER_ITEM, Shard
from submodular.core.kernels.rows import DenseRows, entry_hash, narrow_view
from submodular.core.kernels.similarities import Similarity
from submodular.core.native import engine
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.toolchain import Patience


@dataclass(frozen=True)
class Recipe:
    spans: NDArray[np.int64]
    dtype: np.dtype[Any]
    d: int
    similarity: Similarity


@dataclass(frozen=True)
class Request:
    """One round's work for one shard. Without `terms`, the shard must have heard the last round."""

    round: int
    size: int
    news: News | None
    terms: Terms | None


class Resident:
    """A shard that stays on its worker between tasks."""

    def __init__(self, recipe: Recipe, chunks: list[Any] | None = None) -> None:
        self._recipe, self._chunks = recipe, list(map(weakref.ref, chunks or ()))
        self.shard = Shard(recipe.spans, recipe.similarity)
        self.lock = threading.Lock()

    def __sizeof__(self) -> int:
        return BYTES_PER_ITEM * self.shard.n

    def __reduce__(self) -> tuple[Any, ...]:
        """Dask may spill or copy it at any moment. Half an update is worse than none."""
        if not self.lock.acquire(blocking=False):
            return Resident, (self._recipe,)
        try:
            return Resident, (self._recipe,), pickle.dumps(self.shard)
        finally:
            self.lock.release()

    def __setstate__(self, state: bytes) -> None:
        self.shard = pickle.loads(state)

    def source(self, chunks: list[Any] | None) -> RowSource | None:
        """Return the rows of these chunks or, if they are still in memory, of the last ones."""
        chunks = chunks or [chunk() for chunk in self._chunks]
        if not chunks or any(chunk is None for chunk in chunks):
            return None
        self._chunks = list(map(weakref.ref, chunks))
        return Chunks(chunks, self._recipe)

    def catch_up(self, source: RowSource, request: Request) -> bool:
        """Sweep for this round unless that is done, and say whether it was possible."""
        shard, news = self.shard, request.news
        if shard.round == request.round:
            return True
        if news is None or (request.terms is None and shard.round != request.round - 1):
            return False
        if request.terms is not None:
            if fault := (shard.summary or shard.open(source, _threads())).fault:
                raise fault[1]
            shard.begin(request.terms, news)
        shard.hear(news)
        shard.sweep(source, request.size, _threads(), keeps_rows=False)
        return True


class Chunks(RowSource):
    """A shard's chunks of the Dask array, one after another."""

    is_mapped = True
    readers = 1

    def __init__(self, chunks: list[Any], recipe: Recipe) -> None:
        spans, dtype, d = recipe.spans, recipe.dtype, recipe.d
        heights = spans[:, 1] - spans[:, 0]
        super().__init__((heights.sum(), d), dtype, "X")
        for chunk, (start, stop) in zip(chunks, spans, strict=True):
            found = type(chunk), getattr(chunk, "shape", None), getattr(chunk, "dtype", None)
            is_array = isinstance(chunk, np.ndarray) and not np.ma.is_masked(chunk)
            if (
                not is_array
                or chunk.shape != (stop - start, d)
                or not np.can_cast(chunk.dtype, dtype)
            ):
                raise ValueError(
                    f"rows {start} to {stop - 1} of X should be a NumPy array of shape "
                    f"{(int(stop - start), d)} and dtype {dtype}, but their chunk is {found}"
                )
        self._chunks, self._starts = list(map(np.asarray, chunks)), np.cumsum(heights) - heights

    def pieces(self) -> Iterator[Piece]:
        for chunk, offset in zip(self._chunks, self._starts.tolist(), strict=True):
            for start, stop in even_spans(0, len(chunk), 4 * BLOCK_BYTES // self.row_bytes):
                yield Piece(offset + start, offset + stop, partial(self._cast, chunk[start:stop]))

    def gather(self, rows: NDArray[np.int64], out: NDArray[Any], places: NDArray[np.int64]) -> None:
        edges = np.append(np.searchsorted(rows, self._starts), len(rows))
        for number, chunk in enumerate(self._chunks):
            some = slice(edges[number], edges[number + 1])
            out[places[some]] = chunk[rows[some] - self._starts[number]]

    def _cast(self, rows: NDArray[Any]) -> Arrays:
        yield np.ascontiguousarray(rows, self.dtype)


def compiled(task: Callable[..., Any], *arguments: Any) -> Any:
    """Run one of the tasks below. A worker waits for compiled code, whatever the job's size."""
    return engine.run(partial(task, *arguments), Patience.COMPILE)


def map_blocks(resident: Resident, chunks: list[Any], function: Any) -> dict[int, Any]:
    with resident.lock:
        source: Any = resident.source(chunks)
        return resident.shard.map_blocks(source, function, _threads())


def open_shard(resident: Resident, chunks: list[Any]) -> ShardSummary:
    with resident.lock:
        source: Any = resident.source(chunks)
        return resident.shard.summary or resident.shard.open(source, _threads())


def survey(resident: Resident, chunks: list[Any] | None, request: Request, stride: int) -> Any:
    with resident.lock:
        source = resident.source(chunks)
        is_ready = source is not None and resident.catch_up(source, request)
        return resident.shard.samples(stride) if is_ready else None


def gather(
    resident: Resident, chunks: list[Any] | None, request: Request, cuts: list[ShardCutoff]
) -> ShardLeaders | None:
    with resident.lock:
        source = resident.source(chunks)
        if source is None or not resident.catch_up(source, request):
            return None
        return resident.shard.leaders(source.take, cuts)


def fingerprint(recipe: Recipe, chunks: list[Any]) -> int:
    """Return a sum over the rows, which therefore does not depend on how they are chunked."""
    indices = np.concatenate([np.arange(*span) for span in recipe.spans])
    return sum(
        _fingerprint(DenseRows(narrow_view(block)), indices[start : start + len(block)])
        for start, block in Chunks(chunks, recipe).blocks()
    )


@jit_in_place
def _fingerprint(rows: DenseRows, indices: Any) -> int:
    total = 0
    for item in range(len(indices)):
        total += entry_hash(indices[item], float(rows.fingerprint(item) >> 11))
    return total


def _threads() -> int:
    """One task uses the whole worker. A task for each thread would swamp the scheduler."""
    from distributed import get_worker

    return get_worker().state.nthreads
