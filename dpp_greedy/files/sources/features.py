"""The one way in which the library and the command read a table's features."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dpp_greedy.files.sources.base import RowSource
from dpp_greedy.files.sources.parquet import parquet_source
from dpp_greedy.files.sources.spooling import decoded_once
from dpp_greedy.files.tables import choosing
from dpp_greedy.files.tables.column import Values, take_rows
from dpp_greedy.files.tables.encoding import Encoding, plain_matrix
from dpp_greedy.files.tables.parquet import ParquetFiles, TableReader
from dpp_greedy.files.tables.table import listed
from submodular.core.checks.arrays import Floats, Indices
from submodular.core.kernels.scales import column_scales, looks_like_embeddings
from submodular.core.memory import fits_in_memory, require_memory

# Parquet with more plain numbers than this stays in its files.
_MOST_LOADED_VALUES = 2**25
_BYTES_PER_LOADED_VALUE = 24


@dataclass(frozen=True)
class Features:
    """A table as a matrix."""

    matrix: Values
    encoding: Encoding  # It makes the same matrix of new rows.
    left_out: list[str]  # The columns that were passed over without the user's word.
    filled: dict[str, int] = field(default_factory=dict)  # Each column's count of empty cells.
    rows: Indices | None = None  # The table's rows that the matrix holds, if some were skipped.

    @property
    def columns(self) -> list[str]:
        return list(self.encoding.widths)

    def decoded(self, show: bool | None = None) -> "Features":
        """Return the same, ready to be read more than once."""
        is_stored = isinstance(self.matrix, RowSource)
        return replace(self, matrix=decoded_once(self.matrix, show)) if is_stored else self

    def scales(self) -> Floats | None:
        """Return the columns' divisors under `kernel="auto"`, or None if there is no need."""
        if self.matrix.shape[1] < 2 or (len(self.columns) == 1 and not self.encoding.categories):
            return None
        if looks_like_embeddings(self.matrix):
            return None
        scales = column_scales(self.matrix)
        return scales if np.any(scales != 1) else None

    def scaled(self, scales: Floats | None) -> Values:
        """Return the matrix, divided by `scales` if there are any."""
        if scales is None:
            return self.matrix
        matrix = self.matrix.copy() if isinstance(self.matrix, RowSource) else self.matrix
        return matrix / scales

    def note(self, scales: Floats | None) -> str:
        """Say in one line what was done."""
        parts = {
            "on comparable scales, " * (scales is not None) + "using columns": listed(self.columns),
            "left out": listed(self.left_out),
            "encoded categories": listed(self.encoding.categories),
            f"empty cells filled ({sum(self.filled.values()):,})": listed(self.filled),
        }
        return "; ".join(f"{title}: {names}" for title, names in parts.items() if names)


def read_features(
    reader: TableReader,
    option: str,
    columns: str | Sequence[str] | None = None,
    *,
    taken: Collection[str] = (),
    dropped: Collection[str] = (),
    missing: str = "fill",
    categories: bool = True,
    as_released: bool = False,
) -> Features:
    """Choose a table's features, and read them in their own units.

    Parameters
    ----------
    option : str
        How the user would name the `columns`, for errors.
    taken, dropped : names
        Columns that have another use, and those that are no features even if they are named.
    categories : bool
        Whether to take categories that are not named.
    as_released : bool
        Read as release 0.1 did, to resume one of its checkpoints.
    """
    if columns is None and not as_released and _is_read_whole(reader):
        reader = reader.read(list(reader.head.columns))
    head, others = reader.head, {*taken, *dropped}
    if columns is not None:
        named = choosing.named_columns(head, columns, option, taken)
        names = [name for name in named if name not in dropped]
        if not names:
            raise ValueError(f"{option} names no column")
    elif as_released:
        names = choosing.released_features(head, others, option)
    else:
        names = choosing.found_features(head, others, option, categories=categories)
    rest = others.union(names)
    left_out = [name for name in head.columns if name not in rest and columns is None]
    encoding = Encoding.of(head, names)
    if isinstance(reader, ParquetFiles):
        values = reader.n * sum(width or 1 for width in encoding.widths.values())
        are_vectors, size = all(encoding.widths.values()), _BYTES_PER_LOADED_VALUE * values
        is_plain = not encoding.categories and missing != "skip"
        if is_plain and (are_vectors or as_released or values > _MOST_LOADED_VALUES):
            try:
                return Features(parquet_source(reader, names), encoding, left_out)
            except ValueError:  # Empty cells, say, which can be filled in memory.
                if are_vectors or not fits_in_memory(size):
                    raise
        require_memory(size, f"a table of {reader.n:,} rows", f"name fewer columns with {option}")
    table = reader.read(names)
    if as_released:
        return Features(plain_matrix(table, encoding.widths), encoding, left_out)
    encoding = encoding if table is head else Encoding.of(table, names)
    matrix, empty = encoding.apply(table, missing)
    if empty and missing == "skip":
        rows = np.flatnonzero(~np.any(list(empty.values()), axis=0))
        if not len(rows):
            raise ValueError(f"every row has an empty cell in one of {listed(empty)}")
        return Features(take_rows(matrix, rows), encoding, left_out, rows=rows)
    filled = {name: cells.sum() for name, cells in empty.items()}
    return Features(matrix, encoding, left_out, filled)


def _is_read_whole(reader: TableReader) -> bool:
    """Say whether to judge the columns on every row. The first may show few labels or values."""
    head, values = reader.head, reader.n * len(reader.head.columns)
    roles = {name: choosing.role_of(head, name) for name in head.columns if head.n < reader.n}
    if not roles or {"vectors", "prose"} & set(roles.values()):
        return False
    is_in_doubt = "empty" in roles.values() or any(
        head[name].categories(1) for name, role in roles.items() if role == "other"
    )
    has_room = fits_in_memory(2 * _BYTES_PER_LOADED_VALUE * values)
    return values <= _MOST_LOADED_VALUES or (is_in_doubt and has_room)
