"""Read ranges of rows on threads, ahead of whoever uses them."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from itertools import islice, pairwise
from queue import SimpleQueue
from threading import Thread
from typing import Any, NamedTuple

from numpy.typing import NDArray

BLOCK_BYTES = 2**23

Arrays = Generator[NDArray[Any], None, None]
Blocks = Generator[tuple[int, NDArray[Any]], None, None]


class Piece(NamedTuple):
    """Rows that can be read apart from the others. `read()` yields them in non-empty blocks."""

    start: int
    stop: int
    read: Callable[[], Arrays]


def even_spans(start: int, stop: int, most: int) -> list[tuple[int, int]]:
    """Cut a range into the fewest equal spans of at most `most`."""
    count = -(-(stop - start) // max(most, 1))
    return list(pairwise(start + (stop - start) * i // max(count, 1) for i in range(count + 1)))


def joined_spans(edges: Iterable[int], most: int) -> list[tuple[int, int]]:
    """Join the spans between rising edges, as long as they stay within `most`."""
    spans: list[tuple[int, int]] = []
    for start, stop in pairwise(edges):
        if spans and stop - spans[-1][0] <= most:
            spans[-1] = spans[-1][0], stop
        elif stop > start:
            spans.append((start, stop))
    return spans


class _Fetch:
    """A piece's next block, which starts at `first`, or the error that reading it raised."""

    def __init__(self, first: int, stop: int, arrays: Arrays, todo: SimpleQueue[Any]) -> None:
        self.first, self.stop, self.arrays = first, stop, arrays
        self.outcome: SimpleQueue[NDArray[Any] | BaseException] = SimpleQueue()
        todo.put(self)


def _serve(todo: SimpleQueue[_Fetch | None]) -> None:
    for fetch in iter(todo.get, None):
        try:
            fetch.outcome.put(next(fetch.arrays))
        except BaseException as error:
            fetch.outcome.put(error)


def read_ahead(pieces: Iterable[Piece], readers: int) -> Blocks:
    """Yield the pieces' blocks in order, while the next block of `readers` pieces is read."""
    todo: SimpleQueue[_Fetch | None] = SimpleQueue()
    waiting = (_Fetch(start, stop, read(), todo) for start, stop, read in pieces)
    started = deque(islice(waiting, readers))
    # An executor would refuse a caller that outlives the main thread.
    threads = [Thread(None, _serve, "dpp-greedy-read", (todo,), daemon=True) for _ in started]
    for thread in threads:
        thread.start()
    try:
        while started:
            if isinstance(block := (fetch := started[0]).outcome.get(), BaseException):
                raise block
            if fetch.first + len(block) < fetch.stop:
                started[0] = _Fetch(fetch.first + len(block), fetch.stop, fetch.arrays, todo)
            else:
                started.popleft().arrays.close()
                started.extend(islice(waiting, 1))
            yield fetch.first, block
    finally:
        for _ in threads:
            todo.put(None)
        for thread in threads:
            thread.join()
        for fetch in started:
            fetch.arrays.close()
