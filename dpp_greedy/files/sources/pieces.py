"""Read ranges of rows on threads, ahead of whoever uses them."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

BLOCK_BYTES = 2**23
MOST_READERS = 4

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


def joined_pieces(pieces: Iterable[Piece], most: int) -> Iterator[Piece]:
    """Join neighbours into pieces of one block, as long as they stay within `most` rows."""
    run: list[Piece] = []
    for piece in pieces:
        if run and piece.stop - run[0].start > most:
            yield _as_one(run)
            run = []
        run.append(piece)
    if run:
        yield _as_one(run)


def _as_one(run: list[Piece]) -> Piece:
    def read() -> Arrays:
        # Copied one by one, since each view of a map holds its file open.
        yield np.concatenate([block.copy() for piece in run for block in piece.read()])

    return run[0] if len(run) == 1 else Piece(run[0].start, run[-1].stop, read)


class _Reader(threading.Thread):
    """Fetches a piece's next block. An executor would refuse a caller that outlives main."""

    def __init__(self, first: int, stop: int, arrays: Arrays) -> None:
        super().__init__(name="dpp-greedy-read", daemon=True)
        self.first, self.stop, self.arrays = first, stop, arrays
        self.start()

    def run(self) -> None:
        try:
            self.outcome: NDArray[Any] | BaseException = next(self.arrays)
        except BaseException as error:
            self.outcome = error


def read_ahead(pieces: Iterable[Piece], readers: int) -> Blocks:
    """Yield the pieces' blocks in order, while the next block of `readers` pieces is read."""
    waiting = (_Reader(start, stop, read()) for start, stop, read in pieces)
    started: deque[_Reader] = deque()
    try:
        started.extend(islice(waiting, readers))
        while started:
            (reader := started[0]).join()
            if isinstance(block := reader.outcome, BaseException):
                raise block
            if reader.first + len(block) < reader.stop:
                started[0] = _Reader(reader.first + len(block), reader.stop, reader.arrays)
            else:
                started.popleft().arrays.close()
                started.extend(islice(waiting, 1))
            yield reader.first, block
    finally:
        for reader in started:
            reader.join()
            reader.arrays.close()
