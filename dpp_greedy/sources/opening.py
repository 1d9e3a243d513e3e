"""Tell what kind of source the caller has passed."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from dpp_greedy.sources.base import RowSource
from dpp_greedy.sources.files import shard_paths
from dpp_greedy.sources.mapped import MappedArray, NpyFile
from dpp_greedy.sources.shards import Shards
from dpp_greedy.sources.sliced import Sliced
from submodular.arrays import is_sparse

SUFFIXES = (".npy",)

# Some systems let a process open only 256 files.
_MOST_OPEN_FILES = 64
# Tensors, frames and arrays on a GPU, although they have a shape and can be sliced.
_MARKS_OF_MEMORY = ("__dlpack__", "__cuda_array_interface__", "detach", "iloc")


def as_source(X: Any, name: str = "X") -> RowSource | None:
    """Return `X` as a source of rows, or None if it is plainly in memory."""
    if type(X) is np.ndarray:
        return None
    if isinstance(X, RowSource):
        return X
    if _is_path(X):
        path = Path(X)
        return _shards(shard_paths(path, SUFFIXES), name) if path.is_dir() else _file(path, True)
    if isinstance(X, list | tuple):
        return _shards(X, name) if X and (_is_path(X[0]) or _is_matrix(X[0])) else None
    if isinstance(X, np.ndarray):
        return MappedArray(X, name) if _is_map(X) and X.ndim == 2 else None
    if not _is_matrix(X) or any(hasattr(X, mark) for mark in _MARKS_OF_MEMORY):
        return None
    return Sliced(X, name)


def _is_path(X: object) -> bool:
    return isinstance(X, str | os.PathLike)


def _is_map(array: object) -> bool:
    """A copy of a `numpy.memmap` keeps the class, but has no file."""
    return isinstance(array, np.memmap) and array.base is not None and array.offset is not None


def _is_matrix(X: Any) -> bool:
    has_parts = hasattr(X, "dtype") and hasattr(X, "__getitem__") and not is_sparse(X)
    return isinstance(X, RowSource) or (has_parts and len(getattr(X, "shape", ())) == 2)


def _shards(items: Any, name: str) -> RowSource | None:
    """Plain arrays in a list are no shards: the list is a 3-D array, such as a batch of images."""
    parts, is_in_memory = [], True
    for place, item in enumerate(items):
        own_name = f"{name}[{place}]"
        if _is_path(item) and not Path(item).is_dir():
            part: RowSource | None = _file(Path(item), place < _MOST_OPEN_FILES)
        else:
            part = as_source(item, own_name)
        is_in_memory &= part is None
        if part is None and not isinstance(item, np.ndarray):
            if is_in_memory:
                return None
            raise TypeError(f"{own_name} must be a path or a 2-D array, got {type(item).__name__}")
        parts.append(part or Sliced(item, own_name))
    return None if is_in_memory else Shards(parts, name)


def _file(path: Path, stays_open: bool) -> RowSource:
    if path.suffix.lower() != ".npy":
        raise ValueError(
            f"{str(path)[:200]!r} is taken for a path, but names neither a folder nor a file that "
            f"ends in one of {', '.join(SUFFIXES)}"
        )
    return NpyFile(path, stays_open)
