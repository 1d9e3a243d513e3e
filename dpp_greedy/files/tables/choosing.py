"""Decide which of a table's columns are the features."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

import numpy as np

from dpp_greedy.files.tables.column import Column, sampled_rows
from dpp_greedy.files.tables.ids import has_id_name, is_id, without_ids
from dpp_greedy.files.tables.table import Table, find_column, listed
from submodular.core.kernels.scales import looks_like_embeddings

CLASS_NAME = r"(?i)(.*[\W_])?(class|label|target)(e?s)?|(class|label)[\W_]?(name|text)|y"
PROSE_NAME = r"(?i)(.*[\W_])?(text|sentence|review|comment|prompt|question|body|description)s?"
# As text these are categories like any other. As numbers they are codes, in no order.
CODE_NAME = r"(?i)type|category|species|variety|cultivar|cluster|group|outcome|diagnosis|fold|split"
_AXIS = r"(?i)(.*[\W_])?[xz]"
_TIME_NAME = r"(?i)(.*[\W_])?(year|time|day|date|timestamp)"
_MOST_CATEGORIES = 30
_FEWEST_EMBEDDING_COLUMNS = 16


def named_columns(
    table: Table, asked: str | Iterable[str], option: str, taken: Collection[str] = ()
) -> list[str]:
    """Return the columns that the user has named with `option`. A pattern passes over `taken`."""
    names: list[str] = []
    for name in [asked] if isinstance(asked, str) else map(str, asked):
        if name not in table.columns and re.search(r"[*?\[]", name):
            pattern = name.strip().casefold()
            found = [own for own in table.columns if fnmatchcase(own.casefold(), pattern)]
            found = found or [find_column(table.columns, name)]
            names += [own for own in found if own not in taken and own not in names]
        elif (own := find_column(table.columns, name)) in names:
            raise ValueError(f"{option} names a column twice")
        else:
            names.append(own)
    return names


def found_features(
    table: Table, taken: Collection[str], option: str, *, categories: bool = True
) -> list[str]:
    """Return the one column of vectors, or else the measurements and the categories.

    Where that is in doubt, the error asks the user to name them with `option`.
    """
    roles = {name: role_of(table, name) for name in table.columns if name not in taken}
    if vectors := _lone_vectors(roles, option):
        return vectors
    numbers = [name for name, role in roles.items() if role == "numbers"]
    times = [name for name in numbers if re.fullmatch(_TIME_NAME, name)]
    numbers = without_ids(table, numbers, option, spared=times)
    measured = [table[name] for name in numbers]
    for name, role in roles.items():
        if role in ("prose", "other") and _is_mostly_text(table[name], role, measured):
            how = f"with --text-column {name}" if option == "--columns" else "and pass the vectors"
            raise ValueError(
                f"column {name!r} holds text, and little else tells the rows apart; embed it "
                f"{how}, or name the features with {option}"
            )
    found = [name for name, role in roles.items() if role == "category" and categories]
    if found and are_embeddings(measured):
        return numbers
    used = {*numbers, *found}
    return _required([name for name in roles if name in used], table, option)


def released_features(table: Table, taken: Collection[str], option: str) -> list[str]:
    """Return the columns that release 0.1 took. Its checkpoints were made of them."""
    others = [name for name in table.columns if name not in taken and not has_id_name(table, name)]
    kinds = {name: table[name].kind for name in others}
    numbers = [name for name, kind in kinds.items() if kind == "numbers"]
    names = _lone_vectors(kinds, option) or without_ids(table, numbers, option)
    return _required(names, table, option)


def role_of(table: Table, name: str) -> str:
    """Return "id", "class", "vectors", "numbers", "category", "prose", "empty" or "other"."""
    if is_id(table, name):
        return "id"
    if (column := table[name]).kind in ("vectors", "codes"):
        return "vectors" if column.kind == "vectors" else "other"
    if _is_class(table, column):
        return "class"
    if column.kind == "other":
        words = [len(re.findall(r"[^\W\d]\S*", cell)) for cell in _sampled_text(column)] or [0]
        if np.median(words) > 4 or (re.fullmatch(PROSE_NAME, name) and words[0]):
            return "prose"
        if not column.is_category(_MOST_CATEGORIES):
            return "prose" if np.median(words) > 2 else "other"
    if column.empty_cells(sampled_rows(table.n, 1000)).mean() >= 0.5:
        return "empty"
    return "numbers" if column.kind == "numbers" else "category"


def are_embeddings(columns: list[Column]) -> bool:
    """Say whether numeric columns are the parts of one signed vector, and not measurements."""
    if len(columns) < _FEWEST_EMBEDDING_COLUMNS:
        return False
    rows = np.column_stack([column.parsed()[:256].real for column in columns])
    rows = rows[np.isfinite(rows).all(axis=1)]
    return np.count_nonzero(rows < 0) > rows.size / 10 and looks_like_embeddings(rows)


def _is_class(table: Table, column: Column) -> bool:
    is_y = (name := column.name).casefold() == "y"
    if is_y and (len(table.columns) < 3 or any(re.fullmatch(_AXIS, n) for n in table.columns)):
        return False
    if column.kind != "numbers":
        return re.fullmatch(CLASS_NAME, name) is not None
    if not (re.fullmatch(CLASS_NAME, name) or re.fullmatch(CODE_NAME, name)):
        return False
    may_be_amount = is_y or re.fullmatch(r"(?i).*[\W_]targets?", name)  # Such as a sales target.
    most = min(table.n - 1, _MOST_CATEGORIES if may_be_amount else table.n)
    return not column.has_fractions() and column.categories(most) is not None


def _is_mostly_text(column: Column, role: str, numbers: list[Column]) -> bool:
    """Say whether a table is about this column's text, and its numbers only describe that."""
    are_counts = len(numbers) < 8 and not any(each.has_fractions() for each in numbers)
    if role == "prose":
        is_named = column.name.casefold() in ("text", "sentence")
        return are_counts or len(numbers) < (4 if is_named else 2)
    is_rating = are_counts and len(numbers) == 1 and numbers[0].categories(column.n // 2)
    return bool(is_rating) and any(re.search(r"[^\W\d]", cell) for cell in _sampled_text(column))


def _sampled_text(column: Column) -> list[str]:
    cells = column.cells(sampled_rows(column.n))
    return [cell for cell in cells if isinstance(cell, str) and cell.strip()]


def _lone_vectors(kinds: dict[str, str], option: str) -> list[str]:
    names = [name for name, kind in kinds.items() if kind == "vectors"]
    if len(names) > 1:
        raise ValueError(f"several columns hold vectors ({listed(names)}); choose with {option}")
    return names


def _required(names: list[str], table: Table, option: str) -> list[str]:
    if names:
        return names
    remedy = f"name some with {option}"
    if table.separator and len(table.columns) == 1:
        remedy = "pass the --separator"
    if option == "--columns":
        remedy += ", or embed one with --text-column"
    raise ValueError(f"none of the columns ({listed(table.columns)}) is a feature; {remedy}")
