"""The command's arguments."""

import argparse
import csv
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from dpp_greedy.cli.messages import say
from dpp_greedy.files.tables.encoding import MISSING_RULES
from submodular.core.kernels.choosing import KERNEL_NAMES, METRICS
from submodular.core.kernels.distances import DISTANCE_NAMES

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_SELECTIONS = {
    "cover": "choose typical rows: examples to label, summaries, training sets",
    "select": "choose the rows that span the most volume: edge cases, sensors",
    "spread": "choose rows as far apart as possible: point clouds, molecules",
    "deduplicate": "drop near-copies, and keep the first or the best of each",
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
    def group(title: str) -> Callable[..., None]:
        """Return a function that adds an option, to all verbs or to those that are `only` named."""
        arguments = command.add_argument_group(title)

        def add(*flags: str, only: str = name, **settings: Any) -> None:
            if name in only.split():
                arguments.add_argument(*flags, **settings)

        return add

    sized, kernels = "cover select spread", "cover select"
    add = group("input and output")
    add("file", type=Path, help=".npy, .npz, .csv, .tsv, .parquet, .jsonl, or a folder of shards")
    add("-k", type=size, only=sized, help="how many rows to choose, such as 100 or 10%%")
    add("-o", "--output", type=Path, metavar="OUT", help="write the chosen rows whole to this file")
    add("--plot", type=Path, metavar="OUT.png", help="draw the picks and their gains")
    standing = "write which chosen row stands for each row"
    add("--assignments", type=Path, metavar="OUT", only="cover deduplicate", help=standing)

    add = group("columns")
    add("--columns", type=names, metavar="A,B*", help="the features (found from the file)")
    add("--drop-columns", type=names, metavar="A,B*", default=[], help="never features")
    add("--missing", choices=MISSING_RULES, default="fill", help="for empty cells (fill)")
    add("--id-column", metavar="NAME", help="print this column beside each index")
    add("--text-column", metavar="NAME", help="embed this text, and use it as the features")
    add("--model", metavar="NAME_OR_FOLDER", help=f"embeds --text-column ({DEFAULT_MODEL})")

    add = group("the objective")
    add("--kernel", choices=KERNEL_NAMES, only=kernels, help="(cosine for embeddings, else rbf)")
    add("--metric", choices=METRICS, only=kernels, help="the distance of rbf and matern")
    add("--length-scale", type=lengths, metavar="L[,L]", only=sized, help="in the file's units")
    add("--threshold", type=float, only="deduplicate", help="a cosine above it is a copy (0.95)")
    add("--kernel", choices=("cosine", "tanimoto"), only="deduplicate", help="for --threshold")
    add("--metric", choices=DISTANCE_NAMES, only="spread deduplicate", help="(euclidean)")
    add("--min-distance", type=float, only="spread deduplicate", help="in the file's units")
    add("--quality-column", metavar="NAME", only="select deduplicate", help="higher is better")
    add("--ridge", type=float, only="select", help="added to the kernel's diagonal (0.001)")
    add("--weight-column", metavar="NAME", only="cover", help="3 counts as three copies")
    add("--targets", type=Path, metavar="FILE", only="cover", help="cover these rows instead")
    add("--route", choices=("auto", "exact", "sampled"), only="cover", help="(by the size)")
    add("--seed", type=int, dest="rng", metavar="N", only="cover deduplicate", help="(0)")
    add("--refine", action="store_true", only=kernels, help="improve the picks by swaps")
    add("--certify", action="store_true", only=sized, help="bound the best possible value")

    add = group("constraints")
    add("--group-column", metavar="NAME", only=sized, help="for the options on groups")
    add("--max-per-group", type=int, metavar="N", only=sized, help="the most picks from a group")
    add("--min-per-group", type=int, metavar="N", only=sized, help="the fewest")
    add("--shares", choices=("equal", "proportional"), only="cover", help="split k over groups")
    add("--cost-column", metavar="NAME", only=sized, help="with --budget")
    add("--budget", type=float, only=sized, help="the most that the picks may cost in all")
    add("--given", type=indices, metavar="I,J|FILE", help="rows that are chosen already")
    add("--exclude", type=indices, metavar="I,J|FILE", help="rows never to choose")

    add = group("text files")
    add("--encoding", help="such as cp1252 or utf-16 (utf-8)")
    add("--separator", metavar="CHARACTER", help="between cells (found from the file)")
    add("--decimal", choices=("point", "comma"), help="(found from the file)")
    add("--header", action=argparse.BooleanOptionalAction, help="(found from the file)")

    add = group("running")
    add("--checkpoint", type=Path, metavar="FILE", only="select", help="save progress, and resume")
    add("--device", choices=("cpu", "cuda"), only=sized, help="(cpu); cuda needs a GPU and CuPy")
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
        lines = list(io.StringIO(Path(text).read_text("utf-8-sig").casefold().lstrip()))
        separator = max(",;\t", key="".join(lines[:1]).count)
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator)]
        rows = list(filter(any, rows))
        place = rows.pop(0).index("index") if rows and "index" in rows[0] else 0
        return [int(row[place]) for row in rows]
    except (OSError, IndexError, ValueError) as error:
        raise argparse.ArgumentTypeError(
            f"expected indices, or a file of them, alone or in a column named index: {error}"
        ) from None
