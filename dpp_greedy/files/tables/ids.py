"""Tell ids from measurements, by their names and by their values."""

import re
from collections.abc import Collection

import numpy as np

from dpp_greedy.files.tables.column import Column
from dpp_greedy.files.tables.table import Table
from submodular.core.checks.arrays import Floats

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
    if not has_id_name(table, name) or (column := table[name]).kind != "numbers":
        return has_id_name(table, name)
    is_level = name.casefold() in ("index", "key") and column.categories(table.n // 3)
    return not (is_level or column.has_fractions())


def without_ids(
    table: Table, names: list[str], option: str, spared: Collection[str] = ()
) -> list[str]:
    """Leave out what the values show to be ids, and ask about what may be."""
    if len(names) < 2:
        return names
    keys = {n: key for n in names if n not in spared and (key := _distinct_wholes(table[n])).size}
    first = next(iter(table.columns))
    rest = [n for n in names if n not in keys or not _count_rows(n, keys[n], n == first)] or names
    # If all the columns are like that, they are coordinates on a fine grid.
    measured = [table[name] for name in rest if name not in keys]
    for name in rest:
        is_doubtful = measured and name in keys and _may_be_ids(keys[name], name == first)
        if is_doubtful and not any(_go_together(keys[name], other) for other in measured):
            raise ValueError(
                f"column {name!r} holds whole numbers that never repeat, so it may be an id; "
                f"name the features, with or without it, with {option}"
            )
    return rest


def _go_together(numbers: Floats, other: Column) -> bool:
    """A population rises with prices and output, where an id tells nothing of its row."""
    values = other.numbers(may_be_empty=True)
    pair = np.array([numbers, values])[:, np.isfinite(values)]
    with np.errstate(all="ignore"):
        return pair.shape[1] >= _LONG_RISE and abs(np.corrcoef(pair)[0, 1]) > 0.9


def _distinct_wholes(column: Column) -> Floats:
    """Return the column if it holds whole numbers that never repeat, or else an empty array."""
    head = column.parsed()[:_FEWEST_COUNTED_ROWS].real.tolist()
    if len({number for number in head if number % 1 == 0}) == _FEWEST_COUNTED_ROWS:
        numbers = column.numbers(may_be_empty=True)
        if (numbers % 1 == 0).all() and np.diff(np.sort(numbers)).all():
            return numbers.astype(np.float64)
    return np.empty(0)


def _count_rows(name: str, numbers: Floats, is_first: bool) -> bool:
    """Spot a row counter, shuffled or not, or a name such as "OrderNumber"."""
    is_ordered = len(numbers) >= _LONG_RISE or (np.diff(numbers) == 1).all()
    counts = (is_first or numbers.min() in (0, 1)) and np.ptp(numbers) == len(numbers) - 1
    return bool(re.fullmatch(_MAYBE_ID_NAME, name) or (counts and is_ordered))


def _may_be_ids(numbers: Floats, is_first: bool) -> bool:
    """Spot keys that are sorted, packed more closely than chance allows, long, or placed first."""
    n, steps = len(numbers), np.diff(numbers)
    is_sorted = n >= _LONG_RISE and (steps.min() > 0 or steps.max() < 0)
    is_packed = n >= _LONG_WITHOUT_REPEATS or n * n > 10 * np.ptp(numbers)
    fewest, most = (len(f"{size:.0f}") for size in (abs(numbers).min(), abs(numbers).max()))
    is_long = fewest == most >= 6 or fewest >= 8 or (is_first and most >= 4)
    return bool(is_sorted or is_packed or (is_long and (numbers % 10).any()))
