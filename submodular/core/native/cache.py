"""Machine code on disk. A file is named after all that its code depends on, and checked when read.

There is no index for processes to race over, and any failure only means compiling again.
"""

import functools
import hashlib
import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from submodular.core.native.toolchain import STARTED, is_ours

_ROOT = Path(__file__).parents[3]
_IMPORT = re.compile(rb"^from ([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)
_LOWER_CASE = re.compile(rb"\b[a-z_]\w*")
# Another installation's files go once they are this old, in seconds.
_OLDEST = 60 * 86_400
_LONGEST_WRITE = 600


class Entry(NamedTuple):
    name: str
    modules: tuple[str, ...]  # with what they import, all the source that the code comes from
    versions: str  # of Python and the libraries


def entry_for(function: str, variant: str, modules: Iterable[str], versions: str) -> Entry | None:
    """Name one specialisation of a function, or return None if its source cannot be trusted."""
    modules = tuple(sorted(modules))
    source = _source_digest(modules, versions)
    if source is None:
        return None
    return Entry(f"{function}-{_digest(variant.encode())}-{source}.code", modules, versions)


def read(entry: Entry) -> bytes | None:
    for folder in folders():
        with suppress(OSError, ValueError):
            _, checksum, code = (folder / entry.name).read_bytes().split(b"\n", 2)
            if checksum.decode() == _digest(entry.name.encode(), code):
                return code
    return None


def write(entry: Entry, code: bytes) -> None:
    header = " ".join([_installation(), *entry.modules]), _digest(entry.name.encode(), code), ""
    for folder in folders():
        draft = folder / f"{os.urandom(8).hex()}.draft"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            _prune(folder, entry.versions)
            draft.write_bytes("\n".join(header).encode() + code)
            draft.replace(folder / entry.name)
            return
        except OSError:
            with suppress(OSError):
                draft.unlink()


def is_empty() -> bool:
    for folder in folders():
        with suppress(OSError):
            if any(folder.glob("*.code")):
                return False
    return True


def folders() -> list[Path]:
    """Return where code is looked for. It is written to the first that takes it."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "dpp-greedy")]
    homes = os.environ.get("XDG_CACHE_HOME"), os.environ.get("LOCALAPPDATA")
    home = Path(next(filter(None, homes), os.path.expanduser("~/.cache")))
    beside = _ROOT / "submodular" / "__pycache__" / "dpp-greedy"
    return [beside, home / "dpp-greedy"] if home.is_absolute() else [beside]


@functools.cache
def _prune(folder: Path, versions: str) -> None:
    """Delete what an upgrade has outdated, and what a killed process left half written."""
    for path in folder.iterdir():
        with suppress(OSError, ValueError):
            age = time.time() - path.stat().st_mtime
            if path.suffix == ".draft" and age > _LONGEST_WRITE:
                path.unlink()
            elif path.suffix == ".code":
                with path.open("rb") as file:
                    installation, *modules = file.readline().decode().split()
                if installation != _installation():
                    is_outdated = age > _OLDEST
                else:
                    source = _source_digest(tuple(modules), versions)
                    is_outdated = not path.stem.endswith(f"-{source}")
                if is_outdated:
                    path.unlink()


def _source_digest(modules: tuple[str, ...], versions: str) -> str | None:
    """Digest the modules and all that they import at the top, which is all that their code sees."""
    digests: dict[str, str] = {}
    waiting = [*modules, "submodular.core.native.compiler"]
    while waiting:
        module = waiting.pop()
        if module not in digests:
            source = _read_source(module)
            if source is None:
                return None
            digests[module], imported = source
            waiting += imported
    return _digest(repr((sorted(digests.items()), versions)).encode())


def _read_source(module: str) -> tuple[str, list[str]] | None:
    """Return a module's digest and its imports, unless it has changed under this process."""
    with suppress(OSError):
        path = _path_of(module)
        source = _parse(path)
        if path.stat().st_ctime <= STARTED:
            return source
    return None


@functools.cache
def _parse(path: Path) -> tuple[str, list[str]]:
    text = path.read_bytes()
    imported = []
    for parent, names in _IMPORT.findall(text):
        if is_ours(parent := parent.decode()):
            imported.append(parent)
            if _path_of(parent).name == "__init__.py":  # The names may be modules too.
                children = (f"{parent}.{name.decode()}" for name in _LOWER_CASE.findall(names))
                imported += [child for child in children if _path_of(child).exists()]
    return _digest(text), imported


@functools.cache
def _path_of(module: str) -> Path:
    path = _ROOT.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _installation() -> str:
    return _digest(os.fsencode(sys.prefix), os.fsencode(_ROOT))


def _digest(*parts: bytes) -> str:
    return hashlib.blake2b(b"\0".join(parts), digest_size=12).hexdigest()
