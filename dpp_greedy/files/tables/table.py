"""A file's contents, whatever its format."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import is_sparse

_MOST_LISTED = 12


@dataclass
class Table:
    """Named columns of one length.

    Attributes
    ----------
    columns : dict
        Arrow arrays, NumPy arrays or a CSR array. A 2-D array is one column of vectors.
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
    """

    columns: dict[str, Any]
    separator: str | None = None
    decimal: str = "."
    lines: list[str] | None = None
    saved_index: tuple[str, ...] = ()
    first_row: int = 0

    @property
    def n(self) -> int:
        return max(map(length, self.columns.values()), default=0)

    def find(self, name: str) -> str:
        return find_column(self.columns, name)

    def take(self, rows: NDArray[np.int64]) -> "Table":
        """Return some rows as a table of their own."""
        columns = {n: c.take(rows) if is_arrow(c) else c[rows] for n, c in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines and [self.lines[i] for i in rows])

    def cells(self, name: str, rows: NDArray[np.int64]) -> list[Any]:
        """Return some of a column's cells as Python values."""
        column = self.columns[name]
        if is_arrow(column):
            try:
                return column.take(rows).to_pylist()
            except (OverflowError, ValueError):  # Python has no nanoseconds, and no year 10000.
                return column.take(rows).cast("string").to_pylist()
        chosen = column[rows].toarray() if is_sparse(column) else column[rows]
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


def is_arrow(column: Any) -> bool:
    return hasattr(column, "to_pylist")


def length(column: Any) -> int:
    return len(column) if is_arrow(column) else column.shape[0]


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
