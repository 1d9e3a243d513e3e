"""Re-rank search results: relevance against topics covered, beside top-k and MMR."""

from functools import partial

import numpy as np

import dpp_greedy as dg
from examples.common import labelled_data_parser, load_labelled, print_table

CANDIDATES, SHOWN = 100, 10


def mmr(vectors: np.ndarray, scores: np.ndarray, diversity: float) -> list[int]:
    """Maximal marginal relevance: penalise the similarity to the closest pick."""
    picks, closest = [int(scores.argmax())], np.full(len(scores), -np.inf)
    while len(picks) < SHOWN:
        closest = np.maximum(closest, vectors @ vectors[picks[-1]])
        worth = (1 - diversity) * scores - diversity * closest
        worth[picks] = -np.inf
        picks.append(int(worth.argmax()))
    return picks


def compare(X: np.ndarray, y: np.ndarray, queries: int) -> dict[str, np.ndarray]:
    """Search the other rows with each of the first, and average over those queries."""
    methods = {"top-k": lambda vectors, scores: np.argsort(-scores)[:SHOWN]}
    for diversity in (0.3, 0.5, 0.6, 0.7):
        methods[f"MMR {diversity}"] = partial(mmr, diversity=diversity)
    for diversity in (0.5, 0.7, 0.8, 0.9, 0.95):
        methods[f"rerank {diversity}"] = partial(dg.rerank, k=SHOWN, diversity=diversity)

    corpus, labels = X[queries:], y[queries:]
    totals = {name: np.zeros(3) for name in methods}
    for scores, topic in zip(X[:queries] @ corpus.T, y, strict=False):
        found = np.argsort(-scores)[:CANDIDATES]
        for name, method in methods.items():
            shown = found[method(corpus[found], scores[found])]
            on_topic = np.mean(labels[shown] == topic)
            totals[name] += scores[shown].mean(), on_topic, len(set(labels[shown]))
    return {name: total / queries for name, total in totals.items()}


if __name__ == "__main__":
    parser = labelled_data_parser(__doc__)
    parser.add_argument("--queries", type=int, default=300)
    options = parser.parse_args()
    outcomes = compare(*load_labelled(options.files), options.queries)
    print_table(["cosine to query", "share on topic", "topics covered"], outcomes)
