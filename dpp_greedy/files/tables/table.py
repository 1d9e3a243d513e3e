"""A file's contents, whatever its format."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import is_sparse

_MOST_LISTED = 12

Rows = NDArray[np.int64]


class TableReader(Protocol):
    """A table that is read only as far as it is needed: `ParquetFiles`, or a `Table` itself."""

    @property
    def n(self) -> int: ...

    @property
    def head(self) -> "Table":
        """Every column, and enough rows to tell what each holds."""

    def read(self, names: Sequence[str]) -> "Table":
        """Return all of at least these columns."""

    def take(self, rows: Rows, names: Sequence[str] | None = None) -> "Table":
        """Return these rows, in the order asked, of these columns or of all."""


@dataclass
class Table:
    """Named columns of one length.

    Attributes
    ----------
    columns : dict
        Arrow, NumPy or CSR arrays, or a `RowSource`. A matrix is one column of vectors.
    separator : str or None
        For delimited text, where every cell is held as it was typed.
    decimal : str
        The decimal mark in cells of text.
    lines : list of str or None
        For JSON Lines, each record as it was written.
    saved_index : tuple of str
        Columns that the file itself declares to be a row index.
    first_row : int
        Where these rows start in their file, if they are only a part of it.
    kinds : dict
        What `kind_of` has found so far.
    """

    columns: dict[str, Any]
    separator: str | None = None
    decimal: str = "."
    lines: list[str] | None = None
    saved_index: tuple[str, ...] = ()
    first_row: int = 0
    kinds: dict[str, str] = field(default_factory=dict, init=False)

    @property
    def n(self) -> int:
        first = next(iter(self.columns.values()), ())
        return first.shape[0] if hasattr(first, "shape") else len(first)

    @property
    def head(self) -> "Table":
        return self

    def read(self, names: Sequence[str]) -> "Table":
        return self

    def take(self, rows: Rows, names: Sequence[str] | None = None) -> "Table":
        columns = {name: take_rows(self.columns[name], rows) for name in names or self.columns}
        return replace(self, columns=columns, lines=self.lines and [self.lines[i] for i in rows])

    def cells(self, name: str, rows: Rows | None = None) -> list[Any]:
        """Return some or all of a column's cells as Python values."""
        chosen = take_rows(self.columns[name], np.arange(self.n) if rows is None else rows)
        if is_arrow(chosen):
            try:
                return chosen.to_pylist()
            except (OverflowError, ValueError):  # Python has no nanoseconds, and no year 10000.
                return chosen.cast("string").to_pylist()
        chosen = chosen.toarray() if is_sparse(chosen) else chosen
        if chosen.dtype.kind == "S":
            return np.char.decode(chosen, "utf-8", "backslashreplace").tolist()
        # `tolist` would turn times in nanoseconds into integers.
        return (chosen.astype(str) if chosen.dtype.kind in "mM" else chosen).tolist()


def find_column(names: Collection[str], name: str) -> str:
    """Return the column of this name; failing that, the one that differs only in case."""
    if name in names:
        return name
    found = [own for own in names if own.strip().casefold() == str(name).strip().casefold()]
    if len(found) != 1:
        raise ValueError(f"there is no column named {name!r}; the columns are {listed(names)}")
    return found[0]


def take_rows(column: Any, rows: Rows) -> Any:
    return (
        column[rows] if isinstance(column, np.ndarray) or is_sparse(column) else column.take(rows)
    )


def is_arrow(column: Any) -> bool:
    return hasattr(column, "to_pylist")


def listed(names: Iterable[str]) -> str:
    """Join names, leaving out the middle of a long list."""
    names = list(names)
    if len(names) > _MOST_LISTED:
        half = _MOST_LISTED // 2
        names[half:-half] = [f"... {len(names) - _MOST_LISTED:,} more ..."]
    return ", ".join(names)


def joined(tables: list[Table]) -> Table:
    """Put tables one below another. Their columns may be spelled in another case."""
    first = tables[0]
    if len(tables) == 1:
        return first
    own_names = {name.casefold(): name for name in first.columns}
    for table in tables:
        respelled = {own_names.get(name.casefold(), name): c for name, c in table.columns.items()}
        if len(respelled) == len(table.columns):
            table.columns = respelled
        if odd := table.columns.keys() ^ first.columns.keys():
            raise ValueError(f"the shards differ in their columns: {listed(sorted(odd))}")
    return replace(
        first,
        columns={name: _stacked([t.columns[name] for t in tables]) for name in first.columns},
        decimal="," if any(table.decimal == "," for table in tables) else ".",
        lines=first.lines and [line for table in tables for line in table.lines or ()],
    )


def _stacked(parts: list[Any]) -> Any:
    if is_arrow(parts[0]):
        import pyarrow as pa

        pieces = [pa.table({"column": part}) for part in parts]
        return pa.concat_tables(pieces, promote_options="permissive")[0]
    if len(widths := {part.shape[1:] for part in parts}) > 1:
        raise ValueError(f"the shards differ in the shape of a row: {listed(map(str, widths))}")
    if is_sparse(parts[0]):
        from scipy.sparse import vstack

        return vstack(parts, format="csr")
    return np.concatenate(parts)
