"""The command's arguments."""

import argparse
import csv
import re
from pathlib import Path
from typing import NoReturn

from dpp_greedy.cli.messages import say
from dpp_greedy.files.tables.encoding import MISSING_RULES
from submodular.core.kernels.choosing import KERNEL_NAMES, METRICS

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_SELECTIONS = {
    "cover": "choose typical rows: examples to label, summaries, training sets",
    "select": "choose the rows that span the most volume: edge cases, sensors",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"error: {message} (see {self.prog} --help)")
        raise SystemExit(2)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="dpp-greedy", description="Choose a small, diverse, good subset of rows.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")

    for name, summary in _SELECTIONS.items():
        _add_selection_arguments(command(name, summary), name)
    _add_logdet_arguments(command("logdet", "find a positive definite matrix's log-determinant"))
    command("warm-up", "compile now, so that later runs need not")
    return parser


def _add_selection_arguments(command: argparse.ArgumentParser, name: str) -> None:
    add = command.add_argument
    add("file", type=Path, help=".npy, .npz, .csv, .tsv, .parquet, .jsonl, or a folder of shards")
    add("-k", type=size, help="how many rows to choose, such as 100 or 10%%")
    add("-o", "--output", type=Path, metavar="OUT", help="write the chosen rows whole to this file")
    add("--plot", type=Path, metavar="OUT.png", help="draw the picks and their gains")

    add = command.add_argument_group("columns").add_argument
    add("--columns", type=names, metavar="A,B*", help="the features (found from the file)")
    add("--drop-columns", type=names, metavar="A,B*", default=[], help="never features")
    add("--missing", choices=MISSING_RULES, default="fill", help="for empty cells (fill)")
    add("--id-column", metavar="NAME", help="print this column beside each index")
    add("--text-column", metavar="NAME", help="embed this text, and use it as the features")
    add("--model", metavar="NAME_OR_FOLDER", help=f"embeds --text-column ({DEFAULT_MODEL})")

    add = command.add_argument_group("the objective").add_argument
    add("--kernel", choices=KERNEL_NAMES, help="(cosine for embeddings, and otherwise rbf)")
    add("--metric", choices=METRICS, help="how rbf and matern measure distance (euclidean)")
    add("--length-scale", type=lengths, metavar="L[,L]", help="in the file's own units")
    if name == "select":
        add("--quality-column", metavar="NAME", help="non-negative weights; 0 is never chosen")
        add("--ridge", type=float, help="added to the kernel's diagonal (0.001)")
    else:
        add("--seed", type=int, dest="rng", metavar="N", help="for large inputs (0)")
        add("--route", choices=("auto", "exact", "sampled"), help="(exact up to 8,000 rows)")
    add("--refine", action="store_true", help="improve the picks by swaps")
    add("--certify", action="store_true", help="report a bound on the best possible value")

    add = command.add_argument_group("constraints").add_argument
    add("--group-column", metavar="NAME", help="each row's group, for the next options")
    add("--max-per-group", type=int, metavar="N", help="the most picks from one group")
    add("--cost-column", metavar="NAME", help="with --budget")
    add("--budget", type=float, help="the most that the picks may cost in all; -k is then optional")
    add("--given", type=indices, metavar="I,J|FILE", help="rows that are chosen already")
    add("--exclude", type=indices, metavar="I,J|FILE", help="rows never to choose")

    add = command.add_argument_group("text files").add_argument
    add("--encoding", help="such as cp1252 or utf-16 (utf-8)")
    add("--separator", metavar="CHARACTER", help="between cells (found from the file)")
    add("--decimal", choices=("point", "comma"), help="(found from the file)")
    add("--header", action=argparse.BooleanOptionalAction, help="(found from the file)")

    add = command.add_argument_group("running").add_argument
    if name == "select":
        add("--checkpoint", type=Path, metavar="FILE", help="save progress here, and resume")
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


def size(text: str) -> int | float:
    """Return a count, or a share of the rows as a float."""
    if re.fullmatch(r"[-+]?\d+", text):
        return int(text)
    share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if not (0 < share < 1 or (share == 1 and text.endswith("%"))):
        raise argparse.ArgumentTypeError(f"invalid integer or share {text!r}; write 100 or 10%")
    return share


def names(text: str) -> list[str]:
    return text.split(",")


def lengths(text: str) -> float | list[float]:
    return list(map(float, text.split(","))) if "," in text else float(text)


def indices(text: str) -> list[int]:
    """Read a list of rows, or those that an earlier run printed into a file."""
    if re.fullmatch(r"[-\d,\s]*", text):
        return [int(part) for part in text.split(",") if part.strip()]
    try:
        with open(text, encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.reader(file) if row]
        return [int(row[0]) for row in rows[bool(rows) and rows[0][0] == "index" :]]
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"expected indices, or a file of them: {error}") from None
