"""Keep five search results for a prompt, and see how much of each answer they hold.

The folder holds chunks.json, with `docs` (corpus, start, end, text) and `queries` (q, corpus, and
the `gold` spans that answer it); their embeddings in chunks_docs.npy and chunks_queries.npy; and
chunks_cross_encoder.npz, with the `logits` of some `queries` and their `candidates`.
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import dpp_greedy as dg
from examples.common import print_table

CANDIDATES, KEPT = 100, 5


class Search(NamedTuple):
    query: int
    found: np.ndarray
    scores: np.ndarray


def bm25(texts: list[str], questions: list[str]) -> np.ndarray:
    """Return a score for each question and text, with the usual k1 = 1.5 and b = 0.75."""
    words = re.compile(r"\w+").findall
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    lengths = np.zeros(len(texts))
    for row, text in enumerate(texts):
        for word in words(text.lower()):
            counts[word][row] += 1
            lengths[row] += 1
    damping = 1.5 * (0.25 + 0.75 * lengths / lengths.mean())
    scores = np.zeros((len(questions), len(texts)))
    for own, question in zip(scores, questions, strict=True):
        for word in filter(counts.get, words(question.lower())):
            rows, count = np.array(list(counts[word].items())).T
            rarity = np.log(1 + (len(texts) - len(rows) + 0.5) / (len(rows) + 0.5))
            own[rows] += rarity * count * 2.5 / (count + damping[rows])
    return scores


def searches(folder: Path, texts: dict[str, Any], vectors: np.ndarray) -> dict[str, list[Search]]:
    """Return each query's candidates under each kind of score."""
    cosine = np.load(folder / "chunks_queries.npy").astype(np.float32) @ vectors.T
    lexical = bm25([doc["text"] for doc in texts["docs"]], [q["q"] for q in texts["queries"]])
    fused = sum(1 / (61 + (-scores).argsort().argsort()) for scores in (cosine, lexical))
    lists = {}
    for name, scores in {"cosine": cosine, "BM25": lexical, "fused": fused}.items():
        best = np.argsort(-scores, kind="stable")[:, :CANDIDATES]
        lists[name] = [Search(query, rows, scores[query, rows]) for query, rows in enumerate(best)]
    with np.load(folder / "chunks_cross_encoder.npz") as scored:
        columns = scored["queries"], scored["candidates"], scored["logits"]
        return lists | {"cross-encoder": list(map(Search, *columns))}


def recall(question: dict[str, Any], kept: list[dict[str, Any]]) -> float:
    """Return the share of the answer's characters that are inside the kept chunks."""
    gold = {place for start, end in question["gold"] for place in range(start, end)}
    spans = [range(doc["start"], doc["end"]) for doc in kept if doc["corpus"] == question["corpus"]]
    return 1 - len(gold.difference(*spans)) / len(gold)


def threshold(vectors: np.ndarray, scores: np.ndarray, k: int, limit: float) -> list[int]:
    """Go down the list, and skip a result whose cosine to a kept one is above the limit."""
    kept: list[int] = []
    for row in np.argsort(-scores):
        if len(kept) < k and not (vectors[kept] @ vectors[row] > limit).any():
            kept.append(row)
    return kept


METHODS: dict[str, Callable[..., Iterable[int]]] = {
    "top-k": partial(dg.rerank, diversity=0),
    "threshold 0.9": partial(threshold, limit=0.9),
    "threshold 0.8": partial(threshold, limit=0.8),
    "MMR 0.3": partial(dg.rerank, method="mmr", diversity=0.3),
    "MMR 0.5": partial(dg.rerank, method="mmr"),
    "rerank": dg.rerank,
    "  keeping copies": partial(dg.rerank, max_similarity=None),
    "  diversity 0.8": partial(dg.rerank, diversity=0.8),
}


def compare(folder: Path, methods: Iterable[str] = METHODS) -> dict[str, dict[str, float]]:
    """Return each method's mean recall under each kind of score."""
    texts = json.loads((folder / "chunks.json").read_text(encoding="utf-8"))
    vectors = np.load(folder / "chunks_docs.npy").astype(np.float32)

    def outcome(method: str, search: Search) -> float:
        kept = search.found[list(METHODS[method](vectors[search.found], search.scores, KEPT))]
        return recall(texts["queries"][search.query], [texts["docs"][row] for row in kept])

    lists = searches(folder, texts, vectors)
    return {
        method: {name: np.mean([outcome(method, each) for each in lists[name]]) for name in lists}
        for method in methods
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    outcomes = compare(parser.parse_args().folder)
    rows = {method: np.array(list(each.values())) for method, each in outcomes.items()}
    print_table(list(outcomes["top-k"]), rows)
