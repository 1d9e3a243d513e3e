"""Time every corner beside its rivals, and print one table, worst ratio first."""

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks import corners
from benchmarks.corners import Corner
from benchmarks.harness import best_time, format_seconds, print_header, print_row

PARTS = [module.name for module in pkgutil.iter_modules(corners.__path__) if module.name[0] != "_"]


def chosen_corners(words: list[str]) -> Iterator[tuple[str, Corner]]:
    phrases = [word for word in words if word not in PARTS] or [""]
    for part in [part for part in PARTS if part in words] or PARTS:
        for corner in importlib.import_module(f"{corners.__name__}.{part}").corners():
            if any(phrase in corner.name for phrase in phrases):
                yield part, corner


def race(corner: Corner, seconds: float) -> tuple[float, list[str], bool]:
    """Return the fastest rival's time over ours, the row's cells, and whether all agree."""
    data = corner.build()
    ours = best_time(partial(corner.ours, data), seconds)
    rivals = {
        name: best_time(partial(rival, data), seconds) for name, rival in corner.rivals.items()
    }
    agrees = all(corner.check(data, ours.result, rival.result) for rival in rivals.values())
    times = sorted((rival.seconds, name) for name, rival in rivals.items())
    listed = ", ".join(f"{name} {format_seconds(time)}" for time, name in times)
    return times[0][0] / ours.seconds, [corner.name, format_seconds(ours.seconds), listed], agrees


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.corners", description=__doc__)
    parser.add_argument("words", nargs="*", help=f"any of {PARTS}, or text in a case's name")
    parser.add_argument("--seconds", type=float, default=0.1, help="for each contestant's repeats")
    options = parser.parse_args()
    rows = [(*race(each, options.seconds), part) for part, each in chosen_corners(options.words)]
    if not rows:
        parser.error(f"no case matches {options.words}")
    print_header("ratio", "part", "case", "ours", "rivals, fastest first")
    for ratio, cells, _, part in sorted(rows):
        print_row([f"{ratio:.2f}×", part, *cells])
    if disagreeing := [cells[0] for _, cells, agrees, _ in rows if not agrees]:
        sys.exit("The answers disagree on: " + "; ".join(disagreeing))


if __name__ == "__main__":
    main()
