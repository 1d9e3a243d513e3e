"""Write a file whole or not at all."""

import contextlib
import errno
import io
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


class _Draft(io.BufferedWriter):
    """A file that hides its descriptor. NumPy would write through it, and miss a full disk."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Give a binary file to write, which takes the place of `path` if the `with` block ends well.

    Any failure to write raises an `OSError` that names `path`, and leaves the old file as it was.
    A link is followed, and an old file's permissions are kept.
    """
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".dpp-greedy-", dir=target.parent) as folder:
            draft = Path(folder, "draft")
            with _Draft(io.FileIO(draft, "w")) as file:
                yield file
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as error:
        reason = error.strerror or error
        raise OSError(error.errno or errno.EIO, f"cannot write {path}: {reason}") from error
