"""Save a run's picks as it goes, so that a run that is killed can resume.

Everything else follows from the picks, in one sweep. docs/selection.md describes the file.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.sources import RowSource
from submodular.core.checks.arrays import is_sparse
from submodular.core.replacing import replacing

_FORMAT, _VERSION = "dpp-greedy checkpoint", 1
_BYTES_PER_BLOCK = 2**24
# A checkpoint of ten million picks is smaller. Anything larger is some other file.
_MOST_BYTES = 2**28


class Checkpoint:
    """The picks of one job's greedy runs: by gain and, under a budget, by gain per cost."""

    def __init__(self, path: Any, data: Any, options: Iterable[Any]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be a path, got {path!r}")
        self._path = Path(path).expanduser()
        parts = (data.shape, data.indptr, data.indices, data.data) if is_sparse(data) else (data,)
        self._job = {"data": _digest(parts), "options": _digest(options)}
        self._picks: dict[str, list[int]] = {"by_gain": [], "by_cost": []}
        if self._path.exists():
            self._picks = self._read()
        else:
            self._write()  # A folder that cannot be written should fail now, not after a round.

    def picks(self, by_cost: bool) -> NDArray[np.int64]:
        return np.array(self._picks[_run_name(by_cost)], np.int64)

    def save(self, by_cost: bool, picks: NDArray[np.int64]) -> None:
        if len(picks) > len(self._picks[_run_name(by_cost)]):
            self._picks[_run_name(by_cost)] = picks.tolist()
            self._write()

    def _write(self) -> None:
        content = {"format": _FORMAT, "version": _VERSION, **self._job, "picks": self._picks}
        with replacing(self._path) as file:
            file.write(json.dumps(content | {"checksum": _checksum(content)}).encode())

    def _read(self) -> dict[str, list[int]]:
        name, remedy = f"checkpoint {self._path}", "delete it, or choose another path"
        try:
            with self._path.open("rb") as file:
                content = json.loads(file.read(_MOST_BYTES))
        except ValueError:
            content = None
        if not isinstance(content, dict) or content.get("format") != _FORMAT:
            raise ValueError(f"{name} is damaged, or is some other file; {remedy}")
        if content.get("version") != _VERSION:
            raise ValueError(
                f"{name} has format version {content.get('version')!r}, and this release reads "
                f"version {_VERSION}; upgrade dpp-greedy"
            )
        if content.pop("checksum", None) != _checksum(content):
            raise ValueError(f"{name} is damaged; {remedy}")
        for part, digest in self._job.items():
            if content[part] != digest:
                hint = " (a Dask array never matches rows held elsewhere)" if part == "data" else ""
                raise ValueError(f"{name} was made with other {part}{hint}; {remedy}")
        return content["picks"]


def _run_name(by_cost: bool) -> str:
    return "by_cost" if by_cost else "by_gain"


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _digest(values: Iterable[Any]) -> str:
    """Hash arrays and JSON values. Stored checkpoints depend on this staying as it is."""
    digest = hashlib.sha256()
    for value in values:
        if not isinstance(value, np.ndarray | RowSource):
            digest.update(json.dumps([value]).encode())
            continue
        digest.update(json.dumps([value.dtype.str, value.shape]).encode())
        for block in _blocks(value):
            digest.update(block.tobytes())
    return digest.hexdigest()


def _blocks(data: NDArray[Any] | RowSource) -> Iterator[NDArray[Any]]:
    if isinstance(data, RowSource):
        return (block for _, block in data.blocks())
    step = max(1, _BYTES_PER_BLOCK * len(data) // max(1, data.nbytes))
    return (data[start : start + step] for start in range(0, len(data), step))
