"""Find the files to read, and name the one that is at fault."""

import re
import tokenize
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

PARQUET = (".parquet", ".pq")
# Some systems let a process open only 256 files.
MOST_OPEN_FILES = 64

_PART_OF = re.compile(r"(.*?)(\d+)([-_]of[-_](\d+)).*")
_PADDED = re.compile(r"(.*?)(?<!\d)(0\d{2,})")
_ONLY_SOME = "to use only some, rename them or pass a list of their paths"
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
    _require_every_part(folder, [path.name for path in paths])
    _require_no_gap(folder, [path.name for path in paths])
    return paths


def _require_every_part(folder: Path, names: list[str]) -> None:
    """Names such as train-00001-of-00004 say what else must be there. They count from 0 or 1."""
    series: dict[tuple[str, int, str], dict[int, str]] = {}
    for match in filter(None, map(_PART_OF.fullmatch, names)):
        series.setdefault((match[1], int(match[4]), match[3]), {})[int(match[2])] = match[2]
    for (stem, total, tail), present in series.items():
        if len(present) < total:
            first = int(total in present)
            absent = next(part for part in range(first, total + first) if part not in present)
            name = f"{stem}{absent:0{len(min(present.values()))}}{tail}"
            raise FileNotFoundError(
                f"{folder} lacks the shard {name}, and holds {len(present)} of {total}; "
                f"{_ONLY_SOME}"
            )


def _require_no_gap(folder: Path, names: list[str]) -> None:
    """Padded numbers, as in part-00003, count the shards, unless they are far apart."""
    series: dict[str, list[str]] = {}
    for match in filter(None, map(_PADDED.match, names)):
        series.setdefault(match[1], []).append(match[2])
    for stem, texts in series.items():
        numbers = sorted(set(map(int, texts)))
        steps = [after - before for before, after in pairwise(numbers)]
        if steps and min(steps) <= 2 <= max(steps):
            absent = numbers[next(place for place, step in enumerate(steps) if step > 1)] + 1
            raise FileNotFoundError(
                f"{folder} lacks the shard {stem}{absent:0{len(texts[0])}}, so the rows after it "
                f"would be misnumbered; {_ONLY_SOME}"
            )
