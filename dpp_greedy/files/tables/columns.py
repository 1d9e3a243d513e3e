"""Read a column as numbers, vectors or labels. A bad cell's error names its row and column."""

import re
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.tables.table import Rows, Table, is_arrow, take_rows
from submodular.core.checks.arrays import as_real_array

_EMPTY = r"|\[\]|-+|\.|\?|n/?a|<na>|nan|null|none|#.*[!?A]"
_NO_VALUE = re.compile(rf"{_EMPTY}|[-+]?inf(inity)?", re.IGNORECASE)
# Wider than what is read as a number, so that "$1,200" is an error and not a column of text.
_NUMBER_LIKE = re.compile(
    r"[-+−(]?[$€£]?\s?-?(\d{1,3}([,.'’\s]\d{3})+|\d+|(?=[.,]\d))([.,]\d*)?([eE][-+]?\d+)?\s?[-%€)]?"
)
# Also as Python prints NumPy's numbers and arrays, and tensors: "array([np.float32(0.5)])".
_VECTOR_LIKE = re.compile(r"(\w+\()?\[\s*(np\.\w+\()?[-+.\d][^\[\]]*\]([^\[\]]*\))?")
# A telephone number, a code, or more digits than a float holds.
_NOT_A_FLOAT = r"^(\+\d+|-?0\d+|-?\d{16,})$"


def kind_of(table: Table, name: str) -> str:
    """Say what a column mostly holds: "numbers", "vectors", "codes" such as 007, or "other"."""
    if name not in table.kinds:
        table.kinds[name] = _voted_kind(table, name)
    return table.kinds[name]


def _voted_kind(table: Table, name: str) -> str:
    column = table.columns[name]
    if not is_arrow(column):
        kinds = {1: "numbers", 2: "vectors"} if column.dtype.kind in "fiubc" else {}
        return kinds.get(len(column.shape), "other")
    cells = table.cells(name, sampled_rows(table.n))
    votes = list(filter(None, map(kind_of_cell, cells)))
    if not votes:
        votes = list(filter(None, map(kind_of_cell, column.to_pylist())))
    kind = max(("numbers", "vectors", "other"), key=votes.count) if votes else "other"
    texts = [cell.strip() for cell in cells if isinstance(cell, str) and kind_of_cell(cell)]
    are_digits = kind == "numbers" and texts and all(map(str.isdigit, texts))
    return "codes" if are_digits and _holds_codes(table, column) else kind


def sampled_rows(n: int, count: int = 40) -> Rows:
    return np.linspace(0, n - 1, min(n, count)).round().astype(np.int64)


def _holds_codes(table: Table, column: Any) -> bool:
    """Digits are codes if any has a leading zero, or if they are text where numbers are not."""
    import pyarrow.compute as pc

    text = column.cast("large_string")
    types = (str(each.type if is_arrow(each) else each.dtype) for each in table.columns.values())
    has_numbers = any(re.search(r"(?<!indices=)\b(u?int\d|(half)?float|double)", t) for t in types)
    if has_numbers and pc.all(pc.utf8_is_digit(text)).as_py():
        return True
    return pc.any(pc.match_substring_regex(text, r"^\s*0\d+\s*$")).as_py()


def kind_of_cell(cell: Any) -> str | None:
    """Return "numbers", "vectors" or "other", or None for a missing value."""
    if isinstance(cell, list) and cell:
        return "vectors" if isinstance(cell[0], int | float) else "other"
    text = str(cell).strip()
    if _NO_VALUE.fullmatch(text):
        return None
    if _NUMBER_LIKE.fullmatch(text):
        return "numbers"
    return "vectors" if _VECTOR_LIKE.fullmatch(text) else "other"


