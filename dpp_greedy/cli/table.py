"""The input file's contents, whatever its format."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.cli.messages import listed
from submodular.arrays import is_sparse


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
    """

    columns: dict[str, Any]
    separator: str | None = None
    decimal: str = "."
    lines: list[str] | None = None
    saved_index: tuple[str, ...] = ()

    @property
    def n(self) -> int:
        return max(map(length, self.columns.values()), default=0)

    def find(self, name: str) -> str:
        """Return the column of this name; failing that, the one that differs only in case."""
        if name in self.columns:
            return name
        found = [own for own in self.columns if own.strip().casefold() == name.strip().casefold()]
        if len(found) != 1:
            raise ValueError(
                f"there is no column named {name!r}; the columns are {listed(self.columns)}"
            )
        return found[0]

    def cells(self, name: str, rows: NDArray[np.int64]) -> list[Any]:
        """Return some of a column's cells as Python values."""
        column = self.columns[name]
        if is_arrow(column):
            return column.take(rows).to_pylist()
        chosen = column[rows].toarray() if is_sparse(column) else column[rows]
        if chosen.dtype.kind == "S":
            return np.char.decode(chosen, "utf-8", "backslashreplace").tolist()
        # `tolist` would turn times in nanoseconds into integers.
        return (chosen.astype(str) if chosen.dtype.kind in "mM" else chosen).tolist()


def is_arrow(column: Any) -> bool:
    return hasattr(column, "to_pylist")


def length(column: Any) -> int:
    return len(column) if is_arrow(column) else column.shape[0]
