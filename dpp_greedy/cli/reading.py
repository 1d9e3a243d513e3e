"""Open the input: one file or a folder of shards, in any of the formats."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from dpp_greedy.cli.delimited import TextFormat, read_delimited
from dpp_greedy.cli.messages import say
from dpp_greedy.files.paths import PARQUET, naming, shard_paths
from dpp_greedy.files.sources import as_source
from dpp_greedy.files.tables.column import Values
from dpp_greedy.files.tables.parquet import ParquetFiles, TableReader, require_arrow
from dpp_greedy.files.tables.table import Table, joined, listed
from submodular.core.kernels.blocks import Matrix
from submodular.core.memory import require_memory

ARRAYS, DELIMITED = (".npy", ".npz"), (".csv", ".tsv", ".txt")
JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = ARRAYS + DELIMITED + PARQUET + JSON_LINES

# Text is held as bytes, as a string, as cells and as numbers.
_COPIES_OF_TEXT = 5


def open_input(path: Path, text_format: TextFormat) -> TableReader:
    """Open a file or a folder. Parquet and .npy matrices stay on disk, and the rest is read."""
    paths = [path]
    if path.is_dir():
        paths = shard_paths(path, [suffix for suffix in SUFFIXES if suffix != ".txt"])
        say(f"shards, in order: {listed(each.name for each in paths)}")
    _check_format(paths[0], text_format)
    suffix = paths[0].suffix.lower()
    table: TableReader
    if suffix in PARQUET:
        table = ParquetFiles(paths)
    elif suffix == ".npy" and _holds_matrix(paths[0]):
        table = Table({"X": as_source(paths)})
    else:
        size = sum(each.stat().st_size for each in paths if each.is_file())
        size *= 2 if suffix in ARRAYS else _COPIES_OF_TEXT
        require_memory(size, f"reading {path}", "save the vectors as one .npy file")
        parts = [part for each in paths if (part := _read_file(each, text_format)).n]
        table = joined(parts or [Table({})])
    if not table.head.n:
        raise ValueError(f"{path} has no rows")
    return table


def _holds_matrix(path: Path) -> bool:
    with naming(path):
        return np.lib.format.open_memmap(path, mode="r").ndim == 2


def _check_format(path: Path, text_format: TextFormat) -> None:
    """Refuse a file of an unknown format, and options that do not apply to its format."""
    suffix = path.suffix.lower()
    with naming(path):
        if suffix not in SUFFIXES:
            raise ValueError(f"the name must end in one of {listed(SUFFIXES)}")
        for option, value in vars(text_format).items():
            applies = DELIMITED + JSON_LINES if option == "encoding" else DELIMITED
            if value is not None and suffix not in applies:
                raise ValueError(f"--{option} does not apply to a {suffix} file")


def read_matrix(path: Path) -> Matrix:
    """Read the one matrix in a Matrix Market or NumPy file."""
    with naming(path):
        if path.suffix.lower() in ARRAYS:
            arrays = _read_arrays(path)
            matrices = [array for array in arrays.values() if array.ndim == 2]
            if len(matrices) != 1:
                raise ValueError(f"it must hold one matrix, but holds {len(matrices)}")
            return matrices[0]
        if not path.name.lower().endswith((".mtx", ".mm", ".mtx.gz", ".mtx.bz2")):
            raise ValueError("logdet reads .mtx, .mtx.gz, .npy and .npz files")
        from scipy.io import mmread

        return mmread(path, spmatrix=False)


def _read_file(path: Path, text_format: TextFormat) -> Table:
    suffix = path.suffix.lower()
    with naming(path):
        if suffix in ARRAYS:
            return _table_of_arrays(_read_arrays(path))
        require_arrow(path)
        try:
            text = path.read_bytes().decode(text_format.encoding or "utf-8")
        except UnicodeError as error:
            raise ValueError(f"{error}; pass its --encoding, such as cp1252 or utf-16") from None
        # "utf-8-sig" would leave the byte-order mark in under --encoding utf-8 or utf-16-le.
        text = text.removeprefix("\ufeff")
        if suffix in JSON_LINES:
            return _read_json_lines(text)
        return read_delimited(text, text_format, may_be_prose=suffix == ".txt")


def _read_arrays(path: Path) -> dict[str, Values]:
    if path.suffix.lower() == ".npy":
        array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
        array = array if array.ndim == 2 else array.copy()  # A map keeps its file open.
        return {name: array[name] for name in array.dtype.names or ()} or {"X": array}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        if not {"format", "shape", "data"} <= set(archive):
            return dict(archive)
    from scipy.sparse import csr_array, load_npz

    return {"X": csr_array(load_npz(path))}


def _table_of_arrays(arrays: dict[str, Values]) -> Table:
    """Keep the arrays that have a row for each row of the largest matrix."""
    largest = max(arrays.values(), key=lambda a: (a.ndim == 2, a.size), default=np.empty(0))
    if largest.ndim not in (1, 2):
        raise ValueError(f"it must have one row for each item, but has shape {largest.shape}")
    columns = {name: a for name, a in arrays.items() if a.shape[:1] == largest.shape[:1]}
    if len(columns) < len(arrays):
        say(f"left out, for their length: {listed(sorted(arrays.keys() - columns.keys()))}")
    return Table(columns)


def _read_json_lines(text: str) -> Table:
    import pyarrow as pa
    from pyarrow.json import ParseOptions, read_json

    lines = [line for part in text.replace("\r", "\n").split("\n") if (line := part.strip())]
    if not lines:
        return Table({})
    # Arrow is the faster, but it reads long integers as floats and text as dates, so it is told
    # the first record's types. Where they do not hold throughout, each record is read alone.
    types = {str: pa.string(), int: pa.int64()}
    first = _record(lines[0], 0)
    schema = pa.schema([(key, types[type(v)]) for key, v in first.items() if type(v) in types])
    try:
        data = read_json(io.BytesIO(text.encode()), None, ParseOptions(explicit_schema=schema))
        has_dates = any("timestamp[" in str(kind) for kind in data.schema.types)
        if data.num_rows == len(lines) and set(data.column_names) == set(first) and not has_dates:
            return Table({key: data[key] for key in first}, lines=lines)
    except pa.ArrowException:
        pass
    records = [_record(line, row) for row, line in enumerate(lines)]
    keys = dict.fromkeys(key for record in records for key in record)
    return Table({key: _json_column([r.get(key) for r in records]) for key in keys}, lines=lines)


def _record(line: str, row: int) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"row {row} is not one line of JSON: {error}") from None
    if not isinstance(record, dict | list):
        raise ValueError(f"row {row} must be a JSON object or a list of numbers")
    return record if isinstance(record, dict) else {"X": record}


def _json_column(values: list[object]) -> Values:
    import pyarrow as pa

    try:
        return pa.chunked_array([pa.array(values)])
    except (pa.ArrowException, OverflowError):
        texts = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
        return pa.chunked_array([texts], pa.string())
