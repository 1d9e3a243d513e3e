"""Parquet files as tables: some columns, some rows, or a batch of rows at a time."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from dpp_greedy.files.paths import MOST_OPEN_FILES, Stamp, naming
from dpp_greedy.files.tables.table import Table, find_column, joined, odd_columns, require_distinct
from submodular.core.checks.arrays import Indices
from submodular.core.checks.extras import needing_extra

# Arrow keeps several bytes of its own for each value that it decodes.
_VALUES_PER_BATCH, _BYTES_PER_BATCH = 2**20, 2**23
# Unbuffered or pre-buffered, Arrow would fetch a row group whole.
_READING = {"buffer_size": 2**16, "pre_buffer": False, "page_checksum_verification": True}
# So many rows tell ids from features.
_ENOUGH_ROWS = 1000


def require_arrow(path: Path) -> None:
    with needing_extra("tables", f"a {path.suffix} file"):
        import pyarrow  # noqa: F401


class ParquetFiles:
    """Shards that are one table. Its `head` has every column, and enough rows to judge each."""

    def __init__(self, paths: Sequence[Path], *, same_columns: bool = True) -> None:
        self.files: list[ParquetFile] = []
        self.n, heads = 0, []
        opened = (ParquetFile(path, place < MOST_OPEN_FILES) for place, path in enumerate(paths))
        for file in filter(lambda file: file.n, opened):
            self.files.append(file)
            first = self.files[0]
            if file.types == first.types:
                file.types = first.types  # Thousands of wide shards would fill the memory.
                heads += [file.head()] if self.n < _ENOUGH_ROWS else []
            elif same_columns and (odd := odd_columns(file.types, first.types)):
                raise ValueError(f"{file.path}: it differs from {first.path} in its columns: {odd}")
            self.n += file.n
        self.head = joined(heads or [Table({})])

    def read(self, names: Sequence[str]) -> Table:
        return joined([file.read(names) for file in self.files] or [self.head])

    def take(self, rows: Indices, names: Sequence[str] | None = None) -> Table:
        """Return these rows, in the order asked, of these columns or of all."""
        ordered, places = np.unique(rows, return_inverse=True)
        parts = [self.head.take(rows[:0], names)]
        for file in self.files:
            parts += file.take(ordered, list(parts[0].columns))
            ordered = ordered[ordered >= file.n] - file.n
        return joined(parts).take(places)


# A table that is read only as far as it is needed.
TableReader = ParquetFiles | Table


class ParquetFile:
    """A file, which is open only while it is read. Its layout can take megabytes to keep.

    Attributes
    ----------
    types : dict
        Each column's type, as Arrow gives it.
    edges : list of int
        The row at which each row group starts, and the number of rows.
    """

    def __init__(self, path: Path, keeps_layout: bool) -> None:
        require_arrow(path)
        with naming(path):
            self.path, self.stamp, self._layout = path.absolute(), Stamp(path), None
        with self._opened() as file:
            schema, layout = file.schema_arrow, file.metadata
            require_distinct(schema.names)
        self._layout = layout if keeps_layout else None
        groups = map(layout.row_group, range(layout.num_row_groups))
        self.edges = list(accumulate((group.num_rows for group in groups), initial=0))
        self.n, self.types = self.edges[-1], dict(zip(schema.names, schema.types, strict=True))
        indexes = (schema.pandas_metadata or {}).get("index_columns", ())
        self._ranges: dict[str, range] = {}  # pandas saves evenly spaced labels as a range alone.
        for index in (each for each in indexes if isinstance(each, dict)):
            name, labels = str(index["name"]), range(index["start"], index["stop"], index["step"])
            if index["name"] is not None and name not in self.types and len(labels) == self.n:
                self._ranges[name], self.types[name] = labels, "int64"
        self._saved_index = (*(each for each in indexes if isinstance(each, str)), *self._ranges)

    def read(self, names: Sequence[str]) -> Table:
        with self._opened() as file:
            return self._table(file.read(self._stored(names)), names, 0, self.n)

    def head(self) -> Table:
        with closing(self.batches(list(self.types), 0, self.n)) as batches:
            return next(batches)

    def take(self, rows: Indices, names: Sequence[str]) -> Iterator[Table]:
        """Read those of some sorted rows that are here, from the row groups that hold them."""
        cuts = rows.searchsorted(self.edges)
        for group in np.flatnonzero(np.diff(cuts)):
            for batch in self.batches(names, self.edges[group], rows[cuts[group + 1] - 1] + 1):
                span = slice(*rows.searchsorted([batch.first_row, batch.first_row + batch.n]))
                yield batch.take(rows[span] - batch.first_row)

    def batches(self, names: Sequence[str], start: int, stop: int) -> Generator[Table, None, None]:
        """Read from the row group that starts at `start` until `stop` is passed."""
        import pyarrow as pa

        first, last = np.searchsorted(self.edges, [start, stop - 1], "right") - 1
        with self._opened() as file:
            group, groups = file.metadata.row_group(first), range(first, last + 1)
            values = sum(group.column(place).num_values for place in range(group.num_columns))
            count = max(values / _VALUES_PER_BATCH, group.total_byte_size / _BYTES_PER_BATCH)
            size = max(1, int(group.num_rows / count))
            for batch in file.iter_batches(size, groups, self._stored(names), use_threads=False):
                yield self._table(pa.table(batch), names, start, batch.num_rows)
                if (start := start + batch.num_rows) >= stop:
                    return
            raise ValueError(f"it ends at row {start}, before the {self.n} rows that it declares")

    def doubtful_groups(self, widths: Mapping[str, int | None]) -> Iterator[tuple[int, int]]:
        """Yield the row groups whose counts show a missing value or a list of another length."""
        with self._opened() as file:
            layout, own = file.metadata, {find_column(self.types, n): widths[n] for n in widths}
        for place, span in enumerate(pairwise(self.edges)):
            group = layout.row_group(place)
            for chunk in map(group.column, range(group.num_columns)):
                path = chunk.path_in_schema  # For a list, such as "name.list.element".
                width = 1 if path in own else own.get(path.rsplit(".", 2)[0])
                has_nulls = width and chunk.is_stats_set and chunk.statistics.null_count
                if has_nulls or (width and chunk.num_values != width * group.num_rows):
                    yield span
                    break

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        from pyarrow import parquet

        self.stamp.check()
        path = self.path
        with naming(path), parquet.ParquetFile(path, metadata=self._layout, **_READING) as file:
            yield file

    def _stored(self, names: Sequence[str]) -> list[str]:
        return [own for name in names if (own := find_column(self.types, name)) not in self._ranges]

    def _table(self, data: Any, names: Sequence[str], start: int, count: int) -> Table:
        """Return Arrow's table under the names as they were asked for."""
        import pyarrow as pa

        columns = dict(zip(data.column_names, data.columns, strict=True))
        for name, labels in self._ranges.items():
            columns[name] = pa.chunked_array([labels[start:][:count]], pa.int64())
        asked = {name: columns[find_column(self.types, name)] for name in names}
        return Table(asked, saved_index=self._saved_index, first_row=start)
