"""Several sources, one after another."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.paths import MOST_OPEN_FILES
from dpp_greedy.files.sources.base import RowSource
from dpp_greedy.files.sources.mapped import MappedArray
from dpp_greedy.files.sources.pieces import BLOCK_BYTES, Piece, joined_pieces

# Below this, opening a shard costs more than reading it, so shards are read together.
_TINY_BYTES = 2**20


def joined_source(parts: Sequence[RowSource], name: str) -> RowSource:
    return parts[0] if len(parts) == 1 else JoinedSource(parts, name)


class JoinedSource(RowSource):
    """Parts of one width and dtype. Row numbers run on from each to the next."""

    def __init__(self, parts: Sequence[RowSource], name: str) -> None:
        self._parts = [part for part in parts if part.shape[0]] or [parts[0]]
        first = self._parts[0]
        for part in self._parts:
            if part.shape[1] != first.shape[1]:
                raise ValueError(
                    f"{part.name} has {part.shape[1]} columns, "
                    f"but {first.name} has {first.shape[1]}"
                )
            if part.dtype != first.dtype:
                raise ValueError(
                    f"{part.name} has dtype {part.dtype}, but {first.name} has {first.dtype}"
                )
        self._starts = list(accumulate((part.shape[0] for part in self._parts), initial=0))
        super().__init__((self._starts[-1], first.shape[1]), first.dtype, name)
        count = len(self._parts)
        self._are_tiny = count > MOST_OPEN_FILES and self.nbytes < count * _TINY_BYTES
        self.is_mapped = not self._are_tiny and all(part.is_mapped for part in self._parts)
        self.is_one_array = count == 1 and first.is_one_array
        self.is_encoded = first.is_encoded
        self.readers = min(part.readers for part in self._parts)

    def pieces(self) -> Iterator[Piece]:
        pieces = chain.from_iterable(map(_shifted, (p.pieces() for p in self._parts), self._starts))
        return joined_pieces(pieces, BLOCK_BYTES // self.row_bytes) if self._are_tiny else pieces

    def pieces_holding(self, rows: NDArray[np.int64]) -> Iterator[Piece]:
        for part, first, span in self._split(rows):
            yield from _shifted(part.pieces_holding(rows[span] - first), first)

    def gather(self, rows: NDArray[np.int64], out: NDArray[Any], places: NDArray[np.int64]) -> None:
        if not all(isinstance(part, MappedArray) for part in self._parts):
            return super().gather(rows, out, places)
        for part, first, span in self._split(rows):
            part.gather(rows[span] - first, out, places[span])

    def load(self) -> NDArray[Any]:
        return self._parts[0].load() if self.is_one_array else super().load()

    def require_unchanged(self) -> None:
        for part in self._parts:
            part.require_unchanged()

    def origin(self, row: int) -> str:
        [(part, first, _)] = self._split(np.array([row]))
        return f" (row {row - first} of {part.name})"

    def _split(self, rows: NDArray[np.int64]) -> Iterator[tuple[RowSource, int, slice]]:
        """Yield each part that holds some of these sorted rows, its first row, and which ones."""
        cuts = np.searchsorted(rows, self._starts)
        for i in np.flatnonzero(np.diff(cuts)):
            yield self._parts[i], self._starts[i], slice(cuts[i], cuts[i + 1])


def _shifted(pieces: Iterator[Piece], rows: int) -> Iterator[Piece]:
    return (Piece(start + rows, stop + rows, read) for start, stop, read in pieces)
