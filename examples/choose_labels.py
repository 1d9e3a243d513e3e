"""Choose examples to label: `cover` beside random choice, k-means and `select`."""

import numpy as np
from sklearn.linear_model import LogisticRegression

import dpp_greedy as dg
from examples.common import (
    labelled_data_parser,
    load_labelled,
    nearest_to_centres,
    print_table,
    random_rows,
)


def compare(X: np.ndarray, y: np.ndarray, k: int, seeds: int = 3) -> dict[str, np.ndarray]:
    """Label k rows of four fifths of the data, and test on the other fifth."""
    held_out = len(X) // 5
    pool, labels, test, truth = X[held_out:], y[held_out:], X[:held_out], y[:held_out]

    def outcome(picks: np.ndarray) -> list[float]:
        rows, known = pool[picks], labels[picks]
        nearest = known[(test @ rows.T).argmax(axis=1)]
        model = LogisticRegression(C=100, max_iter=1000).fit(rows, known)
        return [len(set(known)), np.mean(nearest == truth), model.score(test, truth)]

    runs = {
        "random": [random_rows(pool, k, seed) for seed in range(seeds)],
        "k-means": [nearest_to_centres(pool, k, seed) for seed in range(seeds)],
        "select": [dg.select(pool, k)],
        "cover": [dg.cover(pool, k, rng=seed) for seed in range(seeds)],
    }
    return {name: np.mean(list(map(outcome, each)), axis=0) for name, each in runs.items()}


if __name__ == "__main__":
    parser = labelled_data_parser(__doc__)
    parser.add_argument("-k", type=int, default=30)
    options = parser.parse_args()
    outcomes = compare(*load_labelled(options.files), options.k)
    print_table(["classes covered", "nearest neighbour", "logistic regression"], outcomes)
