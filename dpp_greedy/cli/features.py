"""Decide which columns are the features, and make the matrix of them."""

import re
import sys
from collections.abc import Collection
from typing import Any

import numpy as np

from dpp_greedy.cli.columns import as_labels, as_numbers, as_vectors, kind_of
from dpp_greedy.cli.messages import listed, say
from dpp_greedy.cli.table import Table
from dpp_greedy.extras import needing_extra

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


def feature_names(table: Table, asked: str | None, taken: Collection[str]) -> list[str]:
    """Return the columns in `--columns`; without it, choose them and say which they are."""
    if asked is not None:
        names = [table.find(name) for name in asked.split(",")]
        if len(set(names)) < len(names):
            raise ValueError("--columns names a column twice")
        return names
    kinds = {
        name: kind_of(table, name)
        for name in table.columns
        if name not in taken and not is_id(table, name)
    }
    names = [name for name, kind in kinds.items() if kind == "vectors"]
    if len(names) > 1:
        raise ValueError(f"several columns hold vectors ({listed(names)}); choose with --columns")
    names = names or [name for name, kind in kinds.items() if kind == "numbers"]
    if not names:
        is_unsplit = table.separator and len(table.columns) == 1
        raise ValueError(
            f"none of the columns ({listed(table.columns)}) is a numeric feature; "
            f"{'pass the --separator' if is_unsplit else 'name some with --columns'}, "
            "or embed one with --text-column"
        )
    if len(names) > 1:
        names = [name for name in names if not _numbers_the_rows(table, name)] or names
    used = {*names, *taken}
    rest = [name for name in table.columns if name not in used]
    say(f"using columns: {listed(names)}" + (f"; left out: {listed(rest)}" if rest else ""))
    return names


def is_id(table: Table, name: str) -> bool:
    return name in table.saved_index or _ID_NAME.fullmatch(name) is not None


def _numbers_the_rows(table: Table, name: str) -> bool:
    """Spot a row counter, or distinct whole numbers under a name such as "OrderNumber"."""
    if table.n < _FEWEST_COUNTED_ROWS:
        return False
    head = table.cells(name, np.arange(_FEWEST_COUNTED_ROWS))
    if not all(re.fullmatch(r"\s*\d+([.,]0+)?\s*", str(cell)) for cell in head):
        return False
    numbers = as_numbers(table, name)
    if _MAYBE_ID_NAME.fullmatch(name):
        return bool((numbers % 1 == 0).all()) and len(np.unique(numbers)) == table.n
    may_count = numbers[0] in (0, 1) or name == next(iter(table.columns))
    return may_count and bool((np.diff(numbers) == 1).all())


def feature_matrix(table: Table, names: list[str]) -> Any:
    """Put the columns side by side. A lone array is not copied."""
    parts = [
        as_vectors(table, name)
        if kind_of(table, name) == "vectors"
        else as_numbers(table, name)[:, None]
        for name in names
    ]
    X = parts[0] if len(parts) == 1 else np.hstack(parts)
    if table.separator and _ends_with_totals(table, X):
        raise ValueError(f"the last row, {table.n - 1} (from 0), holds totals; delete it")
    return X


def _ends_with_totals(table: Table, X: Any) -> bool:
    """Spot a spreadsheet's row of totals, which would pass for the most unusual item."""
    last = [table.cells(name, np.array([table.n - 1]))[0] for name in table.columns]
    if table.n < 3 or not any(map(_TOTAL.match, last)):
        return False
    return bool((np.isclose(X[-1], X[:-1].sum(axis=0), rtol=1e-3, atol=0) & (X[-1] != 0)).any())


def embed(table: Table, name: str, model: str, progress: bool | None) -> Any:
    """Embed a column of text. Equal texts are embedded once, so that their rows are equal."""
    texts = as_labels(table, name)
    with needing_extra("text", "--text-column"):
        from sentence_transformers import SentenceTransformer

    positions = {text: position for position, text in enumerate(dict.fromkeys(texts))}
    say(f"embedding {len(positions):,} texts with {model}")
    show = sys.stderr.isatty() if progress is None else progress
    vectors = SentenceTransformer(model).encode(list(positions), show_progress_bar=show)
    return vectors[[positions[text] for text in texts]]
