"""The feature columns of Parquet files."""

from contextlib import closing

import numpy as np
from numpy.typing import DTypeLike

from dpp_greedy.files.paths import naming
from dpp_greedy.files.sources.base import RowSource
from dpp_greedy.files.sources.joined import joined_source
from dpp_greedy.files.sources.pieces import BLOCK_BYTES, Arrays, joined_spans
from dpp_greedy.files.tables.encoding import Widths, plain_matrix
from dpp_greedy.files.tables.parquet import ParquetFile, ParquetFiles
from dpp_greedy.files.tables.table import find_column

# A reader holds a page or two of each column.
_MANY_COLUMNS = 16


class ParquetSource(RowSource):
    """Some columns of one file, side by side."""

    is_encoded = True

    def __init__(self, file: ParquetFile, widths: Widths, dtype: DTypeLike) -> None:
        super().__init__((file.n, sum(w or 1 for w in widths.values())), dtype, str(file.path))
        self._file, self._widths = file, widths
        self._spans = joined_spans(file.edges, BLOCK_BYTES // (2 * self.row_bytes))
        # Within a large row group, only one reader can make progress.
        if self.nbytes > 2 * BLOCK_BYTES * len(self._spans) or len(widths) > _MANY_COLUMNS:
            self.readers = 2
        for start, stop in file.doubtful_groups(widths):
            for _ in self._read(start, stop):  # The error names the row.
                pass

    def _read(self, start: int, stop: int) -> Arrays:
        with closing(self._file.batches(list(self._widths), start, stop)) as batches:
            for batch in batches:
                with naming(self._file.path):
                    block = plain_matrix(batch, self._widths)
                yield np.ascontiguousarray(block, self.dtype)


def parquet_source(files: ParquetFiles, names: list[str]) -> RowSource:
    """Return these columns, which must have the first file's types and widths in every file."""
    first = files.files[0]
    for file in files.files:
        with naming(file.path):
            for name in names if file.types is not first.types else ():
                if (found := _number_type(file, name)) != (usual := _number_type(first, name)):
                    raise ValueError(
                        f"column {name!r} has dtype {found}, but in {first.path} it has {usual}"
                    )
    with naming(first.path):
        own_rows = files.head.take(np.arange(min(first.n, files.head.n, 40)), names)
        widths = {name: own_rows[name].width() for name in names}
        dtype = plain_matrix(own_rows, widths).dtype
    return joined_source([ParquetSource(file, widths, dtype) for file in files.files], "X")


def _number_type(file: ParquetFile, name: str) -> str:
    kind = file.types[find_column(file.types, name)]
    inner = str(getattr(kind, "value_type", kind)).removeprefix("large_")
    return f"list of {inner}" if "list" in str(kind) else inner
