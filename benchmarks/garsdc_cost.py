"""The image searches' own time for each query, and `select_subset` on the sonar table.

python -m benchmarks.garsdc_cost
"""

import json
import time
from functools import partial

import numpy as np

import garsdc
import submodular as sm
from benchmarks.harness import best_time, data_folder, format_seconds, print_header, print_row

QUERIES, SEEDS = 500, 20


def scene(objects, side):
    """Return a 640 x 480 image, its objects, and an instant detector that never loses one."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, (640 - side, 480 - side), (100, 2))
    boxes, labels = np.hstack([corners, corners + side]), rng.integers(80, size=100)
    scores = np.where(np.arange(100) < objects, 0.9, 0.1)

    def detector(image):
        return boxes, scores + 0.05 * rng.random(100), labels

    return (
        detector,
        rng.integers(256, size=(480, 640, 3), dtype=np.uint8),
        boxes[:objects],
        labels[:objects],
    )


def search_cost():
    scenes = (1, 450), (7, 150), (60, 60)
    print_header("method", *(f"{objects} of side {side}" for objects, side in scenes))
    for method in "auto", "garsdc", "square":
        attack = partial(garsdc.attack, method=method, max_queries=QUERIES, rng=0, progress=False)
        times = [best_time(partial(attack, *scene(*one)), 0.5, pause=0).seconds for one in scenes]
        print_row([method, *(format_seconds(seconds / QUERIES) for seconds in times)])


def sonar():
    folder = data_folder() / "regression"
    table = np.loadtxt(folder / "sonar.csv", delimiter=",", skiprows=1)
    optimum = json.loads((folder / "reference.json").read_text())["sonar.csv"]["optimal_r2"]
    f = sm.RegressionR2(table[:, :-1], table[:, -1])
    print(f"\nGreedy reaches {sm.maximize(f, 8).value / optimum:.3f} of the optimum.\n")
    garsdc.select_subset(f, 8, rng=0)  # It may compile.
    print_header("parts", "mean share of the optimum", "worst", "evaluations", "time")
    for parts in 1, 2, 4, 8:
        start = time.perf_counter()
        results = [garsdc.select_subset(f, 8, parts=parts, rng=seed) for seed in range(SEEDS)]
        seconds = (time.perf_counter() - start) / SEEDS
        shares = np.array([result.value for result in results]) / optimum
        spent = np.mean([result.evaluations for result in results])
        cells = f"{shares.mean():.3f}", f"{shares.min():.3f}", f"{spent:,.0f}"
        print_row([parts, *cells, format_seconds(seconds)])


if __name__ == "__main__":
    search_cost()
    sonar()
