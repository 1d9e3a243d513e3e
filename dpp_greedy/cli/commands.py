"""What each subcommand does."""

import sys
from argparse import Namespace
from typing import Any

import numpy as np

import dpp_greedy as dg
from dpp_greedy.cli.inputs import Input
from dpp_greedy.cli.messages import say
from dpp_greedy.cli.reading import read_matrix
from dpp_greedy.cli.writing import check_destinations, write_csv, write_rows
from dpp_greedy.files.tables.column import take_rows
from dpp_greedy.files.tables.table import Table
from submodular.core.checks.arguments import as_count, as_size
from submodular.core.checks.arrays import Indices
from submodular.core.gpu.runtime import uses_gpu
from submodular.core.replacing import replacing
from submodular.core.selection import Selection

_SOLVER_OPTIONS = (
    *("kernel", "metric", "length_scale", "ridge", "threshold", "min_distance", "rng", "route"),
    *("refine", "certify", "max_per_group", "min_per_group", "shares", "budget"),
    *("device", "progress", "checkpoint"),
)
_GROUP_OPTIONS = ("max_per_group", "min_per_group", "shares")
_NEEDS = {
    "group_column": _GROUP_OPTIONS,
    **dict.fromkeys(_GROUP_OPTIONS, ("group_column",)),
    "cost_column": ("budget",),
    "budget": ("cost_column",),
    "model": ("text_column",),
}
# What a verb does not take counts as not stated.
_UNSTATED = dict.fromkeys([*_SOLVER_OPTIONS, "k", "targets", "assignments"])
_MOST_PRINTED_LENGTHS = 12


def run_command(options: Namespace) -> None:
    if options.command == "warm-up":
        dg.warm_up()
        say("select, cover and rerank are compiled")
    elif options.command == "logdet":
        _run_logdet(options)
    else:
        _run_selection(Namespace(**_UNSTATED | vars(options)))


def _run_logdet(options: Namespace) -> None:
    settings = _stated(options, "method", "rtol", "atol", "max_matvecs", "rng", "device")
    uses_gpu(options.device, None)  # A missing GPU is named before the file is read.
    estimate = dg.logdet(read_matrix(options.file), **settings)
    print(estimate.value)
    say(f"within {estimate.error:.2g} at 95% confidence; method {estimate.method}")


def _run_selection(options: Namespace) -> None:
    _check(options)
    data = Input(options)
    settings = _stated(options, *_SOLVER_OPTIONS) | data.row_arguments()
    if options.k is not None:
        n = data.X.shape[0]
        settings["k"] = n if type(options.k) is float and options.k == 1 else as_size(options.k, n)
    elif options.command != "deduplicate":
        settings["k"] = None
    selection = getattr(dg, options.command)(data.X, **settings)

    id_name, picks = data.roles.get("id"), data.in_file(selection.indices)
    ids = data.table.take(picks, [id_name]).columns if id_name else {}
    if options.output:
        matrix = data.features.matrix if data.features and data.divisors is not None else data.X
        features = take_rows(matrix, selection.indices)
        write_rows(options.output, data.table, picks, features, id_name)
    if options.assignments:
        _write_assignments(options, selection.assignments, data)
    if options.plot:
        figure = dg.plot_selection(data.X, selection)
        with replacing(options.plot) as file:
            figure.savefig(file, format=options.plot.suffix[1:].lower(), dpi=120)
    write_csv(sys.stdout, [("index", picks), *ids.items(), ("gain", selection.gains)])
    say(_summary(selection, data))


def _write_assignments(options: Namespace, assignments: Indices, data: Input) -> None:
    """Write a row for each row of the file, or each target, with −1 where no pick stands for it."""
    picks = np.where(assignments < 0, -1, data.in_file(assignments))
    if data.rows is not None and not options.targets:
        known, picks = picks, np.full(data.table.n, -1)
        picks[data.rows] = known
    columns: dict[str, Any] = {"index": np.arange(len(picks))}
    if (name := data.roles.get("id")) and not options.targets:
        ids = data.table.read([name]).columns[name]
        columns[name] = ids
        if picks.min() >= 0:
            columns[f"assignment_{name}"] = take_rows(ids, picks)
    write_rows(
        options.assignments, Table(columns | {"assignment": picks}), columns["index"], picks, None
    )


def _check(options: Namespace) -> None:
    """Refuse what can be refused before the slow work."""
    if isinstance(options.k, int):
        as_count(options.k, "-k")
    elif options.command != "deduplicate" and not _stated(options, "k", "budget", "min_distance"):
        other = "--min-distance or --budget" if options.command == "spread" else "--budget"
        raise ValueError(f"say how many rows to choose with -k, or give a {other}")
    for option, needed in _NEEDS.items():
        if _stated(options, option) and not _stated(options, *needed):
            raise ValueError(f"--{option} needs --{' or --'.join(needed)}".replace("_", "-"))
    if options.columns is not None and options.text_column is not None:
        raise ValueError("pass either --columns or --text-column")
    uses_gpu(options.device, None)
    for source in _stated(options, "file", "targets").values():
        check_destinations(source, _stated(options, "output", "assignments", "plot", "checkpoint"))


def _stated(options: Namespace, *names: str) -> dict[str, Any]:
    """Return the options that were set, so that the defaults are the library's."""
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def _summary(selection: Selection, data: Input) -> str:
    parts = [f"chose {len(selection):,} of {data.X.shape[0]:,} rows"]
    if hasattr(selection, "is_exact"):
        found = "every close pair" if selection.is_exact else "at least 99% of the close pairs"
        return f"{parts[0]}, having found {found}"
    words = "" if getattr(selection, "value_is_exact", True) else "at least "
    parts.append(f"value {words}{selection.value:.6g}")
    if selection.upper_bound is not None:
        parts.append(f"best possible at most {selection.upper_bound:.6g}")
    if selection.certificate:
        parts.append(selection.certificate)
    if selection.kernel:
        parts.append(f"kernel {selection.kernel}")
    if selection.length_scale is not None:
        divisors = 1 if data.divisors is None else data.divisors
        lengths = np.atleast_1d(selection.length_scale * divisors)
        # Passed back, it must give the same kernel, and --length-scale takes in no categories.
        has_categories = data.features and data.features.encoding.categories
        if len(lengths) <= _MOST_PRINTED_LENGTHS and not has_categories:
            parts.append(f"length scale {','.join(f'{length:.6g}' for length in lengths)}")
    if selection.passes:
        parts.append(f"passes over the files: {selection.passes}")
    if selection.stop_reason != "size":
        parts.append(f"stop reason: {selection.stop_reason}")
    return "; ".join(parts)
