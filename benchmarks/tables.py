"""Tables under the defaults: how representative the picks are, and how soon they come.

python -m benchmarks.tables [CSV ...]
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn import datasets

import dpp_greedy as dg
from benchmarks.harness import best_time, data_folder, format_seconds, print_header, print_row

SIZES = (10, 30)


def distance_ratio(frame: pd.DataFrame, k: int) -> float:
    """Return the mean distance to a pick on standardised numeric columns, over random choice's."""
    matrix, columns = dg.table_features(frame)
    numbers = frame[columns].select_dtypes("number")
    Z = ((numbers - numbers.mean()) / numbers.std()).fillna(0).to_numpy()
    rng = np.random.default_rng(0)
    draws = [rng.choice(len(Z), k, replace=False) for _ in range(30)]
    ours, *chance = (cdist(Z, Z[p]).min(axis=1).mean() for p in [dg.cover(matrix, k), *draws])
    return ours / np.mean(chance)


def representativeness(paths: list[Path]) -> None:
    frames = {path.name: pd.read_csv(path) for path in paths}
    for name in "wine", "breast_cancer", "diabetes":
        frames[name] = getattr(datasets, f"load_{name}")(as_frame=True).frame
    print_header("table", "rows", *(f"k = {k}" for k in SIZES))
    for name, frame in frames.items():
        print_row([name, len(frame), *(f"{distance_ratio(frame, k):.2f}" for k in SIZES)])


def new_process(path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        np.save(matrix := Path(folder, "rows.npy"), dg.table_features(pd.read_csv(path)).matrix)
        lines = {
            f"`dpp-greedy cover {path.name}`": ["-m", "dpp_greedy", "cover", path, "-k", "10"],
            "the same rows as .npy": ["-m", "dpp_greedy", "cover", matrix, "-k", "10"],
            "`pandas.read_csv` alone": ["-c", f"import pandas; pandas.read_csv({str(path)!r})"],
        }
        print_header("a new process", "time")
        for name, line in lines.items():
            run = partial(subprocess.run, [sys.executable, *line], capture_output=True, check=True)
            print_row([name, format_seconds(best_time(run).seconds)])


if __name__ == "__main__":
    files = list(map(Path, sys.argv[1:])) or sorted((data_folder() / "tables").glob("*.csv"))
    representativeness(files)
    new_process(files[-1])
