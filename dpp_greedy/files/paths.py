"""Find the files to read, and name the one that is at fault."""

import re
import tokenize
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

PARQUET = (".parquet", ".pq")
# Some systems let a process open only 256 files.
MOST_OPEN_FILES = 64

_PART_OF = re.compile(r"(.*?)(\d+)([-_]of[-_]\d+)")
_PADDED = re.compile(r"(.*?)(?<!\d)(0\d{2,})()")
_DAMAGE = (EOFError, LookupError, ValueError, tokenize.TokenError, zipfile.BadZipFile, zlib.error)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name in front of whatever goes wrong in reading it."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"{path}: {error}") from None
    except OSError as error:  # Arrow reports damaged pages so, without the name.
        if error.filename is not None:
            raise
        raise (OSError if error.errno else ValueError)(f"{path}: {error}") from None


class Stamp:
    """Tells whether a file is still as it was. Passes over different data would be meaningless."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._first = self._now()

    def check(self) -> None:
        if self._now() != self._first:
            raise ValueError(f"{self.path} changed while it was being read")

    def has_changed(self) -> bool:
        """Once this says so, `check` fails for good, even if the file is put back."""
        if has_changed := not self.path.exists() or self._now() != self._first:
            self._first = -1, -1
        return has_changed

    def _now(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns


def shard_paths(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """List a folder's data files, with part-2 before part-10."""
    paths = [path for path in folder.iterdir() if not path.name.startswith((".", "_"))]
    if inner := [path.name for path in paths if path.is_dir()]:
        hint = "; open a Zarr store with zarr.open" if folder.suffix.lower() == ".zarr" else ""
        raise ValueError(
            f"{folder} must hold its shards directly, but has a folder {inner[0]}{hint}"
        )
    paths = [path for path in paths if path.suffix.lower() in suffixes]
    kinds = sorted({path.suffix.lower() for path in paths})
    if len(kinds) != 1:
        found = ", ".join(kinds) or f"none of {', '.join(suffixes)}"
        raise ValueError(f"{folder} must hold shards of one format, got {found}")
    paths.sort(key=lambda path: re.sub(r"\d+", lambda run: run[0].zfill(20), path.name) + path.name)
    for absent in _absent_shards([path.name for path in paths]):
        raise FileNotFoundError(
            f"{folder} lacks the shard {absent}, so its rows would be incomplete or misnumbered; "
            "to use only some, rename them or pass a list of their paths"
        )
    return paths


def _absent_shards(names: list[str]) -> Iterator[str]:
    """Names such as train-00001-of-00004 or part-00003 say what else must be there."""
    series: dict[tuple[str, str], dict[int, int]] = {}
    for match in filter(None, (_PART_OF.match(name) or _PADDED.match(name) for name in names)):
        series.setdefault((match[1], match[3]), {})[int(match[2])] = len(match[2])
    for (stem, tail), digits in series.items():
        if tail:  # They count from 0 or from 1.
            total = int(tail[4:])
            parts = range(total in digits, total + (total in digits)) if len(digits) < total else ()
        else:  # Numbers that are far apart do not count shards.
            is_count = any(part + 1 in digits or part + 2 in digits for part in digits)
            parts = range(min(digits), max(digits)) if is_count else ()
        yield from (f"{stem}{p:0{min(digits.values())}}{tail}" for p in parts if p not in digits)
