"""The command's arguments."""

import argparse
from pathlib import Path
from typing import NoReturn

from dpp_greedy.cli.messages import say
from submodular.core.kernels.features import KERNEL_NAMES

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"error: {message} (see {self.prog} --help)")
        raise SystemExit(2)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="dpp-greedy", description="Choose a small, diverse, good subset of rows.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in {
        "select": "the rows most unlike each other: sensors, designs, edge cases",
        "cover": "the rows most representative of the rest: examples to label, summaries",
        "logdet": "the log-determinant of a symmetric positive definite matrix",
    }.items():
        command = commands.add_parser(name, help=summary, description=f"Find {summary}.")
        if name == "logdet":
            _add_logdet_arguments(command)
        else:
            _add_selection_arguments(command, name)
    return parser


def _add_selection_arguments(command: argparse.ArgumentParser, name: str) -> None:
    command.set_defaults(quality_column=None)
    add = command.add_argument
    add("file", type=Path, help=".npy, .npz, .csv, .tsv, .parquet, .jsonl, or a folder of shards")
    add("-k", type=int, help="how many rows to choose; optional with --budget")
    add("-o", "--output", type=Path, metavar="OUT", help="write the chosen rows whole to this file")
    add("--plot", type=Path, metavar="OUT.png", help="draw the picks and their gains")

    add = command.add_argument_group("columns").add_argument
    add("--columns", metavar="A,B", help="the features (the vectors, or else the numeric columns)")
    add("--id-column", metavar="NAME", help="print this column beside each index")
    add("--text-column", metavar="NAME", help="embed this text, and use it as the features")
    add("--model", metavar="NAME_OR_FOLDER", help=f"embeds --text-column ({DEFAULT_MODEL})")

    add = command.add_argument_group("the objective").add_argument
    add("--kernel", choices=KERNEL_NAMES, help="(cosine); use rbf for coordinates")
    add("--length-scale", type=float, help="for rbf and matern (the median distance)")
    if name == "select":
        add("--quality-column", metavar="NAME", help="non-negative weights; 0 is never chosen")
        add("--ridge", type=float, help="added to the kernel's diagonal (0.001)")
    else:
        add("--seed", type=int, dest="rng", metavar="N", help="for large inputs (0)")
        add("--route", choices=("auto", "exact", "sampled"), help="(exact up to 8,000 rows)")
    add("--refine", action="store_true", help="improve the picks by swaps")
    add("--certify", action="store_true", help="report a bound on the best possible value")

    add = command.add_argument_group("constraints").add_argument
    add("--group-column", metavar="NAME", help="with --max-per-group")
    add("--max-per-group", type=int, metavar="N", help="the most picks from one group")
    add("--cost-column", metavar="NAME", help="with --budget")
    add("--budget", type=float, help="the most that the picks may cost in all")
    add("--given", type=indices, metavar="I,J", help="rows that are chosen already")
    add("--exclude", type=indices, metavar="I,J", help="rows never to choose")

    add = command.add_argument_group("text files").add_argument
    add("--encoding", help="such as cp1252 or utf-16 (utf-8)")
    add("--separator", metavar="CHARACTER", help="between cells (found from the file)")
    add("--decimal", choices=("point", "comma"), help="(found from the file)")
    add("--header", action=argparse.BooleanOptionalAction, help="(found from the file)")

    add = command.add_argument_group("running").add_argument
    if name == "select":
        add(
            "--checkpoint", type=Path, metavar="FILE", help="save progress here, and resume from it"
        )
    add("--device", choices=("cpu", "cuda"), help="(cpu); cuda needs a GPU and CuPy")
    add("--progress", action=argparse.BooleanOptionalAction, help="(shown on a terminal)")


def _add_logdet_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", type=Path, help="Matrix Market (.mtx, .mtx.gz), .npy, or a dense or sparse .npz")
    add("--method", choices=("auto", "exact", "chebyshev", "lanczos"), help="(auto)")
    add("--rtol", type=float, help="the relative error to reach (0.001)")
    add("--atol", type=float, help="the absolute error that is enough (chosen from the matrix)")
    add("--max-matvecs", type=int, metavar="N", help="the work limit of an estimate")
    add("--seed", type=int, dest="rng", default=0, metavar="N", help="for an estimate (0)")
    add("--device", choices=("cpu", "cuda"), help="(cpu)")


def indices(text: str) -> list[int]:
    return [int(part) for part in text.split(",") if part.strip()]
