"""A Parquet file as tables: whole, or a batch of rows at a time."""

from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.tables.table import Table
from submodular.core.checks.extras import needing_extra

# Arrow keeps several bytes of its own for each value that it decodes.
_VALUES_PER_BATCH = 2**20
_BYTES_PER_BATCH = 2**23
_BUFFER_BYTES = 2**16


def require_arrow(path: Path) -> None:
    with needing_extra("tables", f"a {path.suffix} file"):
        import pyarrow  # noqa: F401


class ParquetTable:
    """A file's layout. The file is open only while it is being read.

    Attributes
    ----------
    schema, metadata
        As Arrow gives them.
    edges : list of int
        The row at which each row group starts, and the number of rows.
    nbytes : int
        The size of the data before compression.
    """

    def __init__(self, path: Path) -> None:
        require_arrow(path)
        from pyarrow.parquet import ParquetFile

        self.path = path
        with ParquetFile(path) as file:
            self.schema, self.metadata = file.schema_arrow, file.metadata
        names = self.schema.names
        if len(set(names)) < len(names):
            raise ValueError(f"two columns are named {max(names, key=names.count)!r}")
        groups = list(map(self.metadata.row_group, range(self.metadata.num_row_groups)))
        self.nbytes = sum(group.total_byte_size for group in groups)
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
            return next(batches, None) or self.read()

    def take(self, rows: NDArray[np.int64], names: Sequence[str]) -> list[Table]:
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

        if start == stop:
            return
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
        from pyarrow.parquet import ParquetFile

        # Unbuffered or pre-buffered, Arrow would fetch a row group whole.
        return ParquetFile(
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
