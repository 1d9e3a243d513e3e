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
from dpp_greedy.files.tables.table import take_rows
from submodular.core.checks.arguments import as_count, as_size
from submodular.core.gpu.runtime import uses_gpu
from submodular.core.replacing import replacing
from submodular.core.selection import Selection

_SOLVER_OPTIONS = (
    *("kernel", "metric", "length_scale", "ridge", "rng", "route", "refine", "certify", "device"),
    *("max_per_group", "budget", "progress", "checkpoint"),
)
_NEEDS = {
    "group_column": ("max_per_group",),
    "max_per_group": ("group_column",),
    "cost_column": ("budget",),
    "budget": ("cost_column",),
    "model": ("text_column",),
}
# Options that only some verbs have.
_OTHERS = ("quality_column", "checkpoint")
_MOST_PRINTED_LENGTHS = 12


def run_command(options: Namespace) -> None:
    if options.command == "warm-up":
        dg.warm_up()
        say("select, cover and rerank are compiled")
    elif options.command == "logdet":
        _run_logdet(options)
    else:
        _run_selection(Namespace(**dict.fromkeys(_OTHERS) | vars(options)))


def _run_logdet(options: Namespace) -> None:
    settings = _stated(options, "method", "rtol", "atol", "max_matvecs", "rng", "device")
    uses_gpu(options.device, None)  # A missing GPU is named before the file is read.
    estimate = dg.logdet(read_matrix(options.file), **settings)
    print(estimate.value)
    say(f"within {estimate.error:.2g} at 95% confidence; method {estimate.method}")


def _run_selection(options: Namespace) -> None:
    _check(options)
    data = Input(options, as_released=False)
    settings = _stated(options, *_SOLVER_OPTIONS) | data.row_arguments()
    n = data.X.shape[0]
    k = n if options.k == 1 and isinstance(options.k, float) else as_size(options.k, n)
    selection = getattr(dg, options.command)(data.X, k, **settings)

    id_name, picks = data.roles.get("id"), data.in_file(selection.indices)
    ids = [] if id_name is None else [(id_name, data.table.take(picks, [id_name]).cells(id_name))]
    if options.output:
        matrix = data.features.matrix if data.features and data.divisors is not None else data.X
        features = take_rows(matrix, selection.indices)
        write_rows(options.output, data.table, picks, features, id_name)
    if options.plot:
        figure = dg.plot_selection(data.X, selection)
        with replacing(options.plot) as file:
            figure.savefig(file, format=options.plot.suffix[1:].lower(), dpi=120)
    write_csv(sys.stdout, [("index", picks.tolist()), *ids, ("gain", selection.gains.tolist())])
    say(_summary(selection, data))


def _check(options: Namespace) -> None:
    """Refuse what can be refused before the slow work."""
    if isinstance(options.k, int):
        as_count(options.k, "-k")
    elif options.k is None and options.budget is None:
        raise ValueError("say how many rows to choose with -k, or give a --budget")
    for option, needed in _NEEDS.items():
        if _stated(options, option) and not _stated(options, *needed):
            raise ValueError(f"--{option} needs --{' or --'.join(needed)}".replace("_", "-"))
    if options.text_column is not None and (options.columns or options.missing == "skip"):
        raise ValueError("--text-column takes neither --columns nor --missing skip")
    uses_gpu(options.device, None)
    check_destinations(options.file, _stated(options, "output", "plot", "checkpoint"))


def _stated(options: Namespace, *names: str) -> dict[str, Any]:
    """Return the options that were set, so that the defaults are the library's."""
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def _summary(selection: Selection, data: Input) -> str:
    parts = [f"chose {len(selection):,} of {data.X.shape[0]:,} rows; value {selection.value:.6g}"]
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
