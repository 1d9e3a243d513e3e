"""Decide which columns are the features, and make the matrix of them."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.tables.columns import as_numbers, as_vectors, kind_of, vector_length
from dpp_greedy.files.tables.table import Table, find_column, listed
from submodular.core.checks.arrays import read_only

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(ids?|uuid|guid)[\W_]?\d*|id[\W_].*|idx|index|key|#|sku|isbn"
    r"|(customer|doc|geo|item|movie|object|order|patient|product|record|sample|subject|user)id"
    r"|(zip|post|postal)[\W_]?code|zip|row[\W_]?(id|nr|num|number|index|names?)?"
    r"|unnamed: \d+(\.\d+)?|level_\d+|__index_level_\d+__)|.*[a-z]I[dD]"
)
# These may also be measurements ("acid", "NO", "wavenumber"), so the values decide.
_MAYBE_ID_NAME = re.compile(r".*(id|index|idx|key|code|number|num|nr|no)\.?", re.IGNORECASE)
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum)\b", re.IGNORECASE)
_FEWEST_COUNTED_ROWS = 5
# So many measurements seldom rise throughout, and so many more seldom lack a repeat.
_LONG_RISE, _LONG_WITHOUT_REPEATS = 12, 1000


def named_features(table: Table, asked: Iterable[str], option: str) -> list[str]:
    """Return the columns that the user has named with `option`."""
    names = [find_column(table.columns, name) for name in asked]
    if len(set(names)) < len(names):
        raise ValueError(f"{option} names a column twice")
    if not names:
        raise ValueError(f"{option} names no column")
    return names


def found_features(table: Table, taken: Collection[str], option: str) -> list[str]:
    """Return the one column of vectors, or else the numeric columns that are not ids.

    Where that is in doubt, the error asks the user to name them with `option`.
    """
    kinds = {
        name: kind_of(table, name)
        for name in table.columns
        if name not in taken and not is_id(table, name)
    }
    names = [name for name, kind in kinds.items() if kind == "vectors"]
    if len(names) > 1:
        raise ValueError(f"several columns hold vectors ({listed(names)}); choose with {option}")
    names = names or [name for name, kind in kinds.items() if kind == "numbers"]
    if not names:
        remedy = f"name some with {option}"
        if table.separator and len(table.columns) == 1:
            remedy = "pass the --separator"
        if option.startswith("--"):
            remedy += ", or embed one with --text-column"
        raise ValueError(
            f"none of the columns ({listed(table.columns)}) is a numeric feature; {remedy}"
        )
    return names if len(names) == 1 else _without_ids(table, names, option)


def is_id(table: Table, name: str) -> bool:
    return name in table.saved_index or _ID_NAME.fullmatch(name) is not None


def _without_ids(table: Table, names: list[str], option: str) -> list[str]:
    """Leave out what the values show to be ids, and ask about what may be."""
    keys = {name: key for name in names if (key := _distinct_whole_numbers(table, name)).size}
    rest = [n for n in names if n not in keys or not _numbers_the_rows(table, n, keys[n])] or names
    # If all the columns are like that, they are coordinates on a fine grid.
    if not keys.keys() >= set(rest):
        for name in rest:
            if name in keys and _may_be_ids(table, name, keys[name]):
                raise ValueError(
                    f"column {name!r} holds whole numbers that never repeat, so it may be an id; "
                    f"name the features, with or without it, with {option}"
                )
    return rest


def _distinct_whole_numbers(table: Table, name: str) -> NDArray[np.float64]:
    """Return the column if that is what it holds, and otherwise an empty array."""
    head = table.cells(name, np.arange(min(table.n, _FEWEST_COUNTED_ROWS)))
    whole = {str(cell) for cell in head if re.fullmatch(r"\s*-?\d+([.,]0+)?\s*", str(cell))}
    if len(whole) == _FEWEST_COUNTED_ROWS:
        numbers = as_numbers(table, name)
        if (numbers % 1 == 0).all() and np.diff(np.sort(numbers)).all():
            return numbers.astype(np.float64)
    return np.empty(0)


def _numbers_the_rows(table: Table, name: str, numbers: NDArray[np.float64]) -> bool:
    """Spot a row counter, shuffled or not, or a name such as "OrderNumber"."""
    if _MAYBE_ID_NAME.fullmatch(name):
        return True
    may_count = numbers.min() in (0, 1) or name == next(iter(table.columns))
    is_ordered = table.n >= _LONG_RISE or bool((np.diff(numbers) == 1).all())
    return may_count and is_ordered and np.ptp(numbers) == table.n - 1


def _may_be_ids(table: Table, name: str, numbers: NDArray[np.float64]) -> bool:
    """Spot keys that are sorted, packed more closely than chance allows, long, or placed first."""
    n, steps = table.n, np.diff(numbers)
    is_sorted = n >= _LONG_RISE and (steps.min() > 0 or steps.max() < 0)
    is_packed = n >= _LONG_WITHOUT_REPEATS or n * n > 10 * np.ptp(numbers)
    fewest, most = (len(f"{size:.0f}") for size in (abs(numbers).min(), abs(numbers).max()))
    is_long = fewest == most >= 6 or fewest >= 8
    is_first = name == next(iter(table.columns)) and most >= 4
    return bool(is_sorted or is_packed or ((is_long or is_first) and (numbers % 10).any()))


def feature_widths(table: Table, names: Iterable[str]) -> dict[str, int | None]:
    """Return the length of each column's vectors, or None for a column of single numbers."""
    return {
        name: vector_length(table, name) if kind_of(table, name) == "vectors" else None
        for name in names
    }


def feature_matrix(table: Table, widths: Mapping[str, int | None]) -> Any:
    """Put the columns side by side. A lone array is not copied."""
    parts = [
        as_numbers(table, name)[:, None] if width is None else as_vectors(table, name, width)
        for name, width in widths.items()
    ]
    X = parts[0] if len(parts) == 1 else read_only(np.vstack([part.T for part in parts]).T)
    if table.separator and _ends_with_totals(table, X):
        raise ValueError(f"the last row, {table.n - 1} (from 0), holds totals; delete it")
    return X


def _ends_with_totals(table: Table, X: Any) -> bool:
    """Spot a spreadsheet's row of totals, which would pass for the most unusual item."""
    last = [table.cells(name, np.array([table.n - 1]))[0] for name in table.columns]
    if table.n < 3 or not any(map(_TOTAL.match, last)):
        return False
    return bool((np.isclose(X[-1], X[:-1].sum(axis=0), rtol=1e-3, atol=0) & (X[-1] != 0)).any())
