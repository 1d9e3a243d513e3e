"""The examples run, and the outcomes that the manual reports on the bundled data hold."""

from sklearn.datasets import load_diabetes
from threadpoolctl import threadpool_limits

from examples import choose_labels, curate_training_set, place_sensors, rerank_results
from examples.common import load_labelled


def test_reranking_finds_more_of_the_answers_than_top_k(real_data):
    methods = "top-k", "  keeping copies", "rerank"
    top, copies, ours = rerank_results.compare(real_data / "retrieval", methods).values()
    for scores, recall in ours.items():
        assert recall > max(top[scores] + 0.02, copies[scores] - 0.005)


def test_labelling_covers_picks_beats_random_choice_and_select():
    outcomes = choose_labels.compare(*load_labelled([]), k=30, seeds=1)
    assert outcomes["cover"][0] == 10
    assert outcomes["cover"][1] > max(outcomes["random"][1], outcomes["select"][1]) + 0.1


def test_a_tenth_that_the_command_curates_beats_a_stratified_random_tenth(tmp_path, monkeypatch):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "array")
    X, y = load_labelled([])
    with threadpool_limits(1):  # Threads only slow such small fits.
        outcomes = curate_training_set.curate(X[:900], y[:900], tmp_path, shares=(10,))
    ours, at_random, _ = outcomes["10%"]
    assert ours > at_random + 0.01
    assert outcomes["no near-copies"][0] > outcomes["every row"][0] - 0.01


def test_select_leaves_the_least_worst_variance():
    outcomes = place_sensors.compare(load_diabetes().data, 100, 0.2, seeds=1)
    for rival in "random", "k-means", "cover":
        assert outcomes["select"][1] < outcomes[rival][1] / 2
