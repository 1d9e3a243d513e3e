"""The `garsdc` command."""

import argparse
import sys
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

from garsdc.adapters import DTYPES, HuggingFaceDetector
from garsdc.attacks import METHODS
from garsdc.coco import CocoDataset
from garsdc.evaluation import evaluate
from garsdc.priors import BackbonePrior
from garsdc.report import Report
from garsdc.searches.base import Evolution

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    options = _parser().parse_args(arguments)
    try:
        report = _evaluate(options)
    except KeyboardInterrupt:
        print("\nStopped. Finished images are kept: the same command resumes.", file=sys.stderr)
        return _INTERRUPTED
    except (ImportError, MemoryError, OSError, RuntimeError, TypeError, ValueError) as error:
        print(f"garsdc: error: {error}", file=sys.stderr)
        return 1
    print(f"{report}\nThe report is in {options.output}")
    return 0


def _evaluate(options: argparse.Namespace) -> Report:
    dataset = CocoDataset(options.images, options.annotations)
    if Path(options.model).resolve() in [Path(name).resolve() for name in options.surrogate]:
        raise ValueError("--surrogate must be another model than --model")
    placement = {"device": options.device, "dtype": options.dtype}
    if options.size is not None:
        placement["size"] = options.size
    detector = HuggingFaceDetector(options.model, **placement)
    names, renames = detector.class_names or {}, dict(options.rename)
    if unknown := sorted(renames.keys() - names.values()):
        raise ValueError(f"--rename: the model has no class named {unknown[0]!r}")
    detector.class_names = {label: renames.get(name, name) for label, name in names.items()}
    return evaluate(
        detector,
        dataset,
        options.output,
        epsilon=options.epsilon,
        max_queries=options.max_queries,
        score_threshold=options.score_threshold,
        method=options.method,
        priors=[BackbonePrior(name, **placement) for name in options.surrogate],
        **{name: getattr(options, name) for name in Evolution._fields},
        batch_size=options.batch_size,
        rng=options.seed,
        progress=options.progress,
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="garsdc")
    summary = "Measure how far a small bounded change to each image degrades an object detector."
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser("evaluate", help=summary, description=summary)

    add = command.add_argument_group("required").add_argument
    add("--model", required=True, metavar="NAME_OR_FOLDER", help="a Hugging Face detection model")
    add("--images", required=True, type=Path, metavar="DIR", help="the folder of images")
    add("--annotations", required=True, type=Path, metavar="FILE.json", help="in COCO format")
    add("-o", "--output", required=True, type=Path, metavar="REPORT_DIR", help="reuse to resume")

    add = command.add_argument_group("the search").add_argument
    add("--epsilon", type=fraction, default=0.05, help="largest change, such as 8/255 (0.05)")
    add("--max-queries", type=int, default=4000, help="for each image (4000)")
    add("--score-threshold", type=float, default=0.5, help="from which a detection counts (0.5)")
    add("--method", choices=METHODS, default="auto", help="(auto)")
    add(
        "--surrogate",
        action="append",
        default=[],
        metavar="NAME_OR_FOLDER",
        help="an image model to take a prior from, such as timm/resnet18.a1_in1k; repeatable",
    )
    add("--seed", type=int, default=0, help="(0)")
    add("--progress", action=argparse.BooleanOptionalAction, help="(shown on a terminal)")

    add = command.add_argument_group("the paper's parameters, for --method garsdc").add_argument
    for name, default in Evolution._field_defaults.items():
        add(f"--{name.replace('_', '-')}", type=type(default), help=f"({default})")

    add = command.add_argument_group("the model").add_argument
    add("--size", type=int, help="resize the shorter side to this (the model's own)")
    add("--device", default="cpu", help="a torch device (cpu)")
    add("--dtype", choices=DTYPES, default="float32", help="(float32)")
    add("--batch-size", type=int, default=1, help="images attacked side by side (1)")
    add(
        "--rename",
        action="append",
        default=[],
        type=_pair,
        metavar="CLASS=CATEGORY",
        help="pair a class of the model with a category of another name; repeatable",
    )
    return parser


def fraction(text: str) -> float:
    """Read "0.05" or "8/255"."""
    try:
        return float(Fraction(text))
    except ArithmeticError as error:
        raise ValueError(text) from error


def _pair(text: str) -> tuple[str, str]:
    name, _, category = text.partition("=")
    if not (name and category):
        raise argparse.ArgumentTypeError(f"expected CLASS=CATEGORY, got {text!r}")
    return name, category
