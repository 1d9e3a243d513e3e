"""What each subcommand does."""

import sys
from argparse import Namespace
from typing import Any

from dpp_greedy import cover, logdet, plot_selection, select
from dpp_greedy.cli.columns import as_labels, as_numbers
from dpp_greedy.cli.delimited import TextFormat
from dpp_greedy.cli.features import embed, feature_matrix, feature_names
from dpp_greedy.cli.messages import say
from dpp_greedy.cli.parser import DEFAULT_MODEL
from dpp_greedy.cli.reading import read_matrix, read_table
from dpp_greedy.cli.table import Table
from dpp_greedy.cli.writing import check_destinations, replacing, write_csv, write_rows
from submodular.arguments import as_count, check_device
from submodular.selection import Selection

_SOLVER_OPTIONS = (
    *("kernel", "length_scale", "ridge", "rng", "refine", "certify"),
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
    settings = _given(options, "method", "rtol", "atol", "max_matvecs", "rng")
    estimate = logdet(read_matrix(options.file), **settings)
    print(estimate.value)
    say(f"within {estimate.error:.2g} at 95% confidence; method {estimate.method}")


def run_selection(options: Namespace) -> None:
    _check(options)
    text_format = TextFormat(options.encoding, options.separator, options.decimal, options.header)
    table = read_table(options.file, text_format)
    roles = {
        role: table.find(name)
        for role in ("id", "quality", "group", "cost", "text")
        if (name := getattr(options, f"{role}_column")) is not None
    }
    settings = _given(options, *_SOLVER_OPTIONS) | _row_settings(table, roles)
    if "text" in roles:
        X = embed(table, roles["text"], options.model or DEFAULT_MODEL, options.progress)
    else:
        X = feature_matrix(table, feature_names(table, options.columns, roles.values()))
    if options.kernel is None and X.shape[1] <= 3:
        say("the cosine kernel compares directions only; for coordinates pass --kernel rbf")
    selection = (select if options.command == "select" else cover)(X, options.k, **settings)

    if options.output:
        write_rows(options.output, table, X, selection, roles.get("id"))
    if options.plot:
        figure = plot_selection(X, selection, **_given(options, "kernel"))
        with replacing(options.plot) as draft:
            figure.savefig(draft, dpi=120)
    _report(selection, table, roles.get("id"))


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
    check_device(options.device)
    check_destinations(options.file, options.output, options.plot)


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    """Return the options that were set, so that the defaults are the library's."""
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def _row_settings(table: Table, roles: dict[str, str]) -> dict[str, Any]:
    readers = {
        "quality": ("quality", as_numbers),
        "costs": ("cost", as_numbers),
        "groups": ("group", as_labels),
    }
    return {key: read(table, roles[role]) for key, (role, read) in readers.items() if role in roles}


def _report(selection: Selection, table: Table, id_name: str | None) -> None:
    ids = [] if id_name is None else [(id_name, table.cells(id_name, selection.indices))]
    write_csv(sys.stdout, [("index", list(selection)), *ids, ("gain", selection.gains.tolist())])
    bound = selection.upper_bound
    say(
        f"chose {len(selection):,} of {table.n:,} rows; value {selection.value:.6g}"
        + ("" if bound is None else f"; best possible at most {bound:.6g}")
        + ("" if selection.stop_reason == "size" else f"; stop reason: {selection.stop_reason}")
    )
