"""What each subcommand does."""

import sys
from argparse import Namespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import dpp_greedy as dg
from dpp_greedy.cli.delimited import TextFormat
from dpp_greedy.cli.messages import say
from dpp_greedy.cli.parser import DEFAULT_MODEL
from dpp_greedy.cli.reading import open_input, read_matrix
from dpp_greedy.cli.writing import check_destinations, write_csv, write_rows
from dpp_greedy.files.sources import decoded_once
from dpp_greedy.files.sources.parquet import parquet_source
from dpp_greedy.files.tables.columns import as_labels, as_numbers
from dpp_greedy.files.tables.features import (
    feature_matrix,
    feature_widths,
    found_features,
    named_features,
)
from dpp_greedy.files.tables.parquet import ParquetFiles
from dpp_greedy.files.tables.table import Table, TableReader, find_column, listed, take_rows
from submodular.core.checks.arguments import as_count
from submodular.core.checks.extras import needing_extra
from submodular.core.gpu.runtime import uses_gpu
from submodular.core.replacing import replacing
from submodular.core.selection import Selection

_SOLVER_OPTIONS = (
    *("kernel", "length_scale", "ridge", "rng", "route", "refine", "certify", "device"),
    *("max_per_group", "budget", "given", "exclude", "progress", "checkpoint"),
)
_NEEDS = (
    ("group_column", "max_per_group"),
    ("max_per_group", "group_column"),
    ("cost_column", "budget"),
    ("budget", "cost_column"),
    ("model", "text_column"),
)


def run_logdet(options: Namespace) -> None:
    settings = _given(options, "method", "rtol", "atol", "max_matvecs", "rng", "device")
    uses_gpu(options.device, None)  # A missing GPU is named before the file is read.
    estimate = dg.logdet(read_matrix(options.file), **settings)
    print(estimate.value)
    say(f"within {estimate.error:.2g} at 95% confidence; method {estimate.method}")


def run_selection(options: Namespace) -> None:
    _check(options)
    text_format = TextFormat(options.encoding, options.separator, options.decimal, options.header)
    data = open_input(options.file, text_format)
    roles = {
        role: find_column(data.head.columns, name)
        for role in ("id", "quality", "group", "cost", "text")
        if (name := getattr(options, f"{role}_column")) is not None
    }
    settings = _given(options, *_SOLVER_OPTIONS) | _row_settings(data, roles)
    X = _features(data, roles, options)
    if options.kernel is None and X.shape[1] <= 3:
        say("the cosine kernel compares directions only; for coordinates pass --kernel rbf")
    selection = getattr(dg, options.command)(X, options.k, **settings)

    id_name, picks = roles.get("id"), selection.indices
    ids = [] if id_name is None else [(id_name, data.take(picks, [id_name]).cells(id_name))]
    if options.output:
        # A text file's types are judged from all its rows.
        is_text = data.head.separator is not None
        table, rows = (data.head, picks) if is_text else (data.take(picks), np.arange(len(picks)))
        write_rows(options.output, table, rows, take_rows(X, picks), id_name)
    if options.plot:
        figure = dg.plot_selection(X, selection, **_given(options, "kernel"))
        with replacing(options.plot) as file:
            figure.savefig(file, format=options.plot.suffix[1:].lower(), dpi=120)
    _report(selection, X.shape[0], ids)


def _features(data: TableReader, roles: dict[str, str], options: Namespace) -> Any:
    if name := roles.get("text"):
        texts = as_labels(data.read([name]), name)
        return _embedded(texts, options.model or DEFAULT_MODEL, options.progress)
    names = _feature_names(data.head, options.columns, set(roles.values()))
    if isinstance(data, ParquetFiles):
        return decoded_once(parquet_source(data, names), options.progress)
    return feature_matrix(data.head, feature_widths(data.head, names))


def _embedded(texts: list[str], model: str, progress: bool | None) -> NDArray[np.float32]:
    """Equal texts are embedded once, so that their rows are equal."""
    with needing_extra("text", "--text-column"):
        from sentence_transformers import SentenceTransformer

    positions = {text: position for position, text in enumerate(dict.fromkeys(texts))}
    say(f"embedding {len(positions):,} texts with {model}")
    show = sys.stderr.isatty() if progress is None else progress
    vectors = SentenceTransformer(model).encode(list(positions), show_progress_bar=show)
    return vectors[[positions[text] for text in texts]]


def _feature_names(table: Table, asked: str | None, taken: set[str]) -> list[str]:
    """Return the columns in `--columns`; without it, choose them and say which they are."""
    if asked is not None:
        return named_features(table, asked.split(","), "--columns")
    names = found_features(table, taken, "--columns")
    used = taken.union(names)
    rest = [name for name in table.columns if name not in used]
    say(f"using columns: {listed(names)}" + (f"; left out: {listed(rest)}" if rest else ""))
    return names


def _check(options: Namespace) -> None:
    """Refuse what can be refused before the slow work."""
    if options.k is not None:
        as_count(options.k, "-k")
    elif options.budget is None:
        raise ValueError("say how many rows to choose with -k, or give a --budget")
    for option, needed in _NEEDS:
        if getattr(options, option) is not None and getattr(options, needed) is None:
            raise ValueError(f"--{option} needs --{needed}".replace("_", "-"))
    if options.columns is not None and options.text_column is not None:
        raise ValueError("pass either --columns or --text-column")
    uses_gpu(options.device, None)
    check_destinations(options.file, options.output, options.plot)


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    """Return the options that were set, so that the defaults are the library's."""
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def _row_settings(data: TableReader, roles: dict[str, str]) -> dict[str, Any]:
    readers = {
        "quality": ("quality", as_numbers),
        "costs": ("cost", as_numbers),
        "groups": ("group", as_labels),
    }
    return {
        key: read(data.read([roles[role]]), roles[role])
        for key, (role, read) in readers.items()
        if role in roles
    }


def _report(selection: Selection, n: int, ids: list[tuple[str, list[Any]]]) -> None:
    write_csv(sys.stdout, [("index", list(selection)), *ids, ("gain", selection.gains.tolist())])
    bound = selection.upper_bound
    say(
        f"chose {len(selection):,} of {n:,} rows; value {selection.value:.6g}"
        + ("" if bound is None else f"; best possible at most {bound:.6g}")
        + (f"; passes over the files: {selection.passes}" if selection.passes else "")
        + ("" if selection.stop_reason == "size" else f"; stop reason: {selection.stop_reason}")
    )
