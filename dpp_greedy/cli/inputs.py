"""The command's input: in memory if it is small or text, and otherwise left in its files."""

from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.cli.delimited import TextFormat
from dpp_greedy.cli.reading import check_format, input_paths, read_table
from dpp_greedy.files.sources import RowSource, as_source, open_parquet
from dpp_greedy.files.sources.files import PARQUET, naming
from dpp_greedy.files.sources.parquet import first_rows, open_table, require_same_columns
from dpp_greedy.files.tables.features import feature_matrix, feature_widths
from dpp_greedy.files.tables.table import Table, find_column, joined

Indices = NDArray[np.int64]

_MOST_LOADED_BYTES = 2**25


class Input:
    """A table that is in memory.

    Attributes
    ----------
    head : Table
        Every column, and enough rows to tell what each holds.
    """

    def __init__(self, head: Table) -> None:
        self.head = head

    def features(self, names: list[str]) -> Any:
        """Return these columns side by side, as a matrix or a source of rows."""
        return feature_matrix(self.head, feature_widths(self.head, names))

    def column(self, name: str) -> Table:
        """Return a table that holds all of this column."""
        return self.head

    def holding(self, rows: Indices, names: list[str]) -> tuple[Table, Indices]:
        """Return a table that holds these rows of these columns, and their places in it."""
        return self.head, rows


class MatrixFiles(Input):
    """Matrices in .npy files. Together they are one column of vectors."""

    def __init__(self, source: RowSource) -> None:
        self._source = source
        super().__init__(Table({"X": source.take([0])}))

    def features(self, names: list[str]) -> Any:
        return self._source

    def column(self, name: str) -> Table:
        raise ValueError(f"column {name!r} must hold one value in each row, but holds vectors")

    def holding(self, rows: Indices, names: list[str]) -> tuple[Table, Indices]:
        return Table({"X": self._source.take(rows)}), np.arange(len(rows))


class ParquetFiles(Input):
    """Parquet files. Each step reads only the columns and the row groups that it needs."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths, self._starts, first = [], [0], None
        for table in filter(lambda table: table.n, map(open_table, paths)):
            with naming(table.path):
                require_same_columns(table, first := first or table)
            self._paths.append(table.path)
            self._starts.append(self._starts[-1] + table.n)
        if first is None:
            raise ValueError(f"{paths[0]} has no rows")
        super().__init__(first_rows(first, self._paths))

    def features(self, names: list[str]) -> Any:
        return open_parquet(self._paths, names)

    def column(self, name: str) -> Table:
        parts = []
        for table in map(open_table, self._paths):
            with naming(table.path):
                parts.append(table.read([find_column(table.names, name)]))
        return joined(parts)

    def holding(self, rows: Indices, names: list[str]) -> tuple[Table, Indices]:
        ordered, places = np.unique(rows, return_inverse=True)
        parts = [Table({name: self.head.columns[name][:0] for name in names})]
        cuts = np.searchsorted(ordered, self._starts)
        for shard in np.flatnonzero(np.diff(cuts)):
            table = open_table(self._paths[shard])
            with naming(table.path):
                own_rows = ordered[cuts[shard] : cuts[shard + 1]] - self._starts[shard]
                parts += table.take(own_rows, [find_column(table.names, name) for name in names])
        return joined(parts), places


def open_input(path: Path, text_format: TextFormat) -> Input:
    paths = input_paths(path)
    check_format(paths[0], text_format)
    suffix = paths[0].suffix.lower()
    if suffix in PARQUET and _exceeds_limit(open_table(each).nbytes for each in paths):
        return ParquetFiles(paths)
    if suffix == ".npy" and _exceeds_limit(each.stat().st_size for each in paths):
        with naming(paths[0]):
            first = np.lib.format.open_memmap(paths[0], mode="r")
        if first.ndim == 2 and (source := as_source(paths)):
            return MatrixFiles(source)
    return Input(read_table(path, paths, text_format))


def _exceeds_limit(sizes: Iterable[int]) -> bool:
    return any(total > _MOST_LOADED_BYTES for total in accumulate(sizes))
