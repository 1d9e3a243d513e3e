import os
import time

import numpy as np
import psutil
import pytest

import garsdc
import submodular as sm

X = np.random.default_rng(0).normal(size=(60, 12))
SEARCH = {"method": "two_round", "inner": "pareto", "max_evaluations": 3000}


def summary(result):
    return result.indices.tolist(), result.value, result.evaluations, result.stop_reason


def log_call(folder, name="calls"):
    with open(folder / name, "a") as log:
        print(os.getpid(), file=log)


def callers(folder, name="calls"):
    return (folder / name).read_text().split()


def spread(indices):
    return float(np.ptp(X[indices], axis=0).sum()) if len(indices) else 0.0


class Traveller:
    """A set function that logs each time it is unpickled."""

    def __init__(self, folder):
        self.folder = folder

    def __setstate__(self, state):
        vars(self).update(state)
        log_call(self.folder, "arrivals")

    def __call__(self, indices):
        log_call(self.folder)
        return spread(indices)


@pytest.mark.parametrize("options", [{"method": "two_round"}, SEARCH, {"method": "pareto"}])
def test_the_answer_is_the_same_as_without_an_executor(options, cluster_client):
    f, executor = sm.RegressionR2(X[:, 1:], X[:, 0]), cluster_client.get_executor()
    found = sm.maximize(f, 3, executor=executor, rng=0, **options)
    assert summary(found) == summary(sm.maximize(f, 3, rng=0, **options))


def test_select_subset_sends_the_objective_once_and_merges_no_calls(cluster_client, tmp_path):
    f, options = sm.SetFunction(Traveller(tmp_path), 6), {"max_evaluations": 400, "rng": 0}
    found = garsdc.select_subset(f, 2, executor=cluster_client.get_executor(), **options)
    assert len(callers(tmp_path)) == found.evaluations
    assert len(callers(tmp_path, "arrivals")) <= 6
    assert summary(found) == summary(garsdc.select_subset(f, 2, **options))


def test_the_parts_run_on_both_workers(cluster_client, tmp_path):
    def slow(indices):
        log_call(tmp_path)
        time.sleep(0.004)
        return spread(indices)

    f = sm.SetFunction(slow, 60)
    sm.maximize(f, 2, method="two_round", executor=cluster_client.get_executor(), rng=0)
    assert set(callers(tmp_path)) >= set(map(str, cluster_client.run(os.getpid).values()))


def test_a_large_objective_raises_no_warning(cluster_client):
    weights = np.arange(2e6)
    f = sm.SetFunction(lambda indices: weights[indices].sum(), 10)
    found = sm.maximize(f, 3, method="two_round", executor=cluster_client.get_executor(), rng=0)
    assert found.value == 7 + 8 + 9


def test_a_failure_on_a_worker_names_its_subset(cluster_client):
    f = sm.SetFunction(lambda indices: 1 / (2 - len(indices)), 20)
    with pytest.raises(ValueError, match=r"ZeroDivisionError.* on the subset \[\d+, \d+\]"):
        sm.maximize(f, 3, method="two_round", executor=cluster_client.get_executor(), rng=0)


def test_a_killed_worker_does_not_change_the_answer(cluster_client, tmp_path):
    workers = set(cluster_client.run(os.getpid).values())

    def fatal(indices):
        if len(indices) == 2 and os.getpid() in workers:
            try:
                (tmp_path / "killed").touch(exist_ok=False)
            except FileExistsError:
                return spread(indices)
            psutil.Process().kill()
        return spread(indices)

    f, options = sm.SetFunction(fatal, 12), {"max_evaluations": 300, "rng": 0}
    found = garsdc.select_subset(f, 3, executor=cluster_client.get_executor(), **options)
    assert (tmp_path / "killed").exists()
    assert summary(found) == summary(garsdc.select_subset(f, 3, **options))
