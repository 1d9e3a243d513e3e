import os
from pathlib import Path
from unittest import mock

import numpy as np

import dpp_greedy as dg

X = np.random.default_rng(0).normal(size=(12, 4)).round(4)
IDS = ["007", "NA", "1e3", "null", "a,b", "Zoë", "2020-01-01", "1.10", "#9", "-3", "true", "x y"]
NAMES = ["a", "b", "c", "d"]
with mock.patch.dict(os.environ, DPP_GREEDY_ENGINE="array"):
    BEST = dg.select(X, 12)


def lines(separator=",", decimal="."):
    """The sample as the lines of a text table, with a column of names first."""
    numbers = [[repr(value).replace(".", decimal) for value in row] for row in X.tolist()]
    rows = [[f'"{name}"', *row] for name, row in zip(IDS, numbers, strict=True)]
    return [separator.join(row) for row in [["name", *NAMES], *rows]]


def save(rows, name="in.csv", ending="\n", encoding="utf-8"):
    Path(name).write_bytes("".join(row + ending for row in rows).encode(encoding))
