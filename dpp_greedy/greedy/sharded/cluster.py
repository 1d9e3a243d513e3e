"""Shards on the workers of a Dask cluster: usually one for each, of the chunks that it holds."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from dpp_greedy.files.sources import RowSource
from dpp_greedy.files.sources.pieces import joined_spans
from dpp_greedy.files.sources.sliced import Sliced
from dpp_greedy.greedy.sharded import worker
from dpp_greedy.greedy.sharded.files import pool_size
from dpp_greedy.greedy.sharded.gathered import Gathered, T
from dpp_greedy.greedy.sharded.messages import News, ShardLeaders, ShardSummary, cutoff_at
from dpp_greedy.greedy.sharded.shard import BYTES_PER_ITEM
from submodular.core.checks.cluster import data_in_graphs
from submodular.core.kernels import Kernel
from submodular.core.kernels.similarities import Similarity

# A shard offers up to this many times its fair share of the pool, for data that is sorted.
_SHARES = 8
# Dask starts to spill at 60% of a worker's memory.
_UNSPILLED = 0.4


class ClusterShards:
    """The driver's `Shards` for a Dask array."""

    def __init__(self, array: Any, client: Any) -> None:
        self._client, self._array, self.passes = client, array, 0
        self.source: RowSource = Sliced(array, "X")
        # The pool passes through one process, so it must shrink as the sweep gains threads.
        threads = max(1, sum(client.nthreads().values()))
        self.pool_size = pool_size(self.source, 8 / threads, 2**25)

    def place(self) -> None:
        """Compute the chunks, and divide them into shards by where they lie."""
        from distributed import futures_of, wait

        self._array = array = self._client.persist(self._array.rechunk({1: -1}))
        self.source = Sliced(array, "X")
        by_key = {future.key: future for future in futures_of(array)}
        chunks = [by_key[key] for (key,) in array.__dask_keys__()]
        wait(chunks)
        edges = np.cumsum([0, *array.chunks[0]])
        groups = list(self._groups(chunks, np.diff(edges)))
        self._spans = [np.column_stack([edges[group], edges[group + 1]]) for group in groups]
        self._chunks = [[chunks[number] for number in group] for group in groups]
        shares = np.array([np.diff(spans).sum() for spans in self._spans]) / edges[-1]
        quotas = np.minimum(64 + _SHARES * shares * self.pool_size, self.pool_size)
        self._quotas = quotas.astype(int).tolist()

    def open(self, similarity: Similarity) -> list[ShardSummary]:
        self.passes += 1
        rest = self.source.dtype, self.source.shape[1], similarity
        self._recipes = [worker.Recipe(spans, *rest) for spans in self._spans]
        self._residents = self._client.map(worker.Resident, self._recipes, self._chunks, pure=False)
        return self._run(worker.open_shard, self._residents, self._chunks)

    def sweep(self, driver: Gathered) -> ShardLeaders:
        """A sample of each shard's leaders fixes the cut, so that only the pool's rows travel."""
        self.passes += 1
        everyone = list(range(len(self._spans)))
        stride = max(1, self.pool_size // (16 * len(everyone)))
        news = driver.news(from_start=driver.is_new_run)
        stages = zip(*self._ask(worker.survey, everyone, driver, news, stride), strict=True)
        cuts = [cutoff_at(self.pool_size // stride, *np.hstack(samples)) for samples in stages]
        parts = self._ask(worker.gather, everyone, driver, None, cuts)
        *arrays, lists = zip(*parts, strict=True)
        order = np.concatenate(arrays[0]).argsort()
        best = [first.better(*others) for first, *others in zip(*lists, strict=True)]
        return ShardLeaders._make([*(np.concatenate(each)[order] for each in arrays), best])

    def map_blocks(self, function: Callable[[int, Kernel], T]) -> list[T]:
        self.passes += 1
        functions = [function] * len(self._chunks)
        results = ChainMap(*self._run(worker.map_blocks, self._residents, self._chunks, functions))
        return [results[first] for first in sorted(results)]

    def identity(self) -> Any:
        parts = self._run(worker.fingerprint, self._recipes, self._chunks)
        return [self.source.dtype.str, self.source.shape, sum(parts) % 2**64]

    def _ask(
        self, task: Any, shards: list[int], driver: Gathered, news: News | None, detail: Any
    ) -> Any:
        """Run a round's task on these shards, and again with more help where it gave no answer."""
        answers, sends_terms = dict.fromkeys(shards), driver.is_new_run and news is not None
        for attempt in range(3):
            if not (silent := [shard for shard in shards if answers[shard] is None]):
                break
            if attempt == 2:
                news, sends_terms = driver.news(from_start=True), True
            terms = [driver.terms(self._spans[i]) if sends_terms else None for i in silent]
            replies = self._run(
                task,
                [self._residents[i] for i in silent],
                [self._chunks[i] if attempt else None for i in silent],
                [
                    worker.Request(self.passes, self._quotas[i], news, its_terms)
                    for i, its_terms in zip(silent, terms, strict=True)
                ],
                [detail] * len(silent),
            )
            answers.update(zip(silent, replies, strict=True))
        return list(answers.values())

    def _run(self, task: Any, *arguments: Any) -> list[Any]:
        with data_in_graphs():
            futures = self._client.map(partial(worker.compiled, task), *arguments, pure=False)
        try:
            return self._client.gather(futures)
        finally:
            for future in futures:  # A traceback would keep them, and their tasks, alive.
                future.release()

    def _groups(self, chunks: list[Any], heights: Any) -> Iterator[Any]:
        """Yield each shard's chunk numbers. Its chunks lie on one worker, and fit its memory."""
        holders = self._client.who_has(chunks)
        by_worker: dict[Any, list[int]] = defaultdict(list)
        for number in np.flatnonzero(heights).tolist():
            homes = holders.get(chunks[number].key) or [None]
            by_worker[min(homes, key=lambda home: len(by_worker[home]))].append(number)
        workers = self._client.scheduler_info()["workers"].values()
        limit = min(filter(None, (each["memory_limit"] for each in workers)), default=2**60)
        threads = max((each["nthreads"] for each in workers), default=1)
        room = limit // (self.source.row_bytes + BYTES_PER_ITEM)
        for numbers in by_worker.values():
            # A worker that spills may load one shard for each of its threads at once.
            most_rows = (
                room if heights[numbers].sum() < _UNSPILLED * room else room // 16 // threads
            )
            edges = np.cumsum([0, *heights[numbers]])
            for span in joined_spans(edges.tolist(), most_rows):
                yield np.array(numbers[slice(*np.searchsorted(edges, span))])