def as_numbers(table: Table, name: str, *, may_be_empty: bool = False) -> NDArray[Any]:
    """Return one finite number for each row, or NaN for an empty cell where that is allowed."""
    column = table.columns[name]
    numbers = _parse(column, table.decimal) if is_arrow(column) else column
    if len(numbers.shape) != 1:
        raise ValueError(f"column {name!r} must hold one number in each row")
    numbers = as_real_array(numbers, f"column {name!r}")
    is_good = np.isfinite(numbers)
    if may_be_empty and not is_good.all():
        is_good[~is_good] = empty_cells(table, name, np.flatnonzero(~is_good))
    require_cells(is_good, table, name, "a finite number")
    return numbers


def has_fractions(table: Table, name: str) -> bool:
    """Judge a column of numbers from a sample, whatever else it holds."""
    cells = take_rows(table.columns[name], sampled_rows(table.n, 1000))
    numbers = _parse(cells, table.decimal) if is_arrow(cells) else cells.real
    return bool(np.any(numbers[np.isfinite(numbers)] % 1))


def empty_cells(table: Table, name: str, rows: Rows) -> NDArray[np.bool_]:
    """Say which of these rows hold nothing, or a word for it such as "NA"."""
    cells = take_rows(table.columns[name], rows)
    if not is_arrow(cells):
        return cells != cells
    import pyarrow.compute as pc

    if "list" in str(cells.type):
        return pc.list_value_length(cells).fill_null(0).to_numpy() == 0
    pattern = rf"(?i)^\s*({_EMPTY})\s*$"
    return pc.match_substring_regex(cells.cast("large_string"), pattern).fill_null(True).to_numpy()


def categories_of(table: Table, name: str, most: int) -> tuple[list[str], Rows] | None:
    """Return a column's sorted labels and each row's place among them, which is −1 if it is empty.

    Return None for more than `most` labels, and for cells such as dates, which are no labels.
    """
    column = table.columns[name]
    if not is_arrow(column):
        spellings, codes = np.unique(column, return_inverse=True)
    elif re.match(
        r"(dictionary<values=)?((large_)?string|bool|u?int|double|float)", str(column.type)
    ):
        encoded = column.cast("large_string").fill_null("").combine_chunks().dictionary_encode()
        spellings, codes = encoded.dictionary, encoded.indices.to_numpy()
    else:
        return None
    if len(spellings) > 4 * most:
        return None
    # Case, Unicode form, spacing and a full stop make no new label.
    texts = [normalize("NFKC", str(spelling)).casefold() for spelling in spellings]
    texts = [" ".join(text.split()).removesuffix(".") for text in texts]
    labels = sorted({text for text in texts if not re.fullmatch(_EMPTY, text, re.IGNORECASE)})
    places = {label: place for place, label in enumerate(labels)}
    codes = np.array([places.get(text, -1) for text in texts], np.int64)[codes]
    return (labels, codes) if len(labels) <= most else None


def vector_length(table: Table, name: str) -> int:
    """Return how many numbers most of a column's cells hold."""
    column = table.columns[name]
    if not is_arrow(column):
        return column.shape[1]
    return max(1, int(np.bincount(_as_lists(column.take(sampled_rows(table.n)))[1]).argmax()))


def as_vectors(table: Table, name: str, size: int, *, may_be_empty: bool = False) -> Any:
    """Return a matrix with a row for each cell, which is a list or text such as "[1, 2]"."""
    column = table.columns[name]
    if not is_arrow(column):  # The solvers check it, in a pass that they make anyway.
        return as_real_array(column, f"array {name!r}") if type(column) is np.ndarray else column
    import pyarrow.compute as pc

    column, sizes = _as_lists(column)
    is_whole = sizes == size
    if may_be_empty and not is_whole.all():
        is_empty = empty_cells(table, name, np.arange(table.n))
        require_cells(is_whole | is_empty, table, name, f"a vector of {size} numbers")
        matrix = np.full((table.n, size), np.nan)
        matrix[is_whole] = _parse(pc.list_flatten(column.filter(is_whole)), ".").reshape(-1, size)
        return matrix
    require_cells(is_whole, table, name, f"a vector of {size} numbers")
    matrix = _parse(pc.list_flatten(column), ".").reshape(-1, size)
    if not may_be_empty:
        require_cells(np.isfinite(matrix).all(axis=1), table, name, "a vector of finite numbers")
    return matrix


