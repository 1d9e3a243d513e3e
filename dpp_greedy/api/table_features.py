"""`table_features`: the matrix that the command makes of a table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.frames import as_table, is_frame
from dpp_greedy.files.sources import RowSource
from dpp_greedy.files.sources.features import read_features
from dpp_greedy.files.sources.opening import parquet_files
from dpp_greedy.files.tables.choosing import named_columns
from dpp_greedy.files.tables.encoding import MISSING_RULES
from submodular.core.checks.arguments import as_choice, as_flag
from submodular.core.kernels.scales import looks_like_embeddings

# Rows so many deviations from the origin point one way, as no embeddings do.
_OFFSET = 20


class _MatrixAndColumns(NamedTuple):
    matrix: NDArray[Any]
    columns: list[str]


class TableFeatures(_MatrixAndColumns):
    """A table's features. It unpacks as `matrix, columns`.

    Attributes
    ----------
    matrix : (n, d) array
        A column for each measurement, and a 0/1 column for each label of a category.
    columns : list of str
        The table's columns that were used, in the matrix's order.
    rows : (n,) int array
        Each row's position in the table. It has gaps only with `missing="skip"`.
    note : str
        What was scaled, left out, encoded and filled.
    """

    rows: NDArray[np.int64]
    note: str


def table_features(
    frame: Any,
    columns: str | Sequence[str] | None = None,
    *,
    drop_columns: str | Sequence[str] = (),
    missing: str = "fill",
    scale: bool = True,
) -> TableFeatures:
    """Turn a table into a matrix in which no column decides through its units.

    Parameters
    ----------
    frame : pandas or Polars frame, Arrow table, or paths of Parquet files
    columns : str or list of str, optional
        The features, by name or by a pattern such as "e*". By default, the one column of vectors,
        or else the numbers and the categories, without ids, class labels and free text.
    drop_columns : str or list of str
        Columns to leave out.
    missing : {"fill", "skip", "error"}
        Fill an empty cell with its column's median or commonest label, leave out its row, or
        refuse the table. Embeddings are never filled.
    scale : bool
        Whether to put the columns on comparable scales. Embeddings stay as they are. The result
        is meant for distances: `cover` and `select` pick from it what they pick from the table.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"id": [1, 2, 3, 4], "kg": [60, 90, None, 70], "sex": list("fmmf")})
    >>> matrix, columns = table_features(frame, scale=False)
    >>> matrix.tolist(), columns
    ([[60.0, 0.0], [90.0, 1.0], [70.0, 1.0], [70.0, 0.0]], ['kg', 'sex'])
    """
    as_choice(missing, "missing", MISSING_RULES)
    reader = as_table(frame) if is_frame(frame) else parquet_files(frame)
    if reader is None:
        raise TypeError(f"frame must be a data frame or Parquet paths, got {type(frame).__name__}")
    if not reader.head.n:
        raise ValueError("frame has no rows")
    dropped = named_columns(reader.head, drop_columns, "drop_columns")
    features = read_features(reader, "columns=", columns, dropped=dropped, missing=missing)
    if isinstance(features.matrix, RowSource):
        features = replace(features, matrix=features.matrix.copy())
    scales = features.scales() if as_flag(scale, "scale") else None
    matrix = features.scaled(scales)
    if scales is not None:
        matrix -= matrix.mean(axis=0) * (scales != 1)  # Columns of 0 and 1 stay so.
        if looks_like_embeddings(matrix):  # "auto" must still take it by distance, as the table.
            matrix += _OFFSET
    result = TableFeatures(matrix, features.columns)
    result.rows = np.arange(len(result.matrix)) if features.rows is None else features.rows
    result.note = features.note(scales)
    return result
