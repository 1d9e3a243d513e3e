"""A copy of a source that is cheap to read many times, and at scattered rows."""

import mmap
import shutil
import tempfile
from contextlib import closing

import numpy as np

from dpp_greedy.files.sources.base import RowSource
from dpp_greedy.files.sources.mapped import MappedArray
from submodular.core.progress import Progress

_MOST_BYTES_IN_MEMORY = 2**25


def mapped_copy(source: RowSource, show: bool | None = None) -> RowSource:
    """Read a source once, into a temporary file that has no name and goes with the result."""
    if source.nbytes <= _MOST_BYTES_IN_MEMORY:
        return MappedArray(source.copy(), source.name)
    if source.nbytes > (free := _temporary_room()):
        folder = tempfile.gettempdir()
        raise OSError(
            f"a temporary copy of {source.name} needs {source.nbytes / 1e9:,.1f} GB, but {folder} "
            f"has {free / 1e9:,.1f} GB free; set TMPDIR, or pass C-ordered .npy files"
        )
    with (
        tempfile.TemporaryFile(prefix="dpp-greedy-") as file,
        Progress(source.shape[0], show, "row") as bar,
        closing(source.blocks()) as blocks,
    ):
        for first, block in blocks:
            file.write(block.data)
            bar.update(first + len(block))
        file.flush()
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    source.require_unchanged()
    return MappedArray(np.ndarray(source.shape, source.dtype, memory), source.name)


def decoded_once(source: RowSource, show: bool | None = None) -> RowSource:
    """Return a source for many passes: a `mapped_copy`, if decoding is dear and there is room."""
    return mapped_copy(source, show) if source.is_encoded and has_room_to_copy(source) else source


def has_room_to_copy(source: RowSource) -> bool:
    return 2 * source.nbytes < _temporary_room()


def _temporary_room() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free
