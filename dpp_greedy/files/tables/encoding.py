"""Make a matrix of a table's columns, in their own units."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.tables.choosing import are_embeddings
from dpp_greedy.files.tables.column import Mask, Values
from dpp_greedy.files.tables.table import Table
from submodular.core.checks.arrays import is_sparse, read_only

MISSING_RULES = ("fill", "skip", "error")
LATITUDE = r"(?i)(.*[\W_])?(lat|latitude)([\W_]deg)?"
LONGITUDE = r"(?i)(.*[\W_])?(lon|lng|long|longitude)([\W_]deg)?"
# A column that the user names may hold more categories than one that is found.
_MOST_CATEGORIES = 300
_HOW_TO_SKIP = "; to leave out such rows pass --missing skip, or missing='skip' to table_features"

Widths = Mapping[str, int | None]


def plain_matrix(table: Table, widths: Widths) -> Values:
    """Put columns of numbers and vectors side by side, as they are."""
    columns = [(table[name], width) for name, width in widths.items()]
    return _side_by_side([c.vectors(w) if w else c.numbers()[:, None] for c, w in columns])


@dataclass
class Encoding:
    """How columns become a matrix. It learns from the first table, and treats later ones alike.

    Attributes
    ----------
    widths : mapping
        The length of each column's vectors, or None for a column of single values.
    categories : list of str
        The columns that become one 0/1 column for each label, or a single one for two labels.
    """

    widths: Widths
    categories: list[str]
    _labels: dict[str, tuple[list[str], str]] = field(default_factory=dict)
    _fills: dict[str, float] = field(default_factory=dict)
    _crosses_date_line: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, names: list[str]) -> "Encoding":
        categories = [name for name in names if table[name].is_category(_MOST_CATEGORIES)]
        return cls({name: table[name].width() for name in names}, categories)

    def apply(self, table: Table, missing: str) -> tuple[Values, dict[str, Mask]]:
        """Return a matrix of every row, and the empty cells of each column that has any.

        Embeddings are never filled, since no part of one can be guessed.
        """
        parts, empty = [], {}
        for name, width in self.widths.items():
            if width is None:
                read = self._indicators if name in self.categories else self._numbers
                part, is_empty = read(table, name)
            else:
                part = table[name].vectors(width, may_be_empty=missing == "skip")
                is_empty = _rows_with_gaps(part) if missing == "skip" else np.zeros(0, bool)
            parts.append(part)
            if is_empty.any():
                empty[name] = is_empty
        numbers = [table[name] for name in self._fills]
        if empty and (missing == "error" or (missing == "fill" and are_embeddings(numbers))):
            name = min(empty, key=lambda name: empty[name].argmax())
            table[name].require(~empty[name], "a value", _HOW_TO_SKIP)
        matrix = _side_by_side(parts)
        if table.separator and _ends_with_totals(table, matrix):
            raise ValueError(f"the last row, {table.n - 1} (from 0), holds totals; delete it")
        return matrix, empty

    def _numbers(self, table: Table, name: str) -> tuple[NDArray[Any], Mask]:
        values = table[name].numbers(may_be_empty=True)
        is_empty = np.isnan(values)
        known = values[~is_empty] if is_empty.any() else values
        if name not in self._fills:
            if not len(known):
                table[name].require(~is_empty, "a finite number")
            sample = np.sort(known[:: 1 + len(known) // 2000])
            self._fills[name] = sample[len(sample) // 2]
            self._crosses_date_line[name] = _is_cut_by_date_line(table, name, sample)
        if len(known) < len(values):
            values = np.where(is_empty, self._fills[name], values)
        return (values % 360.0 if self._crosses_date_line[name] else values)[:, None], is_empty

    def _indicators(self, table: Table, name: str) -> tuple[NDArray[Any], Mask]:
        found, codes = table[name].categories(table.n) or ([], np.full(table.n, -1))
        if name not in self._labels:
            self._labels[name] = found, found[np.bincount(codes[codes >= 0]).argmax()]
        labels, commonest = self._labels[name]
        rows = np.array([*found, commonest])[:, None] == labels[len(labels) == 2 :]
        return rows.astype(np.uint8)[codes], codes < 0


def latitude_and_longitude(names: Collection[str]) -> list[str] | None:
    """Return those two columns, in that order, if their names leave no doubt."""
    found = [[name for name in names if re.fullmatch(each, name)] for each in (LATITUDE, LONGITUDE)]
    return [name for [name] in found] if list(map(len, found)) == [1, 1] else None


def _is_cut_by_date_line(table: Table, name: str, values: NDArray[Any]) -> bool:
    """Say whether longitudes lie much closer together when counted from 0° to 360°."""
    if not re.fullmatch(LONGITUDE, name) or np.abs(values).max() > 180:
        return False
    has_latitude = any(re.fullmatch(LATITUDE, other) for other in table.columns)
    return has_latitude and bool(2 * np.std(values % 360.0) < np.std(values))


def _rows_with_gaps(matrix: Values) -> Mask:
    if is_sparse(matrix):
        return np.zeros(0, bool)
    blocks = [(0, matrix)] if isinstance(matrix, np.ndarray) else matrix.blocks()
    return np.concatenate([np.isnan(block).any(axis=1) for _, block in blocks])


def _side_by_side(parts: list[Values]) -> Values:
    """A lone array is not copied."""
    return parts[0] if len(parts) == 1 else read_only(np.vstack([part.T for part in parts]).T)


def _ends_with_totals(table: Table, X: NDArray[Any]) -> bool:
    """Spot a spreadsheet's row of totals, which would pass for the most unusual item."""
    last = [column[-1].as_py() for column in table.columns.values()]
    if table.n < 3 or not any(re.match(r"(?i)\s*(grand )?(totals?|sum)\b", cell) for cell in last):
        return False
    # The sums may lack cells that have been filled.
    return bool((np.isclose(X[-1], X[:-1].sum(axis=0), rtol=0.2, atol=0) & (X[-1] != 0)).any())
