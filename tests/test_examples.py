"""The examples run, and the outcomes that the manual reports on the bundled data hold."""

from sklearn.datasets import load_diabetes

from examples import choose_labels, place_sensors, rerank_results
from examples.common import load_labelled


def test_reranking_trades_relevance_for_topics():
    outcomes = rerank_results.compare(*load_labelled([]), queries=30)
    cosine, _, topics = outcomes["rerank 0.8"] / outcomes["top-k"]
    assert 0.9 < cosine < 1
    assert topics > 2


def test_labelling_covers_picks_beats_random_choice_and_select():
    outcomes = choose_labels.compare(*load_labelled([]), k=30, seeds=1)
    assert outcomes["cover"][0] == 10
    assert outcomes["cover"][1] > max(outcomes["random"][1], outcomes["select"][1]) + 0.1


def test_select_leaves_the_least_worst_variance():
    outcomes = place_sensors.compare(load_diabetes().data, 100, 0.2, seeds=1)
    for rival in "random", "k-means", "cover":
        assert outcomes["select"][1] < outcomes[rival][1] / 2
