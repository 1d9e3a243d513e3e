"""The feature columns of Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from dpp_greedy.files.paths import MOST_OPEN_FILES, Stamp, naming
from dpp_greedy.files.sources.base import RowSource
from dpp_greedy.files.sources.joined import joined_source
from dpp_greedy.files.sources.pieces import BLOCK_BYTES, Arrays, Piece, joined_spans
from dpp_greedy.files.tables.encoding import Widths, feature_widths, plain_matrix
from dpp_greedy.files.tables.parquet import ParquetFile, ParquetFiles
from dpp_greedy.files.tables.table import find_column

# A reader holds a page or two of each column.
_MANY_COLUMNS = 16


class ParquetSource(RowSource):
    """One file. `widths` gives each feature column's vector length, or None for single numbers.

    A layout can take megabytes, so it is kept only with `stays_open`.
    """

    is_encoded = True

    def __init__(
        self,
        file: ParquetFile,
        widths: Widths,
        dtype: DTypeLike,
        stays_open: bool,
    ) -> None:
        super().__init__((file.n, sum(w or 1 for w in widths.values())), dtype, str(file.path))
        self._stamp, self._widths = Stamp(file.path), widths
        self._spans = joined_spans(file.edges, BLOCK_BYTES // (2 * self.row_bytes))
        self._file = file if stays_open else None
        # Within a large row group, only one reader can make progress.
        is_coarse = self.nbytes > 2 * BLOCK_BYTES * len(self._spans)
        if is_coarse or len(widths) > _MANY_COLUMNS:
            self.readers = 2
        for start, stop in _doubtful_groups(file, widths):
            for _ in self._read(start, stop):  # The error names the row.
                pass

    def pieces(self) -> Iterator[Piece]:
        return (Piece(start, stop, partial(self._read, start, stop)) for start, stop in self._spans)

    def _read(self, start: int, stop: int) -> Arrays:
        self._stamp.check()
        with naming(self._stamp.path):
            file = self._file or ParquetFile(self._stamp.path)
            with closing(file.batches(list(self._widths), start, stop)) as batches:
                for batch in batches:
                    yield np.ascontiguousarray(plain_matrix(batch, self._widths), self.dtype)


def parquet_source(files: ParquetFiles, names: Sequence[str]) -> RowSource:
    """Return these columns side by side. Every file is held to the widths of the first."""
    first, head = next(files.files()), files.head
    with naming(first.path):
        own_rows = head.take(np.arange(min(first.n, head.n, 1000)), names)
        widths = feature_widths(own_rows, names)
        dtype = plain_matrix(own_rows, widths).dtype
    sources: list[RowSource] = []
    for file in files.files():
        with naming(file.path):
            own = {_counterpart(file, first, name): width for name, width in widths.items()}
        sources.append(ParquetSource(file, own, dtype, len(sources) < MOST_OPEN_FILES))
    return joined_source(sources, "X")


def _counterpart(file: ParquetFile, first: ParquetFile, name: str) -> str:
    """Return a shard's name for one of the first shard's columns, which must be of its type."""
    own = find_column(file.names, name)
    found, usual = _number_type(file, own), _number_type(first, name)
    if found != usual:
        raise ValueError(f"column {own!r} has dtype {found}, but in {first.path} it has {usual}")
    return own


def _number_type(file: ParquetFile, name: str) -> str:
    place = file.schema.get_field_index(name)
    kind = file.schema.field(place).type if place >= 0 else "int64"
    inner = str(getattr(kind, "value_type", kind)).removeprefix("large_")
    return f"list of {inner}" if "list" in str(kind) else inner


def _doubtful_groups(file: ParquetFile, widths: Widths) -> Iterator[tuple[int, int]]:
    """Yield the row groups whose counts show a missing value or a list of another length."""
    leaves = file.leaves(list(widths))
    lists = {leaf for leaf in leaves if file.metadata.schema.column(leaf).max_repetition_level}
    for place in range(file.metadata.num_row_groups):
        group = file.metadata.row_group(place)
        for leaf, name in leaves.items():
            chunk = group.column(leaf)
            expected = group.num_rows * ((widths[name] or 1) if leaf in lists else 1)
            if chunk.num_values != expected or (chunk.is_stats_set and chunk.statistics.null_count):
                yield file.edges[place], file.edges[place + 1]
                break
