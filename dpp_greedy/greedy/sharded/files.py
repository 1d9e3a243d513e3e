"""One shard in this process, for rows that are read from files."""

from collections.abc import Callable

import numpy as np

from dpp_greedy.files.sources import RowSource
from dpp_greedy.greedy.sharded.gathered import Gathered, T
from dpp_greedy.greedy.sharded.messages import ShardCutoff, ShardLeaders, ShardSummary
from dpp_greedy.greedy.sharded.shard import Shard
from dpp_greedy.greedy.state import Integers
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Matrix
from submodular.core.kernels.similarities import Similarity
from submodular.core.native.threads import thread_count

_LEAST_POOL, _NUMBERS_PER_CANDIDATE = 512, 12


def pool_size(source: RowSource, bytes_per_item: float, most_bytes: float) -> int:
    """A larger pool means fewer passes. Past a fixed size, its own work would come to dominate."""
    n, d = source.shape
    candidate = d * source.dtype.itemsize + 8 * _NUMBERS_PER_CANDIDATE
    size = min(n // 16, int(min(n * bytes_per_item, most_bytes) / candidate))
    return min(n, max(size, _LEAST_POOL))


class FileShards:
    """The driver's `Shards` for a `RowSource`."""

    def __init__(self, source: RowSource) -> None:
        import psutil

        self.source, self.passes = source, 0
        self._is_cached = source.is_mapped and source.nbytes < psutil.virtual_memory().available
        # A pass over a file that is not cached must carry its candidates' rows along.
        self.pool_size = pool_size(source, *((24, 2**25) if self._is_cached else (10, 2**27)))
        self._spans = np.array([[0, source.shape[0]]])

    def place(self) -> None:
        """The rows stay in their files."""

    def open(self, similarity: Similarity) -> list[ShardSummary]:
        self._shard = Shard(self._spans, similarity)
        self.passes += 1
        return [self._shard.open(self.source, thread_count())]

    def sweep(self, driver: Gathered) -> ShardLeaders:
        self.passes += bool(driver.made) or not self._is_cached  # Otherwise no block is touched.
        shard, news = self._shard, driver.news(from_start=driver.is_new_run)
        if driver.is_new_run:
            shard.begin(driver.terms(self._spans), news)
        shard.hear(news)
        keeps_rows = not self._is_cached  # Otherwise the pool would need a pass of its own.
        lists = shard.sweep(self.source, self.pool_size, thread_count(), keeps_rows=keeps_rows)

        def kept_rows(items: Integers) -> Matrix:
            rows = np.empty((len(items), self.source.shape[1]), self.source.dtype)
            for each in lists:
                rows[np.searchsorted(items, each.best()[0])] = each.rows()
            return rows

        return shard.leaders(
            kept_rows if keeps_rows else self.source.take, [ShardCutoff()] * len(lists)
        )

    def map_blocks(self, function: Callable[[int, Kernel], T]) -> list[T]:
        self.passes += 1
        results = self._shard.map_blocks(self.source, function, thread_count())
        return [results[first] for first in sorted(results)]

    def identity(self) -> object:
        return self.source
