"""Tell what kind of source the caller has passed."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dpp_greedy.files.paths import MOST_OPEN_FILES, PARQUET, shard_paths
from dpp_greedy.files.sources.base import RowSource
from dpp_greedy.files.sources.features import read_features
from dpp_greedy.files.sources.joined import joined_source
from dpp_greedy.files.sources.mapped import MappedArray, NpyFile
from dpp_greedy.files.sources.sliced import Sliced
from dpp_greedy.files.tables.parquet import ParquetFiles
from submodular.core.checks.arrays import is_sparse

SUFFIXES = (".npy", *PARQUET)
NAMING = "open_parquet(paths, columns)"

# Tensors, frames and arrays on a GPU, although they have a shape and can be sliced.
_MARKS_OF_MEMORY = ("__dlpack__", "__cuda_array_interface__", "detach", "iloc")


def as_source(X: Any, name: str = "X") -> RowSource | None:
    """Return `X` as a source of rows, or None if it is plainly in memory."""
    if type(X) is np.ndarray:
        return None
    if isinstance(X, RowSource):
        return X
    if isinstance(X, Iterator):
        raise TypeError(f"{name} is an iterator, which has no fixed order; pass a (sorted) list")
    if isinstance(X, list | tuple) and not (X and (_is_path(X[0]) or _is_matrix(X[0]))):
        return None
    if paths := _paths(X):
        if paths[0].suffix.lower() in PARQUET:
            return open_parquet(paths)
        return joined_source([NpyFile(p, i < MOST_OPEN_FILES) for i, p in enumerate(paths)], name)
    if isinstance(X, list | tuple):
        return _shards(X, name)
    if isinstance(X, np.ndarray):
        return MappedArray(X, name) if _is_map(X) and X.ndim == 2 else None
    if not _is_matrix(X) or any(hasattr(X, mark) for mark in _MARKS_OF_MEMORY):
        return None
    return Sliced(X, name)


def open_parquet(paths: Any, columns: str | Sequence[str] | None = None) -> RowSource:
    """Name the feature columns of Parquet files, for `select` or `cover`.

    Parameters
    ----------
    paths : path, or list of paths
        A file, a folder of shards, or shards in order.
    columns : str or list of str, optional
        As for `table_features`. The columns keep their own units.

    Examples
    --------
    >>> import pandas as pd, tempfile
    >>> frame = pd.DataFrame({"x": [1.5, 2.0], "y": [0.5, 3.0], "label": [0, 1]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     frame.to_parquet(f"{folder}/part-0.parquet")
    ...     open_parquet(folder, ["x", "y"]).shape
    (2, 2)
    """
    if (files := parquet_files(paths, same_columns=columns is None)) is None:
        raise TypeError(f"paths must be a path or a list of paths of Parquet, got {paths!r:.60}")
    matrix = read_features(files, NAMING, columns).matrix if files.n else np.empty((0, 0))
    return matrix if isinstance(matrix, RowSource) else MappedArray(matrix, "X")


def parquet_files(X: object, *, same_columns: bool = True) -> ParquetFiles | None:
    """Open a path or a list of paths, if they stand for Parquet files."""
    paths = _paths(X)
    if paths and paths[0].suffix.lower() in PARQUET:
        return ParquetFiles(paths, same_columns=same_columns)
    return None


def _paths(X: Any) -> list[Path]:
    """Return the files that a path or a list of paths stands for, and none for anything else."""
    items = X if isinstance(X, list | tuple) else [X]
    if not all(map(_is_path, items)):
        return []
    paths = []
    for path in (Path(item).expanduser() for item in items):
        if path.suffix.lower() in SUFFIXES and not path.is_dir():
            paths.append(path)
        elif os.path.isdir(path):  # Unlike the method, it takes text of any length.
            paths += shard_paths(path, SUFFIXES)
        else:
            raise ValueError(_neither_file_nor_folder(path))
    kinds = {path.suffix.lower() in PARQUET: path for path in paths}
    if len(kinds) > 1:
        raise ValueError(f"the shards must have one format, got {kinds[False]} and {kinds[True]}")
    return paths


def _neither_file_nor_folder(path: Path) -> str:
    if path.suffix.lower() in (".csv", ".tsv", ".txt", ".jsonl", ".npz"):
        remedy = "read it first, as with pandas.read_csv, or use the dpp-greedy command"
    else:
        remedy = "to choose among texts, embed them and pass the vectors, as model.encode(texts)"
    found = f"got the text {str(path)!r:.200}"
    return f"{found}, which is neither a folder nor the path of a .npy or Parquet file; {remedy}"


def _is_path(X: object) -> bool:
    return isinstance(X, str | os.PathLike)


def _is_map(array: object) -> bool:
    """A copy of a `numpy.memmap` keeps the class, but has no file."""
    return isinstance(array, np.memmap) and array.base is not None and array.offset is not None


def _is_matrix(X: Any) -> bool:
    has_parts = hasattr(X, "dtype") and hasattr(X, "__getitem__") and not is_sparse(X)
    return isinstance(X, RowSource) or (has_parts and len(getattr(X, "shape", ())) == 2)


def _shards(items: Any, name: str) -> RowSource | None:
    """Plain arrays alone are no shards: their list is a 3-D array, such as a batch of images."""
    sources = [as_source(item, f"{name}[{place}]") for place, item in enumerate(items)]
    if not any(sources):
        return None
    for place, item in enumerate(items):
        if not (sources[place] or isinstance(item, np.ndarray)):
            raise TypeError(
                f"{name}[{place}] must be a path or a 2-D array, got {type(item).__name__}"
            )
    return joined_source(
        [each or Sliced(items[i], f"{name}[{i}]") for i, each in enumerate(sources)], name
    )
