"""Tables and files under the defaults: python -m benchmarks.tables picks|command|parquet [FOLDER].

FOLDER keeps the 1.5 GB of Parquet between runs.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet
from scipy.spatial.distance import cdist
from sklearn import datasets

import dpp_greedy as dg
from benchmarks.harness import (
    best_time,
    data_folder,
    format_seconds,
    noisy_mixtures,
    print_header,
    print_row,
)

SIZES = (10, 30)


def distance_ratio(frame: pd.DataFrame, k: int) -> float:
    """Return the mean distance to a pick on standardised numeric columns, over random choice's."""
    matrix, columns = dg.table_features(frame)
    numbers = frame[columns].select_dtypes("number")
    Z = ((numbers - numbers.mean()) / numbers.std()).fillna(0).to_numpy()
    rng = np.random.default_rng(0)
    draws = [rng.choice(len(Z), k, replace=False) for _ in range(200)]
    ours, *chance = (cdist(Z, Z[p]).min(axis=1).mean() for p in [dg.cover(matrix, k), *draws])
    return ours / np.mean(chance)


def picks(_: Path) -> None:
    frames = {p.stem: pd.read_csv(p) for p in sorted((data_folder() / "tables").glob("*.csv"))}
    for name in "wine", "breast_cancer", "digits":
        frames[name.replace("_", " ")] = getattr(datasets, f"load_{name}")(as_frame=True).frame
    print_header("table", "rows", *(f"distance against random choice, k = {k}" for k in SIZES))
    for name, frame in frames.items():
        print_row([name, f"{len(frame):,}", *(f"{distance_ratio(frame, k):.2f}" for k in SIZES)])


def command(folder: Path) -> None:
    """Time new processes with nothing compiled, beside ones that only read the file."""
    rows, pixels = (
        noisy_mixtures(50_000),
        np.load(data_folder() / "features/fashion_mnist_test.npz"),
    )
    np.save(folder / "rows.npy", rows)
    parquet.write_table(vectors(rows), folder / "rows.parquet")
    columns = {f"pixel{j}": column for j, column in enumerate(pixels["X"].T)}
    csv.write_csv(pa.table({"label": pixels["y"]} | columns), folder / "pixels.csv")
    jobs = {
        "`cover`, 344 penguins, CSV": ("cover", data_folder() / "tables/penguins.csv", "read_csv"),
        "`select`, 10,000 × 784 pixels, CSV": ("select", folder / "pixels.csv", "read_csv"),
        "`select`, 50,000 × 384, Parquet": ("select", folder / "rows.parquet", "read_parquet"),
        "`select`, 50,000 × 384, .npy": ("select", folder / "rows.npy", None),
    }
    settings = os.environ | {"DPP_GREEDY_ENGINE": "auto", "NUMBA_CACHE_DIR": str(folder / "none")}

    def seconds(*line: object) -> float:
        words = [sys.executable, *map(str, line)]
        run = partial(subprocess.run, words, env=settings, capture_output=True, check=True)
        return best_time(run, 0, 0).seconds

    print_header("first run, k = 100", "`dpp-greedy`", "only reading it, with pandas or NumPy")
    for name, (verb, path, reader) in jobs.items():
        reading = f"import pandas; pandas.{reader}" if reader else "import numpy; numpy.load"
        ours = seconds("-m", "dpp_greedy", verb, path, "-k", 100)
        print_row([name, *map(format_seconds, (ours, seconds("-c", f"{reading}({str(path)!r})")))])


def vectors(rows: np.ndarray) -> pa.Table:
    return pa.table({"embedding": pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])})


def million_rows(folder: Path) -> None:
    if not (path := folder / "million.parquet").exists():
        parquet.write_table(vectors(noisy_mixtures(10**6)), path)
    runs = {
        "`pyarrow.parquet.read_table` alone": lambda: len(parquet.read_table(path)),
        "`select`, k = 100": partial(dg.select, path, 100),
    }
    times = {name: best_time(run, 0).seconds for name, run in runs.items()}
    print_header("1,000,000 × 384, as PyArrow writes it by default", "time", "against reading")
    for name, seconds in times.items():
        print_row([name, format_seconds(seconds), f"{seconds / next(iter(times.values())):.2f}×"])


if __name__ == "__main__":
    parts = {"picks": picks, "command": command, "parquet": million_rows}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        parts[sys.argv[1]](Path(sys.argv[2] if sys.argv[2:] else scratch))
