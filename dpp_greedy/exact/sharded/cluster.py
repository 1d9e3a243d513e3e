"""Shards on the workers of a Dask cluster: usually one for each, of the chunks that it holds."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import dask
import numpy as np
from distributed import futures_of, wait

from dpp_greedy.exact.sharded import worker
from dpp_greedy.exact.sharded.files import pool_size
from dpp_greedy.exact.sharded.gathered import Gathered
from dpp_greedy.exact.sharded.messages import Candidates, News, Rival, Summary, rival_at
from dpp_greedy.sources import RowSource
from dpp_greedy.sources.pieces import joined_spans
from dpp_greedy.sources.sliced import Sliced

# A shard offers up to this many times its fair share of the pool, for data that is sorted.
_SHARES = 8
# Qualities and labels go out with a task, since scattered data would be lost with its worker.
_QUIET = {"distributed.admin.large-graph-warning-threshold": 2**60}


class ClusterShards:
    """The driver's `Shards` for a Dask array."""

    def __init__(self, array: Any, client: Any) -> None:
        self._client, self._array, self.passes = client, array, 0
        self.source: RowSource = Sliced(array, "X")
        self.pool_size = pool_size(self.source, 12, 2**25)

    def place(self) -> None:
        """Compute the chunks, and divide them into shards by where they lie."""
        self._array = array = self._client.persist(self._array.rechunk({1: -1}))
        self.source = Sliced(array, "X")
        by_key = {future.key: future for future in futures_of(array)}
        chunks = [by_key[key] for (key,) in array.__dask_keys__()]
        wait(chunks)
        edges = np.cumsum([0, *array.chunks[0]])
        self._homes, self._spans, self._chunks = [], [], []
        for home, numbers in self._groups(chunks, np.diff(edges)):
            self._homes.append(home)
            self._spans.append(np.column_stack([edges[numbers], edges[numbers + 1]]))
            self._chunks.append([chunks[number] for number in numbers])

    def open(self, kernel: str, length_scale: float | None) -> list[Summary]:
        self.passes += 1
        rest = self.source.dtype, self.source.shape[1], kernel, length_scale
        self._residents = [
            self._client.submit(worker.Resident, spans, *rest, pure=False, **_preferring(home))
            for home, spans in zip(self._homes, self._spans, strict=True)
        ]
        return self._run(worker.open_shard, list(range(len(self._spans))))

    def sweep(self, driver: Gathered) -> Candidates:
        """A sample of each shard's leaders fixes the cut, so that only the pool's rows travel."""
        self.passes += 1
        everyone = list(range(len(self._spans)))
        stride = max(1, self.pool_size // (16 * len(everyone)))
        news = driver.news(from_start=driver.is_new_run)
        priorities, indices, rivals = zip(
            *self._ask(worker.survey, everyone, driver, news, stride), strict=True
        )
        cut = rival_at(self.pool_size // stride, np.hstack(priorities), np.hstack(indices))
        cut = cut.better(*rivals)
        ahead = [i for i in everyone if cut.is_outranked_by(priorities[i], indices[i]).any()]
        parts = self._ask(worker.gather, ahead or [0], driver, None, cut)
        return _merged(parts, cut.better(*(part.rival for part in parts)), self.pool_size)

    def identity(self) -> Any:
        parts = self._run(worker.fingerprint, list(range(len(self._spans))), self._spans)
        return [self.source.dtype.str, self.source.shape, sum(parts) % 2**64]

    def _ask(
        self, task: Any, shards: list[int], driver: Gathered, news: News | None, detail: Any
    ) -> Any:
        """Run a round's task on these shards. Any that have lost their state start again."""
        answers, is_afresh = dict.fromkeys(shards), driver.is_new_run and news is not None
        while behind := [shard for shard in shards if answers[shard] is None]:
            requests = [
                worker.Request(
                    self.passes,
                    self._quota(shard),
                    news,
                    driver.terms(self._spans[shard]) if is_afresh else None,
                )
                for shard in behind
            ]
            answers.update(
                zip(behind, self._run(task, behind, requests, [detail] * len(behind)), strict=True)
            )
            if any(answer is None for answer in answers.values()):
                news, is_afresh = driver.news(from_start=True), True
        return list(answers.values())

    def _run(self, task: Any, shards: list[int], *arguments: Any) -> list[Any]:
        residents = [self._residents[shard] for shard in shards]
        chunks = [self._chunks[shard] for shard in shards]
        with dask.config.set(_QUIET):
            futures = self._client.map(task, residents, chunks, *arguments, pure=False)
        try:
            return self._client.gather(futures)
        finally:
            for future in futures:  # A traceback would keep them, and their tasks, alive.
                future.release()

    def _quota(self, shard: int) -> int:
        share = np.diff(self._spans[shard]).sum() / self.source.shape[0]
        return min(self.pool_size, 64 + math.ceil(_SHARES * share * self.pool_size))

    def _groups(self, chunks: list[Any], heights: Any) -> Iterator[tuple[Any, Any]]:
        """Yield each shard's worker and chunk numbers. Its chunks must fit in memory together."""
        holders = self._client.who_has(chunks)
        by_worker: dict[Any, list[int]] = defaultdict(list)
        for number in np.flatnonzero(heights).tolist():
            homes = holders.get(chunks[number].key) or [None]
            by_worker[min(homes, key=lambda home: len(by_worker[home]))].append(number)
        limits = [
            each["memory_limit"] for each in self._client.scheduler_info()["workers"].values()
        ]
        most_rows = min(filter(None, limits), default=2**60) // (3 * self.source.row_bytes + 120)
        for home, numbers in by_worker.items():
            edges = np.cumsum([0, *heights[numbers]])
            for span in joined_spans(edges.tolist(), most_rows):
                yield home, np.array(numbers[slice(*np.searchsorted(edges, span))])


def _preferring(home: str | None) -> dict[str, Any]:
    return {} if home is None else {"workers": [home], "allow_other_workers": True}


def _merged(parts: list[Candidates], rival: Rival, size: int) -> Candidates:
    items, priority, *others = (
        np.concatenate(arrays) for arrays in zip(*(p[:-1] for p in parts), strict=True)
    )
    rival = rival.better(rival_at(size, priority, items))
    order = np.flatnonzero(rival.is_outranked_by(priority, items))
    order = order[items[order].argsort(kind="stable")]
    return Candidates._make([*(array[order] for array in (items, priority, *others)), rival])
