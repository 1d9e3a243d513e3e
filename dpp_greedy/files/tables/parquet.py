"""Parquet files as tables: some columns, some rows, or a batch of rows at a time."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from dpp_greedy.files.paths import MOST_OPEN_FILES, naming
from dpp_greedy.files.tables.table import Rows, Table, find_column, joined, listed
from submodular.core.checks.extras import needing_extra

# Arrow keeps several bytes of its own for each value that it decodes.
_VALUES_PER_BATCH = 2**20
_BYTES_PER_BATCH = 2**23
_BUFFER_BYTES = 2**16
# So many rows tell ids from features.
_ENOUGH_ROWS = 1000


def require_arrow(path: Path) -> None:
    with needing_extra("tables", f"a {path.suffix} file"):
        import pyarrow  # noqa: F401


class ParquetFiles:
    """Shards that are one `TableReader`. Files without rows are left out, unless all are so."""

    def __init__(self, paths: Sequence[Path], *, same_columns: bool = True) -> None:
        self._files: list[ParquetFile | Path] = []  # A layout can take megabytes, so few are kept.
        self._starts, heads = [0], []
        for file in filter(lambda file: file.n, map(open_file, paths)):
            self._files.append(file if len(self._files) < MOST_OPEN_FILES else file.path)
            self._starts.append(self._starts[-1] + file.n)
            first = next(self.files())
            with naming(file.path):
                if same_columns:
                    _require_same_columns(file, first)
                is_alike = file.schema == first.schema and file.names == first.names
                if is_alike and self._starts[-2] < _ENOUGH_ROWS:
                    heads.append(file.head())
        self.n = self._starts[-1]
        self.head = joined(heads or [open_file(paths[0]).read()])

    def files(self) -> Iterator["ParquetFile"]:
        return (open_file(file) if isinstance(file, Path) else file for file in self._files)

    def read(self, names: Sequence[str]) -> Table:
        parts = []
        for file in self.files():
            with naming(file.path):
                parts.append(file.read([find_column(file.names, name) for name in names]))
        return joined(parts or [self.head])

    def take(self, rows: Rows, names: Sequence[str] | None = None) -> Table:
        ordered, places = np.unique(rows, return_inverse=True)
        parts, cuts = [self.head.take(rows[:0], names)], np.searchsorted(ordered, self._starts)
        for place, file in enumerate(self.files()):
            with naming(file.path):
                own_rows = ordered[cuts[place] : cuts[place + 1]] - self._starts[place]
                parts += file.take(own_rows, [find_column(file.names, n) for n in parts[0].columns])
        return joined(parts).take(places)


def open_file(path: Path) -> "ParquetFile":
    with naming(path):
        return ParquetFile(path.absolute())


def _require_same_columns(file: "ParquetFile", first: "ParquetFile") -> None:
    own, usual = ({name.casefold(): name for name in each.names} for each in (file, first))
    if odd := sorted((own | usual)[key] for key in own.keys() ^ usual.keys()):
        raise ValueError(f"it differs from {first.path} in its columns: {listed(odd)}")


class ParquetFile:
    """A file's layout. The file is open only while it is being read.

    Attributes
    ----------
    schema, metadata
        As Arrow gives them.
    edges : list of int
        The row at which each row group starts, and the number of rows.
    """

    def __init__(self, path: Path) -> None:
        require_arrow(path)
        from pyarrow import parquet

        self.path = path
        with parquet.ParquetFile(path) as file:
            self.schema, self.metadata = file.schema_arrow, file.metadata
        names = self.schema.names
        if len(set(names)) < len(names):
            raise ValueError(f"two columns are named {max(names, key=names.count)!r}")
        groups = list(map(self.metadata.row_group, range(self.metadata.num_row_groups)))
        self.edges = list(accumulate((group.num_rows for group in groups), initial=0))
        self.n = self.edges[-1]
        self._saved_index: list[str] = []
        self._ranges: dict[str, range] = {}  # pandas saves evenly spaced labels as a range alone.
        for index in (self.schema.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(index, str):
                self._saved_index.append(index)
            elif index["name"] is not None and (name := str(index["name"])) not in names:
                labels = range(index["start"], index["stop"], index["step"])
                if len(labels) == self.n:
                    self._ranges[name] = labels
                    self._saved_index.append(name)
        self.names = [*names, *self._ranges]

    def read(self, names: Sequence[str] | None = None) -> Table:
        """Read whole columns; by default, all."""
        names = self.names if names is None else names
        with self._open() as file:
            return self._table(file.read(self._stored(names)), names, 0, self.n)

    def head(self) -> Table:
        """Read the first batch of rows, from which the features can be told."""
        with closing(self.batches(self.names, 0, self.n)) as batches:
            return next(batches)

    def take(self, rows: Rows, names: Sequence[str]) -> list[Table]:
        """Read some sorted rows, and only the row groups that hold them."""
        tables, cuts = [], np.searchsorted(rows, self.edges)
        for group in np.flatnonzero(np.diff(cuts)):
            for batch in self.batches(names, self.edges[group], rows[cuts[group + 1] - 1] + 1):
                span = slice(*np.searchsorted(rows, [batch.first_row, batch.first_row + batch.n]))
                tables.append(batch.take(rows[span] - batch.first_row))
        return tables

    def batches(self, names: Sequence[str], start: int, stop: int) -> Generator[Table, None, None]:
        """Read from the row group that starts at `start` until `stop` is passed."""
        import pyarrow as pa

        first, last = np.searchsorted(self.edges, [start, stop - 1], "right") - 1
        size, groups = self._batch_rows(names, first), range(first, last + 1)
        with self._open() as file:
            for batch in file.iter_batches(size, groups, self._stored(names), use_threads=False):
                yield self._table(pa.table(batch), names, start, batch.num_rows)
                if (start := start + batch.num_rows) >= stop:
                    return
        raise ValueError(f"it ends at row {start}, before the {self.n} rows that it declares")

    def leaves(self, names: Sequence[str]) -> dict[int, str]:
        """Return the places in a row group of these columns of single values or of lists."""
        wanted, schema, found = set(names), self.metadata.schema, {}
        for place in range(len(schema)):
            leaf = schema.column(place)
            name = leaf.path.rsplit(".", 2)[0] if leaf.max_repetition_level else leaf.path
            if name in wanted:
                found[place] = name
        return found

    def _batch_rows(self, names: Sequence[str], place: int) -> int:
        group = self.metadata.row_group(place)
        chunks = [group.column(leaf) for leaf in self.leaves(names)]
        batches = max(
            sum(chunk.num_values for chunk in chunks) / _VALUES_PER_BATCH,
            sum(chunk.total_uncompressed_size for chunk in chunks) / _BYTES_PER_BATCH,
            group.num_rows / _VALUES_PER_BATCH,
        )
        return max(1, int(group.num_rows / batches))

    def _open(self) -> Any:
        from pyarrow import parquet

        # Unbuffered or pre-buffered, Arrow would fetch a row group whole.
        return parquet.ParquetFile(
            self.path,
            metadata=self.metadata,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )

    def _stored(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self._ranges]

    def _table(self, data: Any, names: Sequence[str], start: int, count: int) -> Table:
        import pyarrow as pa

        columns = dict(zip(data.column_names, data.columns, strict=True))
        for name in self._ranges.keys() & set(names):
            columns[name] = pa.chunked_array([self._ranges[name][start:][:count]], pa.int64())
        ordered = {name: columns[name] for name in names}
        return Table(ordered, saved_index=tuple(self._saved_index), first_row=start)
