"""Tell what kind of source the caller has passed."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dpp_greedy.files.paths import MOST_OPEN_FILES, PARQUET, naming, shard_paths
from dpp_greedy.files.sources.base import RowSource
from dpp_greedy.files.sources.joined import joined_source
from dpp_greedy.files.sources.mapped import MappedArray, NpyFile
from dpp_greedy.files.sources.parquet import parquet_source
from dpp_greedy.files.sources.sliced import Sliced
from dpp_greedy.files.tables.features import found_features, named_features
from dpp_greedy.files.tables.parquet import ParquetFiles
from submodular.core.checks.arrays import is_sparse

SUFFIXES = (".npy", *PARQUET)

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
    if paths := _paths(X, SUFFIXES):
        return _files(paths, name)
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
        Columns of numbers or of vectors, which are put side by side. By default, the one column
        of vectors, or else the numeric columns that are not ids.

    Examples
    --------
    >>> import pandas as pd, tempfile
    >>> frame = pd.DataFrame({"x": [1.5, 2.0], "y": [0.5, 3.0], "label": [0, 1]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     frame.to_parquet(f"{folder}/part-0.parquet")
    ...     open_parquet(folder, ["x", "y"]).shape
    (2, 2)
    """
    found = _paths(paths, PARQUET)
    if not found:
        raise TypeError(f"paths must be a path or a list of paths, got {paths!r:.60}")
    files = ParquetFiles(found, same_columns=columns is None)
    if not files.head.n:
        return MappedArray(np.empty((0, 0)), "X")
    with naming(found[0]):
        if columns is None:
            names = found_features(files.head, (), "open_parquet(paths, columns)")
        else:
            asked = [columns] if isinstance(columns, str) else columns
            names = named_features(files.head, asked, "columns")
    return parquet_source(files, names)


def _paths(X: Any, suffixes: Sequence[str]) -> list[Path]:
    """Return the files that a path or a list of paths stands for, and none for anything else."""
    items = X if isinstance(X, list | tuple) else [X]
    if not all(map(_is_path, items)):
        return []
    paths = []
    for path in (Path(item).expanduser() for item in items):
        if path.suffix.lower() in suffixes and not path.is_dir():
            paths.append(path)
        elif os.path.isdir(path):  # Unlike the method, it takes text of any length.
            paths += shard_paths(path, suffixes)
        else:
            raise ValueError(
                f"{str(path)!r:.200} is taken for a path, but is neither a folder nor the name of "
                f"a {' or '.join(suffixes)} file"
            )
    return paths


def _files(paths: list[Path], name: str) -> RowSource:
    kinds = {path.suffix.lower() in PARQUET: path for path in paths}
    if len(kinds) > 1:
        raise ValueError(f"the shards must have one format, got {kinds[False]} and {kinds[True]}")
    if True in kinds:
        return open_parquet(paths)
    return joined_source([NpyFile(p, i < MOST_OPEN_FILES) for i, p in enumerate(paths)], name)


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
