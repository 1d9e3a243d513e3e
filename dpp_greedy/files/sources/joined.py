"""Several sources, one after another."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.paths import MOST_OPEN_FILES
from dpp_greedy.files.sources.base import RowSource
from dpp_greedy.files.sources.pieces import Piece
from submodular.core.checks.arrays import Indices

# Below this, opening a shard costs more than reading it.
_TINY_BYTES = 2**20


def joined_source(parts: Sequence[RowSource], name: str) -> RowSource:
    parts = [part for part in parts if part.shape[0]] or parts[:1]
    return parts[0] if len(parts) == 1 else JoinedSource(parts, name)


class JoinedSource(RowSource):
    """Parts of one width and dtype. Row numbers run on from each to the next."""

    def __init__(self, parts: Sequence[RowSource], name: str) -> None:
        self._parts, first = parts, parts[0]
        for part in parts:
            if part.shape[1] != first.shape[1]:
                raise ValueError(
                    f"{part.name} has {part.shape[1]} columns, "
                    f"but {first.name} has {first.shape[1]}"
                )
            if part.dtype != first.dtype:
                raise ValueError(
                    f"{part.name} has dtype {part.dtype}, but {first.name} has {first.dtype}"
                )
        self._starts = list(accumulate((part.shape[0] for part in parts), initial=0))
        super().__init__((self._starts[-1], first.shape[1]), first.dtype, name)
        are_tiny = len(parts) > MOST_OPEN_FILES and self.nbytes < len(parts) * _TINY_BYTES
        self.is_mapped = not are_tiny and all(part.is_mapped for part in parts)
        self.is_encoded = are_tiny or first.is_encoded
        self.readers = min(part.readers for part in parts)

    def pieces(self) -> Iterator[Piece]:
        for part, first in zip(self._parts, self._starts, strict=False):
            yield from (Piece(first + p.start, first + p.stop, p.read) for p in part.pieces())

    def gather(self, rows: Indices, out: NDArray[Any], places: Indices) -> None:
        for part, first, span in self._split(rows):
            part.gather(rows[span] - first, out, places[span])

    def require_unchanged(self) -> None:
        for part in self._parts:
            part.require_unchanged()

    def origin(self, row: int) -> str:
        [(part, first, _)] = self._split(np.array([row]))
        return f" (row {row - first} of {part.name})"

    def _split(self, rows: Indices) -> Iterator[tuple[RowSource, int, slice]]:
        """Yield each part that holds some of these sorted rows, its first row, and which ones."""
        cuts = np.searchsorted(rows, self._starts)
        for i in np.flatnonzero(np.diff(cuts)).tolist():
            yield self._parts[i], self._starts[i], slice(cuts[i], cuts[i + 1])