def _as_lists(column: Any) -> tuple[Any, NDArray[Any]]:
    """Return the cells as lists, and their lengths."""
    import pyarrow.compute as pc

    if storage := getattr(column.type, "storage_type", None):  # A tensor, say.
        column = column.cast(storage)
    if "list" not in str(column.type):
        if pc.any(pc.match_substring(column, ")")).as_py():
            column = pc.replace_substring_regex(column, r"[\w.]+\(|\][^\]]*$|\)", "")
        inside = pc.utf8_trim(column, "[] \t\r\n")
        inside = pc.replace_substring_regex(inside, r",\s*,", ",?,")  # An empty entry still counts.
        column = pc.utf8_split_whitespace(pc.replace_substring(inside, ",", " "))
    return column, pc.list_value_length(column).fill_null(0).to_numpy()


def as_labels(table: Table, name: str) -> list[str]:
    """Return each cell as text, without the spaces around it. None may be empty."""
    cells = table.cells(name)
    labels = ["" if cell is None or cell != cell else str(cell).strip() for cell in cells]
    require_cells(np.array([bool(label) for label in labels]), table, name, "text")
    return [normalize("NFC", label) for label in labels]


def with_types(table: Table, name: str) -> Any:
    """Return a column of text as numbers or vectors, if that loses nothing."""
    import pyarrow as pa
    import pyarrow.compute as pc

    column, kind = table.columns[name], kind_of(table, name)
    with suppress(ValueError):
        if kind == "vectors":
            return as_vectors(table, name, vector_length(table, name))
        if kind == "numbers":
            text = pc.utf8_trim_whitespace(column)
            text = pc.if_else(pc.equal(text, ""), None, text)
            if pc.all(pc.match_substring_regex(text, r"^-?(0|[1-9]\d*)$")).as_py():
                return text.cast("int64")
            numbers, is_empty = _parse(text, table.decimal), text.is_null().to_numpy()
            is_lossy = pc.any(pc.match_substring_regex(text, _NOT_A_FLOAT)).as_py()
            if not is_lossy and (np.isfinite(numbers) | is_empty).all():
                return pa.chunked_array([pa.array(numbers, mask=is_empty)])
    return column


def _parse(cells: Any, decimal: str) -> NDArray[Any]:
    """Convert an Arrow array, with NaN for whatever is not a number."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        return cells.to_numpy()
    if pa.types.is_boolean(cells.type):
        return cells.cast(pa.uint8()).to_numpy()
    if pa.types.is_nested(cells.type):
        return np.full(len(cells), np.nan)
    text = cells.cast(pa.large_string())
    if decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    try:
        return text.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        text = pc.replace_substring(pc.utf8_trim_whitespace(text), "−", "-")
        valid = pc.match_substring_regex(text, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
        return pc.if_else(valid, text, None).cast(pa.float64()).to_numpy()


def require_cells(
    is_good: NDArray[np.bool_], table: Table, name: str, expected: str, remedy: str = ""
) -> None:
    if is_good.all():
        return
    row = int(is_good.argmin())
    [cell] = table.cells(name, np.array([row]))
    text = "" if cell is None else str(cell).strip()
    found = f"{text[:60]!r}" if text else "an empty cell"
    if table.separator and _NUMBER_LIKE.fullmatch(text):
        remedy = f"; write it plainly, with {table.decimal!r} before decimals (see --decimal)"
    row += table.first_row
    raise ValueError(
        f"row {row} (from 0), column {name!r}: expected {expected}, got {found}{remedy}"
    )
