"""Write results. A file appears whole or not at all."""

import contextlib
import csv
import io
import json
import math
import re
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, TextIO

import numpy as np

from dpp_greedy.cli.delimited import NUMBER
from dpp_greedy.cli.messages import say
from dpp_greedy.cli.reading import ARRAYS, DELIMITED, SUFFIXES
from dpp_greedy.files.paths import PARQUET
from dpp_greedy.files.tables.column import Values, cells_of, is_arrow
from dpp_greedy.files.tables.ids import is_id
from dpp_greedy.files.tables.parquet import TableReader, require_arrow
from dpp_greedy.files.tables.table import Table, listed
from submodular.core.checks.arrays import Indices, is_sparse
from submodular.core.checks.extras import needing_extra
from submodular.core.kernels.blocks import dense
from submodular.core.replacing import replacing

_PICTURES = (".png", ".svg", ".pdf", ".jpg")


def check_destinations(source: Path, destinations: Mapping[str, Path]) -> None:
    """Refuse a file that cannot be written, or that would replace the input or another output."""
    seen: dict[Path, str] = {}
    for option, path in destinations.items():
        suffixes = _PICTURES if option == "plot" else SUFFIXES
        if option != "checkpoint" and path.suffix.lower() not in suffixes:
            raise ValueError(f"the name {path} must end in one of {listed(suffixes)}")
        if not path.parent.is_dir() or path.is_dir():
            raise ValueError(f"cannot write {path}: it must be a file in a folder that exists")
        if source.is_dir() and path.parent.samefile(source) and path.suffix.lower() in SUFFIXES:
            raise ValueError(f"{path} is among the input's shards; write it to another folder")
        inputs = source.iterdir() if source.is_dir() else filter(Path.exists, [source])
        if path.exists() and path.suffix.lower() in SUFFIXES and any(map(path.samefile, inputs)):
            raise ValueError(f"{path} is the input; write to another file")
        if (other := seen.setdefault(path.resolve(), option)) != option:
            raise ValueError(f"--{other} and --{option} are the same file, {path}")
        try:
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
        except OSError as error:
            raise OSError(f"cannot write {path}: {error.strerror}") from None
        if path.suffix.lower() in PARQUET:
            require_arrow(path)
    if "plot" in destinations:
        with needing_extra("plot", "--plot"):
            import matplotlib

        matplotlib.use("agg")


def write_rows(
    path: Path, table: TableReader, rows: Indices, features: Values, id_name: str | None
) -> None:
    """Write a table's chosen rows in the format that the path names, or else their `features`."""
    suffix = path.suffix.lower()
    if (text := table.head).separator and suffix not in (*DELIMITED, ".npy"):  # Ids stay text.
        typed = [name for name in text.columns if name != id_name and not is_id(text, name)]
        table = Table(text.columns | {name: text[name].typed() for name in typed})
    chosen = table.take(rows[:0] if suffix == ".npy" else rows)
    with replacing(path) as file:
        if suffix == ".npz" and is_sparse(features):
            from scipy.sparse import save_npz

            save_npz(file, features)
        elif suffix == ".npy":
            np.save(file, dense(features))
        elif suffix in ARRAYS:
            _write_archive(file, chosen)
        elif suffix in PARQUET:
            import pyarrow as pa
            from pyarrow.parquet import write_table

            write_table(pa.table({name: _as_arrow(c) for name, c in chosen.columns.items()}), file)
        elif suffix in DELIMITED:
            with io.TextIOWrapper(file, "utf-8", newline="") as stream:
                _write_delimited(stream, chosen, suffix)
        else:
            file.writelines(f"{line}\n".encode() for line in _json_lines(chosen))


def write_csv(stream: TextIO, columns: list[tuple[str, Values]], separator: str = ",") -> None:
    """Write named columns, with no text that a spreadsheet would run as a formula."""
    marked = 0

    def as_cell(value: object) -> object:
        nonlocal marked
        if value is None or isinstance(value, int | float):
            return value
        marked += (is_formula := _is_formula(text := _as_text(value)))
        return "'" * is_formula + text

    # The writer quotes a lone CR only if its own line ending has one.
    lines = SimpleNamespace(write=lambda line: stream.write(line[:-2] + "\n"))
    cells = (map(as_cell, [name, *cells_of(values)]) for name, values in columns)
    csv.writer(lines, delimiter=separator).writerows(zip(*cells, strict=True))
    if marked:
        say(
            f"cells with a ' put before them, so that no spreadsheet runs them: {marked:,}; "
            "-o with .parquet, .jsonl or .npz keeps them exact"
        )


def _is_formula(text: str) -> bool:
    starts_one = re.match(r"[\t\r]|\s*[=+\-@]", text)
    return bool(starts_one and not re.fullmatch(rf"{NUMBER}|[-+][\d.,]+%?", text.strip()))


def _as_text(value: Any) -> str:
    return _as_json(value) if isinstance(value, list | dict) else str(value)


def _as_json(value: Any) -> str:
    return json.dumps(_without_nan(value), ensure_ascii=False, default=str)


def _without_nan(value: Any) -> Any:
    """JSON has no NaN, and strict readers refuse the word. It writes a missing value as null."""
    if isinstance(value, dict):
        return {key: _without_nan(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_without_nan, value))
    return None if isinstance(value, float) and math.isnan(value) else value


def _write_delimited(stream: TextIO, table: Table, suffix: str) -> None:
    [(_, first), *others] = columns = list(table.columns.items())
    if not others and not is_arrow(first) and first.ndim == 2:  # A matrix: a cell for each number.
        columns = [(f"x{j}", values) for j, values in enumerate(dense(first).T)]
    usual = ";" if table.separator == ";" else ","
    write_csv(stream, columns, "\t" if suffix == ".tsv" else usual)


def _json_lines(chosen: Table) -> list[str]:
    if chosen.lines is not None:
        return chosen.lines
    rows = zip(*map(cells_of, chosen.columns.values()), strict=True)
    return [_as_json(dict(zip(chosen.columns, row, strict=True))) for row in rows]


def _write_archive(file: BinaryIO, chosen: Table) -> None:
    with zipfile.ZipFile(file, "w") as archive:  # np.savez refuses a column named "file".
        for name, values in chosen.columns.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, _as_array(values), allow_pickle=False)


def _as_array(values: Values) -> Values:
    """Return a column as an array; as one of text, if NumPy has no type for its cells."""
    if not is_arrow(values):
        return values
    cells = values.to_pylist()
    with contextlib.suppress(ValueError):  # Lists of several lengths.
        if (array := np.array(cells)).dtype != object:
            return array
    return np.array(["" if cell is None else _as_text(cell) for cell in cells])


def _as_arrow(values: Values) -> Values:
    if is_arrow(values):
        return values
    values = dense(values).astype(values.dtype.newbyteorder("="))
    return values if values.ndim == 1 else list(values) if values.ndim == 2 else values.tolist()
