"""A file's contents, whatever its format."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpp_greedy.files.tables.column import NUMBER_TYPE, Column, Values, is_arrow, length, take_rows
from submodular.core.checks.arrays import Indices, is_sparse

_MOST_LISTED = 12


@dataclass
class Table:
    """Named columns of one length. `table[name]` reads one, whose name may be in any case."""

    columns: dict[str, Values]
    separator: str | None = None  # For delimited text, whose cells are held as they were typed.
    decimal: str | None = None
    lines: list[str] | None = None  # For JSON Lines, each record as it was written.
    saved_index: tuple[str, ...] = ()  # What the file itself declares to be a row index.
    first_row: int = 0  # Where these rows start in their file.

    def __post_init__(self) -> None:
        self.n = length(next(iter(self.columns.values()), ()))
        types = {str(each.type if is_arrow(each) else each.dtype) for each in self.columns.values()}
        self._has_numbers = any(re.search(rf"(?<!indices=)\b{NUMBER_TYPE}", t) for t in types)
        self._read: dict[str, Column] = {}

    def __getitem__(self, name: str) -> Column:
        if (name := find_column(self.columns, name)) not in self._read:
            facts = self.decimal, self.first_row, self._has_numbers
            self._read[name] = Column(name, self.columns[name], *facts)
        return self._read[name]

    @property
    def head(self) -> "Table":
        """This and `read` let it stand for `ParquetFiles`."""
        return self

    def read(self, names: Sequence[str]) -> "Table":
        return self

    def take(self, rows: Indices, names: Sequence[str] | None = None) -> "Table":
        columns = {name: take_rows(self.columns[name], rows) for name in names or self.columns}
        return replace(self, columns=columns, lines=self.lines and [self.lines[i] for i in rows])


def find_column(names: Collection[str], name: str) -> str:
    """Return the column of this name; failing that, the one that differs only in case."""
    if name in names:
        return name
    found = [own for own in names if own.strip().casefold() == str(name).strip().casefold()]
    if len(found) != 1:
        raise ValueError(f"there is no column named {name!r}; the columns are {listed(names)}")
    return found[0]


def require_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise ValueError(f"two columns are named {max(names, key=names.count)!r}")


def odd_columns(ours: Iterable[str], theirs: Iterable[str]) -> str:
    """List the names that only one side has, in whatever case."""
    left, right = ({name.casefold(): name for name in names} for names in (ours, theirs))
    return listed(sorted((left | right)[key] for key in left.keys() ^ right.keys()))


def listed(names: Iterable[str]) -> str:
    """Join names, leaving out the middle of a long list."""
    names = list(names)
    if len(names) > _MOST_LISTED:
        half = _MOST_LISTED // 2
        names[half:-half] = [f"... {len(names) - _MOST_LISTED:,} more ..."]
    return ", ".join(names)


def joined(tables: list[Table]) -> Table:
    """Put tables one below another. Their columns may be spelled in another case."""
    first, *others = tables
    if not others:
        return first
    for odd in filter(None, (odd_columns(first.columns, table.columns) for table in others)):
        raise ValueError(f"the shards differ in their columns: {odd}")
    return replace(
        first,
        columns={
            name: _stacked([table.columns[find_column(table.columns, name)] for table in tables])
            for name in first.columns
        },
        decimal="," if any(table.decimal == "," for table in tables) else first.decimal,
        lines=first.lines and [line for table in tables for line in table.lines or ()],
    )


def _stacked(parts: list[Values]) -> Values:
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
