"""Tell ids from measurements, by their names and by their values."""

import re
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.tables.columns import as_numbers, categories_of, has_fractions, kind_of
from dpp_greedy.files.tables.table import Table

ID_NAME = (
    r"(?i:(.*[\W_])?(ids?|identifier|uuid|guid)[\W_]?\d*|id[\W_].*|idx|index|key|#|sku|isbn"
    r"|(customer|doc|geo|item|movie|object|order|patient|product|record|sample|subject|user)id"
    r"|(zip|post|postal)[\W_]?code|zip|row[\W_]?(id|nr|num|number|index|names?)?"
    r"|unnamed: \d+(\.\d+)?|level_\d+|__index_level_\d+__)|.*[a-z]I[dD]"
)
# These may also be measurements ("acid", "NO", "wavenumber"), so the values decide.
_MAYBE_ID_NAME = r"(?i).*(id|index|idx|key|code|number|num|nr|no)\.?"
_FEWEST_COUNTED_ROWS = 5
# So many measurements seldom rise throughout, and so many more seldom lack a repeat.
_LONG_RISE, _LONG_WITHOUT_REPEATS = 12, 1000


def has_id_name(table: Table, name: str) -> bool:
    return name in table.saved_index or re.fullmatch(ID_NAME, name) is not None


def is_id(table: Table, name: str) -> bool:
    """Fractions are measurements under any name, and so is an "index" with few values."""
    if name in table.saved_index or name.startswith("Unnamed: "):
        return True
    if not has_id_name(table, name) or kind_of(table, name) != "numbers":
        return has_id_name(table, name)
    is_level = name.casefold() in ("index", "key") and categories_of(table, name, table.n // 3)
    return not (is_level or has_fractions(table, name))


def without_ids(
    table: Table, names: list[str], option: str, spared: Collection[str] = ()
) -> list[str]:
    """Leave out what the values show to be ids, and ask about what may be."""
    if len(names) < 2:
        return names
    judged = [name for name in names if name not in spared]
    keys = {name: key for name in judged if (key := _distinct_whole_numbers(table, name)).size}
    rest = [n for n in names if n not in keys or not _numbers_the_rows(table, n, keys[n])] or names
    # If all the columns are like that, they are coordinates on a fine grid.
    if measured := [name for name in rest if name not in keys]:
        for name in rest:
            is_doubtful = name in keys and _may_be_ids(table, name, keys[name])
            if is_doubtful and not any(_go_together(table, keys[name], n) for n in measured):
                raise ValueError(
                    f"column {name!r} holds whole numbers that never repeat, so it may be an id; "
                    f"name the features, with or without it, with {option}"
                )
    return rest


def _go_together(table: Table, numbers: NDArray[np.float64], other: str) -> bool:
    """A population rises with prices and output, where an id tells nothing of its row."""
    values = as_numbers(table, other, may_be_empty=True).astype(np.float64)
    pair = np.array([numbers, values])[:, np.isfinite(values)]
    with np.errstate(all="ignore"):
        return pair.shape[1] >= _LONG_RISE and abs(np.corrcoef(pair)[0, 1]) > 0.9


def _distinct_whole_numbers(table: Table, name: str) -> NDArray[np.float64]:
    """Return the column if that is what it holds, and otherwise an empty array."""
    head = table.cells(name, np.arange(min(table.n, _FEWEST_COUNTED_ROWS)))
    whole = {str(cell) for cell in head if re.fullmatch(r"\s*-?\d+([.,]0+)?\s*", str(cell))}
    if len(whole) == _FEWEST_COUNTED_ROWS:
        numbers = as_numbers(table, name, may_be_empty=True)
        if (numbers % 1 == 0).all() and np.diff(np.sort(numbers)).all():
            return numbers.astype(np.float64)
    return np.empty(0)


def _numbers_the_rows(table: Table, name: str, numbers: NDArray[np.float64]) -> bool:
    """Spot a row counter, shuffled or not, or a name such as "OrderNumber"."""
    if re.fullmatch(_MAYBE_ID_NAME, name):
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
