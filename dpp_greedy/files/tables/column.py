"""A column as numbers, vectors or labels. A bad cell's error names its row and column."""

import functools
import re
from contextlib import suppress
from typing import Any, TypeAlias
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import Indices, as_real_array, is_sparse

# A chunked array of Arrow, a NumPy or CSR array, or a `RowSource`. A matrix holds vectors.
Values: TypeAlias = Any
Mask = NDArray[np.bool_]

NUMBER_TYPE = r"(u?int\d+|(half)?float|double)"
_EMPTY = r"|\[\]|-+|\.|\?|n/?a|<na>|nan|null|none|#.*[!?A]"
_NO_VALUE = re.compile(rf"{_EMPTY}|[-+]?inf(inity)?", re.IGNORECASE)
# Wider than what is read as a number, so that "$1,200" is an error and not a column of text.
_NUMBER_LIKE = re.compile(
    r"[-+−(]?[$€£]?\s?-?(\d+|\d{1,3}([,.'’\s]\d{3})+|(?=[.,]\d))([.,]\d*)?([eE][-+]?\d+)?\s?[-%€)]?"
)
# Also as Python prints NumPy's numbers and arrays, and tensors: "array([np.float32(0.5)])".
_VECTOR_LIKE = re.compile(r"(\w+\()?\[\s*(np\.\w+\()?[-+.\d][^\[\]]*\]([^\[\]]*\))?")
# A telephone number, a code, or more digits than a float holds.
_NOT_A_FLOAT = r"^(\+\d+|-?0\d+|-?\d{16,})$"
_MOST_GRADES = 12


