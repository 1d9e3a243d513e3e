"""The feature columns of Parquet files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dpp_greedy.files.sources.base import RowSource
from dpp_greedy.files.sources.files import MOST_OPEN_FILES, Stamp, naming
from dpp_greedy.files.sources.pieces import BLOCK_BYTES, Arrays, Piece, joined_spans
from dpp_greedy.files.tables.features import (
    feature_matrix,
    feature_widths,
    found_features,
    named_features,
)
from dpp_greedy.files.tables.parquet import ParquetTable
from dpp_greedy.files.tables.table import Table, find_column, joined, listed

_OPTION = "open_parquet(paths, columns)"
# A reader holds a page or two of each column.
_MANY_COLUMNS = 16
_ENOUGH_ROWS = 1000


class ParquetSource(RowSource):
    """One file. `widths` gives each feature column's vector length, or None for single numbers.

    A layout can take megabytes, so it is kept only with `stays_open`.
    """

    def __init__(
        self, table: ParquetTable, widths: Mapping[str, int | None], dtype: Any, stays_open: bool
    ) -> None:
        super().__init__((table.n, sum(w or 1 for w in widths.values())), dtype, str(table.path))
        self._stamp, self._widths = Stamp(table.path), widths
        self._spans = joined_spans(table.edges, BLOCK_BYTES // (2 * self.row_bytes))
        self._table = table if stays_open else None
        # Within a large row group, only one reader can make progress.
        is_coarse = self.nbytes > 2 * BLOCK_BYTES * len(self._spans)
        if is_coarse or len(widths) > _MANY_COLUMNS:
            self.readers = 2
        for start, stop in _doubtful_groups(table, widths):
            for _ in self._read(start, stop):  # The error names the row.
                pass

    def pieces(self) -> Iterator[Piece]:
        return (Piece(start, stop, partial(self._read, start, stop)) for start, stop in self._spans)

    def _read(self, start: int, stop: int) -> Arrays:
        self._stamp.check()
        with naming(self._stamp.path):
            table = self._table or ParquetTable(self._stamp.path)
            with closing(table.batches(list(self._widths), start, stop)) as batches:
                for batch in batches:
                    yield np.ascontiguousarray(feature_matrix(batch, self._widths), self.dtype)


def parquet_files(paths: Sequence[Path], asked: Sequence[str] | None) -> list[RowSource]:
    """Choose the features from the first rows, and hold every file to them."""
    tables = (table for table in map(open_table, paths) if table.n)
    first = next(tables, None)
    if first is None:
        return [ParquetSource(open_table(paths[0]), {}, np.float64, False)]
    head = first_rows(first, paths)
    with naming(first.path):
        if asked is None:
            names = found_features(head, (), _OPTION)
        else:
            names = named_features(head, asked, "columns")
        own_rows = head.take(np.arange(min(first.n, head.n, _ENOUGH_ROWS)))
        widths = feature_widths(own_rows, names)
        dtype = feature_matrix(own_rows, widths).dtype
    sources: list[RowSource] = [ParquetSource(first, widths, dtype, True)]
    for table in tables:
        with naming(table.path):
            if asked is None:
                require_same_columns(table, first)
            own = {_counterpart(table, first, name): width for name, width in widths.items()}
        sources.append(ParquetSource(table, own, dtype, len(sources) < MOST_OPEN_FILES))
    return sources


def open_table(path: Path) -> ParquetTable:
    with naming(path):
        return ParquetTable(path.absolute())


def first_rows(first: ParquetTable, paths: Sequence[Path]) -> Table:
    """Return enough rows to tell ids from features, although the shards may be tiny."""
    heads: list[Table] = []
    for table in (first,) if first.n >= _ENOUGH_ROWS else map(open_table, paths):
        if table.n and table.schema == first.schema and table.names == first.names:
            with naming(table.path):
                heads.append(table.head())
        if sum(head.n for head in heads) >= _ENOUGH_ROWS:
            break
    return joined(heads)


def require_same_columns(table: ParquetTable, first: ParquetTable) -> None:
    own, usual = ({name.casefold(): name for name in each.names} for each in (table, first))
    if odd := sorted((own | usual)[key] for key in own.keys() ^ usual.keys()):
        raise ValueError(f"it differs from {first.path} in its columns: {listed(odd)}")


def _counterpart(table: ParquetTable, first: ParquetTable, name: str) -> str:
    """Return a shard's name for one of the first shard's columns, which must be of its type."""
    own = find_column(table.names, name)
    found, usual = _number_type(table, own), _number_type(first, name)
    if found != usual:
        raise ValueError(f"column {own!r} has dtype {found}, but in {first.path} it has {usual}")
    return own


def _number_type(table: ParquetTable, name: str) -> str:
    place = table.schema.get_field_index(name)
    kind = table.schema.field(place).type if place >= 0 else "int64"
    inner = str(getattr(kind, "value_type", kind)).removeprefix("large_")
    return f"list of {inner}" if "list" in str(kind) else inner


def _doubtful_groups(
    table: ParquetTable, widths: Mapping[str, int | None]
) -> Iterator[tuple[int, int]]:
    """Yield the row groups whose counts show a missing value or a list of another length."""
    leaves = table.leaves(list(widths))
    lists = {leaf for leaf in leaves if table.metadata.schema.column(leaf).max_repetition_level}
    for place in range(table.metadata.num_row_groups):
        group = table.metadata.row_group(place)
        for leaf, name in leaves.items():
            chunk = group.column(leaf)
            expected = group.num_rows * ((widths[name] or 1) if leaf in lists else 1)
            if chunk.num_values != expected or (chunk.is_stats_set and chunk.statistics.null_count):
                yield table.edges[place], table.edges[place + 1]
                break
