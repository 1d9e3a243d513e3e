"""Curate a training set from the command line, and test what each share of it is worth."""

import shlex
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from sklearn.linear_model import LogisticRegression

import dpp_greedy as dg
from examples.common import labelled_data_parser, load_labelled, nearest_to_centres, print_table

SHARES = (1, 2, 5, 10, 20, 50)
# Choosing pays while it gains this much accuracy over stratified random choice.
WORTHWHILE = 0.01


def command(line: str, folder: Path, output: str = "picks.csv") -> np.ndarray:
    """Run `dpp-greedy LINE > OUTPUT` in the folder, and return the rows that it chose."""
    print(f"$ dpp-greedy {line} > {output}", file=sys.stderr)
    with (folder / output).open("w") as file:
        arguments = [sys.executable, "-m", "dpp_greedy", *shlex.split(line)]
        subprocess.run(arguments, cwd=folder, stdout=file, check=True)
    return np.loadtxt(folder / output, int, delimiter=",", skiprows=1, usecols=0, ndmin=1)


def like(picks: np.ndarray, X: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    """Return the picks, and as many of each class chosen at random and by k-means."""
    rng, at_random, by_centres = np.random.default_rng(0), [], []
    for label, count in zip(*np.unique(y[picks], return_counts=True), strict=True):
        members = np.flatnonzero(y == label)
        at_random += list(rng.choice(members, count, replace=False))
        by_centres += list(members[nearest_to_centres(X[members], count, 0)])
    return {"cover": picks, "random": np.array(at_random), "k-means": np.array(by_centres)}


def curate(
    X: np.ndarray, y: np.ndarray, folder: Path, shares: tuple[int, ...] = SHARES
) -> dict[str, np.ndarray]:
    """Return the accuracy of cover, random choice and k-means on a held-out fifth of the rows."""
    held_out, X = len(X) // 5, X.astype(np.float32)
    test, truth, X, y = X[:held_out], y[:held_out], X[held_out:], y[held_out:]
    parquet.write_table(pa.table({"label": y, "embedding": list(X)}), folder / "pool.parquet")
    kept = command("deduplicate pool.parquet --threshold 0.98 -o clean.parquet", folder)

    def accuracy(rows: np.ndarray, labels: np.ndarray, counts: np.ndarray | None = None) -> float:
        weights = None if counts is None else counts / counts.mean()
        model = LogisticRegression(C=100, max_iter=1000).fit(rows, labels, weights)
        return model.score(test, truth)

    outcomes = {"every row": np.full(3, accuracy(X, y))}
    X, y = X[kept], y[kept]
    outcomes["no near-copies"] = np.full(3, accuracy(X, y))
    firsts = {}
    for share in shares:
        line = f"cover clean.parquet -k {share}% --group-column label --shares proportional"
        firsts[share] = like(command(line, folder, f"first-{share}.csv"), X, y)
        outcomes[f"{share}%"] = np.array([accuracy(X[p], y[p]) for p in firsts[share].values()])

    # The next batch is still to be labelled, so no method may look at its classes.
    first = firsts[10]["cover"]
    second = command("cover clean.parquet -k 5% --given first-10.csv", folder, "second.csv")
    rest = np.setdiff1d(np.arange(len(X)), first)
    at_random = np.random.default_rng(0).choice(rest, len(second), replace=False)
    batches = second, at_random, rest[nearest_to_centres(X[rest], len(second), 0)]
    # A batch that fills gaps leans toward scattered classes, and a model would learn that lean.
    # So each pick is weighted by the rows that it stands for.
    both = [np.union1d(first, batch) for batch in batches]
    scores = [accuracy(X[p], y[p], dg.coreset_weights(X, p)) for p in both]
    outcomes["10%, then 5%"] = np.array(scores)
    return outcomes


def verdict(outcomes: dict[str, np.ndarray]) -> str:
    for share in (share for share in SHARES if f"{share}%" in outcomes):
        ours, at_random, _ = outcomes[f"{share}%"]
        if ours - at_random < WORTHWHILE:
            return f"Choosing stops paying at {share}%: it gains under a point over random choice."
    return "Choosing gains a point or more over random choice at every share that was tried."


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The number of unique classes")  # As it is, at 1%.
    data = load_labelled(labelled_data_parser(__doc__).parse_args().files)
    with tempfile.TemporaryDirectory() as scratch:
        results = curate(*data, Path(scratch))
    print_table(["cover", "stratified random", "k-means"], results)
    print(verdict(results))