class Column:
    """One column of a table.

    Attributes
    ----------
    kind : {"numbers", "vectors", "codes", "other"}
        What it mostly holds. Codes are such as 007, or digits that a file keeps as text although
        it has numbers elsewhere.
    """

    def __init__(
        self, name: str, values: Values, decimal: str | None, first_row: int, beside_numbers: bool
    ) -> None:
        self._is_arrow = is_arrow(values)
        if self._is_arrow and hasattr(values.type, "storage_type"):  # A tensor, say.
            values = values.cast(values.type.storage_type)
        self.name, self._values, self.n = name, values, length(values)
        self._decimal, self._first_row = decimal, first_row
        self._parsed: NDArray[Any] | None = None
        self.kind = self._kind(beside_numbers)

    def _kind(self, beside_numbers: bool) -> str:
        values = self._values
        if not self._is_arrow:
            kinds = {1: "numbers", 2: "vectors"} if values.dtype.kind in "fiubc" else {}
            return kinds.get(len(values.shape), "other")
        if values.null_count < self.n and re.fullmatch(NUMBER_TYPE, str(values.type)):
            return "numbers"
        import pyarrow.compute as pc

        if re.fullmatch(rf"\w*list<\w+: ({NUMBER_TYPE}|bool)( not null)?>.*", str(values.type)):
            return "vectors" if len(pc.list_flatten(values)) else "other"
        cells = self.cells(sampled_rows(self.n))
        votes = list(filter(None, map(kind_of_cell, cells)))
        votes = votes or list(filter(None, map(kind_of_cell, self.cells()))) or ["other"]
        if (kind := max(("numbers", "vectors", "other"), key=votes.count)) != "numbers":
            return kind
        if votes.count("other") >= 4 and self.categories(min(_MOST_GRADES, self.n // 2)):
            return "other"  # Such as 0, 1, 2 and 3+.
        if sum(isinstance(cell, str) and cell.strip().isdigit() for cell in cells) < len(votes):
            return "numbers"
        text = values.unique().cast("large_string")
        if beside_numbers and pc.all(pc.utf8_is_digit(text)).as_py():
            return "codes"
        return "codes" if _any_match(text, r"^\s*0\d+\s*$") else "numbers"

    def cells(self, rows: Indices | None = None) -> list[Any]:
        """Return some or all of the cells as Python values."""
        return cells_of(self._values if rows is None else take_rows(self._values, rows))

    def parsed(self) -> NDArray[Any]:
        """Return the numbers unchecked, with NaN for any cell that is none."""
        if self._parsed is None:
            self._parsed = _parse(self._values, self._decimal) if self._is_arrow else self._values
        return self._parsed

    def numbers(self, *, may_be_empty: bool = False) -> NDArray[Any]:
        """Return a finite number for each row, or NaN for an empty cell where that is allowed."""
        if len(self.parsed().shape) != 1:
            raise ValueError(f"column {self.name!r} must hold one number in each row")
        numbers = as_real_array(self.parsed(), f"column {self.name!r}")
        is_good = np.isfinite(numbers)
        if may_be_empty and not is_good.all():
            is_good[~is_good] = self.empty_cells(np.flatnonzero(~is_good))
        self.require(is_good, "a finite number")
        return numbers

    def has_fractions(self) -> bool:
        numbers = self.parsed()[sampled_rows(self.n, 1000)].real
        return bool(np.any(numbers[np.isfinite(numbers)] % 1))

    def empty_cells(self, rows: Indices | None = None) -> Mask:
        """Say which of these rows, or of all, hold nothing or a word for it such as "NA"."""
        rows = np.arange(self.n) if rows is None else rows
        if not self._is_arrow:
            return self._values[rows] != self._values[rows]
        if self.kind == "numbers" and np.isfinite(self.parsed()[rows]).all():
            return np.zeros(len(rows), bool)
        import pyarrow.compute as pc

        if "list" in str((cells := self._values.take(rows)).type):
            return pc.list_value_length(cells).fill_null(0).to_numpy() == 0
        text = cells.cast("large_string")
        return pc.match_substring_regex(text, rf"(?i)^\s*({_EMPTY})\s*$").fill_null(True).to_numpy()

    def categories(self, most: int) -> tuple[list[str], Indices] | None:
        """Return the sorted labels and each row's place among them, which is −1 if it is empty.

        Return None for more than `most` labels, and for cells such as dates, which are no labels.
        """
        values, plain = self._values, rf"(dictionary<values=)?((large_)?string|bool|{NUMBER_TYPE})"
        if not self._is_arrow:
            spellings, codes = np.unique(values, return_inverse=True)
        elif re.match(plain, str(values.type)):
            encoded = values.cast("large_string").fill_null("").combine_chunks().dictionary_encode()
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

    def is_category(self, most: int) -> bool:
        """Say whether it holds a few labels, which repeat."""
        found = self.categories(most) if self.kind in ("other", "codes") else None
        return found is not None and 2 <= len(found[0]) <= self.n / 2

    def labels(self) -> list[str]:
        """Return each cell as text, without the spaces around it. None may be empty."""
        texts = ["" if cell is None or cell != cell else str(cell).strip() for cell in self.cells()]
        self.require(np.array(list(map(bool, texts))), "text")
        return [normalize("NFC", text) for text in texts]

    def width(self) -> int | None:
        """Return how many numbers most of the vectors hold, or None for single values."""
        if self.kind != "vectors":
            return None
        if not self._is_arrow:
            return self._values.shape[1]
        sizes = _as_lists(self._values.take(sampled_rows(self.n)))[1]
        return max(1, int(np.bincount(sizes).argmax()))

    def vectors(self, width: int, *, may_be_empty: bool = False) -> Values:
        """Return a matrix with a row for each cell, which is a list or text such as "[1, 2]"."""
        values = self._values
        if not self._is_arrow:  # The solvers check it, in a pass that they make anyway.
            is_array = type(values) is np.ndarray
            return as_real_array(values, f"array {self.name!r}") if is_array else values
        import pyarrow.compute as pc

        lists, sizes = _as_lists(values)
        is_whole, expected = sizes == width, f"a vector of {width} numbers"
        if may_be_empty and not is_whole.all():
            self.require(is_whole | self.empty_cells(), expected)
            matrix = np.full((self.n, width), np.nan)
            matrix[is_whole] = _parse(pc.list_flatten(lists.filter(is_whole))).reshape(-1, width)
            return matrix
        self.require(is_whole, expected)
        matrix = _parse(pc.list_flatten(lists)).reshape(-1, width)
        if not (may_be_empty or np.isfinite(matrix).all()):
            self.require(np.isfinite(matrix).all(axis=1), "a vector of finite numbers")
        return matrix

    def typed(self) -> Values:
        """Return a column of text as numbers or vectors, if that loses nothing."""
        import pyarrow as pa
        import pyarrow.compute as pc

        with suppress(ValueError):
            if width := self.width():
                return self.vectors(width)
            if self.kind == "numbers":
                text = pc.utf8_trim_whitespace(self._values)
                text = pc.if_else(pc.equal(text, ""), None, text)
                if pc.all(pc.match_substring_regex(text, r"^-?(0|[1-9]\d*)$")).as_py():
                    return text.cast("int64")
                numbers, is_empty = self.parsed(), text.is_null().to_numpy()
                if (np.isfinite(numbers) | is_empty).all() and not _any_match(text, _NOT_A_FLOAT):
                    return pa.chunked_array([pa.array(numbers, mask=is_empty)])
        return self._values

    def require(self, is_good: Mask, expected: str, remedy: str = "") -> None:
        if is_good.all():
            return
        row = int(is_good.argmin())
        [cell] = self.cells(np.array([row]))
        text = "" if cell is None else str(cell).strip()
        if self._decimal and _NUMBER_LIKE.fullmatch(text):
            remedy = f"; write it plainly, with {self._decimal!r} before decimals (see --decimal)"
        raise ValueError(
            f"row {self._first_row + row} (from 0), column {self.name!r}: expected {expected}, "
            f"got {repr(text[:60]) if text else 'an empty cell'}{remedy}"
        )


def kind_of_cell(cell: object) -> str | None:
    """Return "numbers", "vectors" or "other", or None for a missing value."""
    if _NUMBER_LIKE.fullmatch(text := str(cell).strip()):
        return "numbers"
    if _NO_VALUE.fullmatch(text):
        return None
    return "vectors" if _VECTOR_LIKE.fullmatch(text) else "other"


@functools.lru_cache(8)
def sampled_rows(n: int, count: int = 40) -> Indices:
    return np.linspace(0, n - 1, min(n, count)).round().astype(np.int64)


def is_arrow(values: Values) -> bool:
    return hasattr(values, "to_pylist")


def length(values: Values) -> int:
    return values.shape[0] if hasattr(values, "shape") else len(values)


def take_rows(values: Values, rows: Indices) -> Values:
    is_indexed = isinstance(values, np.ndarray) or is_sparse(values)
    return values[rows] if is_indexed else values.take(rows)


def cells_of(values: Values) -> list[Any]:
    if is_arrow(values):
        try:
            return values.to_pylist()
        except (OverflowError, ValueError):  # Python has no nanoseconds, and no year 10000.
            return values.cast("string").to_pylist()
    values = values.toarray() if is_sparse(values) else values
    if values.dtype.kind == "S":
        return np.char.decode(values, "utf-8", "backslashreplace").tolist()
    # `tolist` would turn times in nanoseconds into integers.
    return (values.astype(str) if values.dtype.kind in "mM" else values).tolist()


def _as_lists(cells: Values) -> tuple[Values, Indices]:
    """Return the cells as lists, and their lengths."""
    import pyarrow.compute as pc

    if "list" not in str(cells.type):
        if pc.any(pc.match_substring(cells, ")")).as_py():
            cells = pc.replace_substring_regex(cells, r"[\w.]+\(|\][^\]]*$|\)", "")
        inside = pc.utf8_trim(cells, "[] \t\r\n")
        inside = pc.replace_substring_regex(inside, r",\s*,", ",?,")  # An empty entry still counts.
        cells = pc.utf8_split_whitespace(pc.replace_substring(inside, ",", " "))
    return cells, pc.list_value_length(cells).fill_null(0).to_numpy()


def _parse(cells: Values, decimal: str | None = None) -> NDArray[Any]:
    """Convert an Arrow array, with NaN for whatever is not a number."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        return cells.to_numpy()
    if pa.types.is_boolean(cells.type):
        return cells.cast(pa.uint8()).to_numpy()
    if pa.types.is_nested(cells.type):
        return np.full(len(cells), np.nan)
    text = cells if pa.types.is_string(cells.type) else cells.cast(pa.large_string())
    if decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    try:
        return text.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        text = pc.replace_substring(pc.utf8_trim_whitespace(text), "−", "-")
        valid = pc.match_substring_regex(text, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
        return pc.if_else(valid, text, None).cast(pa.float64()).to_numpy()


def _any_match(text: Values, pattern: str) -> bool:
    import pyarrow.compute as pc

    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())
