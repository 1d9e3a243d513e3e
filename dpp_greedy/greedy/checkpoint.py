"""Save a run's picks as it goes, so that a run that is killed can resume.

Everything else follows from the picks, in one sweep. docs/large-data.md describes the file.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.sources import RowSource
from dpp_greedy.greedy.state import Integers
from submodular.core.checks.arrays import is_sparse
from submodular.core.kernels import Kernel
from submodular.core.replacing import replacing

_FORMAT, _VERSION = "dpp-greedy checkpoint", 2
_BYTES_PER_BLOCK = 2**24
# A checkpoint of ten million picks is smaller. Anything larger is some other file.
_MOST_BYTES = 2**28


class Checkpoint:
    """The picks of one job's greedy runs: by gain and, under a budget, by gain per cost."""

    def __init__(self, path: object) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be a path, got {path!r}")
        self._path = Path(path).expanduser()
        fresh = {"format": _FORMAT, "version": _VERSION, "picks": {"by_gain": [], "by_cost": []}}
        self._content: dict[str, Any] = self._read() if self._path.exists() else fresh

    @property
    def is_released(self) -> bool:
        """Whether release 0.1 began the job. The file then keeps that release's version."""
        return self._content["version"] == 1

    def begin(self, data: object, kernel: Mapping[str, Any], options: Iterable[object]) -> None:
        """Refuse a file that belongs to another job, or write the first one."""
        if isinstance(data, Kernel):
            if data.reads_by_row:
                raise ValueError("checkpoint cannot recognise a CallableKernel; leave it out")
            data = data.data.held
        if is_sparse(data):
            parts = [getattr(data, name) for name in ("shape", "indptr", "indices", "data")]
        length = kernel["length_scale"]
        if length is not None:
            length = np.asarray(length, np.float64).tolist()
        metric = [] if kernel["metric"] == "euclidean" else [kernel["metric"]]
        job = {
            "data": _digest(parts if is_sparse(data) else [data]),
            "options": _digest([kernel["kernel"], length, *options, *metric]),
        }
        if "data" not in self._content:  # A folder that cannot be written should fail now.
            self._content |= job
            self._write()
        for part, digest in job.items():
            if self._content[part] != digest:
                hint = " (a Dask array never matches rows held elsewhere)" if part == "data" else ""
                self._refuse(f"was made with other {part}{hint}")

    def picks(self, by_cost: bool) -> Integers:
        return np.array(self._content["picks"][_run_name(by_cost)], np.int64)

    def save(self, by_cost: bool, picks: Integers) -> None:
        if len(picks) > len(self._content["picks"][_run_name(by_cost)]):
            self._content["picks"][_run_name(by_cost)] = picks.tolist()
            self._write()

    def _write(self) -> None:
        with replacing(self._path) as file:
            file.write(json.dumps(self._content | {"checksum": _checksum(self._content)}).encode())

    def _read(self) -> dict[str, Any]:
        try:
            with self._path.open("rb") as file:
                content = json.loads(file.read(_MOST_BYTES))
        except ValueError:
            content = None
        if not isinstance(content, dict) or content.get("format") != _FORMAT:
            self._refuse("is damaged, or is some other file")
        if content.get("version") not in (1, _VERSION):
            raise ValueError(
                f"checkpoint {self._path} has format version {content.get('version')!r}, and this "
                f"release reads versions 1 and {_VERSION}; upgrade dpp-greedy"
            )
        if content.pop("checksum", None) != _checksum(content):
            self._refuse("is damaged")
        return content

    def _refuse(self, fault: str) -> NoReturn:
        raise ValueError(f"checkpoint {self._path} {fault}; delete it, or choose another path")


def is_released(path: object) -> bool:
    """Say whether there is a checkpoint at `path` that release 0.1 began."""
    return path is not None and Checkpoint(path).is_released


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
