"""The tables that the library's verbs take: frames of pandas, Polars and Arrow, and Parquet."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.sources.features import Features, read_features
from dpp_greedy.files.sources.opening import NAMING, as_source, parquet_files
from dpp_greedy.files.tables.choosing import CLASS_NAME, CODE_NAME, are_embeddings, role_of
from dpp_greedy.files.tables.column import Column
from dpp_greedy.files.tables.encoding import LONGITUDE, Encoding, latitude_and_longitude
from dpp_greedy.files.tables.ids import ID_NAME
from dpp_greedy.files.tables.parquet import TableReader
from dpp_greedy.files.tables.table import Table, require_distinct
from submodular.core.checks.arrays import is_on_gpu
from submodular.core.checks.extras import needing_extra

_OPTION = "dg.table_features(frame, columns=...)"
_NUMERIC_TYPE = r"(?i)float|double|half|u?int\d|complex|bool$"


def read_table(X: Any, metric: object = None, *, as_released: bool = False) -> Any:
    """Return the features of a frame or of Parquet paths, and anything else as it is.

    They are in their own units, which `kernel="auto"` then makes comparable. The "haversine"
    `metric` takes the latitude and the longitude by their names. `as_released` reads as release
    0.1 did, to resume one of its checkpoints.
    """
    features = None if type(X) is np.ndarray else features_of(X, metric, as_released)
    return features.matrix if features else X


def read_beside(X: Any, rows: Any, metric: object = None) -> Any:
    """Return other rows in memory and, if both are tables, in the columns that `X` is read in."""
    features = (features_of(X, metric) or features_of(rows, metric)) if _reader(rows) else None
    return read_encoded(rows, features.encoding if features else None)


def read_encoded(rows: Any, encoding: Encoding | None) -> Any:
    """Return rows in memory: a table's by `encoding`, if there is one."""
    if encoding and (reader := _reader(rows)):
        return encoding.apply(reader.read(list(encoding.widths)), "fill")[0]
    return source.copy() if (source := as_source(rows := read_table(rows))) else rows


def features_of(X: Any, metric: object = None, as_released: bool = False) -> Features | None:
    """Return the features of a table that was passed to a verb, or None for anything else."""
    reader = _reader(X) if str(metric) == "haversine" else None
    if reader and (names := latitude_and_longitude(reader.head.columns)):
        return read_features(reader, _OPTION, names, missing="error")
    if not is_frame(X):
        files = parquet_files(X)
        return read_features(files, NAMING, as_released=as_released) if files and files.n else None
    if as_released or str(metric) == "precomputed" or _is_array(X):
        return None
    if (matrix := _plain_matrix(X)) is not None:
        return Features(matrix, Encoding(dict.fromkeys(map(str, _labels(X))), []), [])
    return _frame_features(as_table(X))


def _reader(X: Any) -> TableReader | None:
    if is_frame(X):
        return None if _is_array(X) else as_table(X)
    return parquet_files(X)


def is_frame(X: Any) -> bool:
    # Lazy frames cannot be counted, or only by computing them.
    is_table = hasattr(type(X), "columns") and hasattr(type(X), "__array__")
    return is_table and not hasattr(X, "compute") and not is_on_gpu(X)


def as_table(frame: Any) -> Table:
    labels = _labels(frame)
    require_distinct(list(map(str, labels)))
    return Table({str(label): _as_column(frame[label]) for label in labels})


def _frame_features(table: Table) -> Features:
    """Leave out only what is named as an id or a class, is one label, or is beside embeddings.

    A verb has no place for a note, so any other column that it cannot use is an error.
    """
    roles = {name: role_of(table, name) for name in table.columns}
    if "vectors" in roles.values():
        return read_features(table, _OPTION)
    numbers = [name for name, role in roles.items() if role == "numbers"]
    is_embedding = len(numbers) < len(roles) and are_embeddings([table[n] for n in numbers])
    for name, role in roles.items():
        if role in ("prose", "other", "empty") and not (is_embedding or _is_constant(table[name])):
            found = "holds text, dates, or labels that are over 30 or seldom repeat"
            if role == "empty":
                found = f"is too empty to fill, from row {table[name].empty_cells().argmax()} on"
            raise ValueError(
                f"X's column {name!r} {found}; pass dg.table_features(X).matrix, which leaves it "
                "out, or drop the column. To choose among texts, pass their embeddings"
            )
    names = [name for name, role in roles.items() if role in ("numbers", "category")]
    return read_features(table, _OPTION, numbers if is_embedding else names or None)


def _is_constant(column: Column) -> bool:
    """Spot one label throughout, as in a frame that was filtered by it."""
    found = column.categories(1)
    return found is not None and found[1].min() == 0


def _is_array(frame: Any) -> bool:
    """Say whether a frame is empty, wraps an array, or is a matrix with the items on both sides."""
    if not (len(frame) and (labels := _labels(frame))):
        return True
    is_square = len(frame) == len(labels) and list(getattr(frame, "index", ())) == labels
    is_numbered = all(re.fullmatch(r"(column_)?\d+", str(name)) for name in labels)
    return _is_numeric(frame) and (is_square or is_numbered)


def _plain_matrix(frame: Any) -> NDArray[Any] | None:
    """Return a frame of numbers without a copy, if there is nothing to leave out or to fill."""
    telling = [re.compile(each).fullmatch for each in (ID_NAME, CLASS_NAME, CODE_NAME, LONGITUDE)]
    if not _is_numeric(frame) or any(match(str(n)) for n in _labels(frame) for match in telling):
        return None
    matrix = np.asarray(frame)
    with np.errstate(all="ignore"):
        return None if matrix.dtype == object or np.isnan(matrix.sum()) else matrix


def _is_numeric(frame: Any) -> bool:
    types = frame.schema.types if hasattr(frame, "column_names") else frame.dtypes
    return all(re.match(_NUMERIC_TYPE, str(each)) for each in set(types))


def _labels(frame: Any) -> list[Any]:
    return list(frame.column_names if hasattr(frame, "column_names") else frame.columns)


def _as_column(series: Any) -> Any:
    """Return numbers as a NumPy array, which needs no extra, and anything else as Arrow's."""
    if re.match(_NUMERIC_TYPE, str(getattr(series, "dtype", ""))):
        return np.asarray(series)
    with needing_extra("tables", "a frame that holds more than numbers"):
        import pyarrow as pa
    if str(getattr(series, "dtype", "")) == "category" and series.cat.categories.dtype.kind == "O":
        series = series.astype(str)  # Such as the intervals of pandas.cut.
    try:
        return pa.table({"column": series.to_arrow() if hasattr(series, "to_arrow") else series})[0]
    except pa.ArrowException:  # Cells of several types.
        return pa.chunked_array([list(map(str, series))])
