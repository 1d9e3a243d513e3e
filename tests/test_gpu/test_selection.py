import dataclasses
import importlib
import pickle

import numpy as np
import pytest
from scipy import sparse

import dpp_greedy as dg
import submodular as sm
from dpp_greedy.greedy.arrays.home import OnArrays
from dpp_greedy.greedy.reranking import gpu as queries
from submodular.core.gpu import rows
from submodular.core.gpu.runtime import cupy
from tests.reference import select_matrix
from tests.test_dpp_greedy.exactness import assert_greedy_by_elimination, clustered
from tests.test_dpp_greedy.sharded_cases import GROUPS, QUALITY, X, each_job

pytestmark = pytest.mark.usefixtures("small_pools")


def assert_same(result, expected):
    assert list(result) == list(expected)
    np.testing.assert_allclose(result.gains, expected.gains, atol=1e-8)
    assert result.value == pytest.approx(expected.value, abs=1e-7)
    assert result.stop_reason == expected.stop_reason


@each_job
def test_data_on_the_gpu_gives_the_cpus_picks(cp, data, k, options):
    k = k and min(k, 100)
    assert_same(dg.select(cp.asarray(data), k, **options), dg.select(data, k, **options))


def test_options_may_be_on_the_gpu_too_and_the_data_is_not_changed(cp):
    data, options = cp.asarray(X), {"quality": QUALITY, "groups": GROUPS, "given": np.array([7])}
    there = {name: cp.asarray(value) for name, value in options.items()}
    expected = dg.select(X, 9, max_per_group=1, **options)
    assert_same(dg.select(data, 9, max_per_group=1, **there), expected)
    assert_same(dg.select(data, 9, max_per_group=1, device="cpu", **there), expected)
    np.testing.assert_array_equal(data.get(), X)


def test_an_indefinite_matrix_is_refused(cp):
    L = cp.asarray(np.array([[1, 0.7, 0.7], [0.7, 1, -0.7], [0.7, -0.7, 1]]))
    with pytest.raises(ValueError, match="not positive semidefinite: row 2"):
        dg.greedy_map(L, 3)


@pytest.mark.parametrize(
    "call",
    [
        lambda X: dg.select(X, 2, refine=True),
        lambda X: dg.select(X, 2, certify=True),
        lambda X: dg.select(X, 2, checkpoint="unused.json"),
        lambda X: dg.rerank(X, X[:, 0], 3, window=2),
        lambda X: dg.rerank_many(X[None], X[None, :, 0], 3, window=2),
        lambda X: dg.pivoted_cholesky(dg.RBFKernel(X), 2),
        lambda X: dg.select(sparse.csr_array(X.get()), 2, device="cuda"),
        lambda X: sm.FeatureBased(abs(X)),
    ],
)
def test_what_has_no_gpu_path_is_refused(cp, call):
    with pytest.raises(RuntimeError, match="has no GPU path"):
        call(cp.asarray(X[:20]))


@pytest.mark.parametrize("form", ["array", "file"])
@pytest.mark.parametrize("kernel", ["cosine", "rbf"])
def test_host_data_that_does_not_fit_streams(cp, form, kernel, monkeypatch, tmp_path):
    monkeypatch.setattr("submodular.core.gpu.rows.free_gpu_memory", lambda: 40_000)
    data = np.tile(X[:750], (2, 1)).astype(np.float32)
    np.save(path := tmp_path / "rows.npy", data)
    options = {"kernel": kernel, "given": [3], "quality": QUALITY}
    result = dg.select(data if form == "array" else path, 15, device="cuda", **options)
    assert_same(result, dg.select(data, 15, **options))


def test_a_matrix_that_does_not_fit_streams(cp, monkeypatch):
    monkeypatch.setattr("submodular.core.gpu.rows.free_gpu_memory", lambda: 400_000)
    L = select_matrix(X[:400], "rbf", 3.0)
    assert_greedy_by_elimination(dg.greedy_map(L, 30, device="cuda"), L)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, **on: dg.select(X, 200, kernel="cosine", quality=QUALITY[:600], **on),
        lambda X, **on: dg.select(X, 5, given=np.arange(300), **on),
        lambda X, **on: dg.select(X, 200, kernel="rbf", length_scale=0.01, **on),
        lambda X, **on: dg.spread(X, 200, **on),
        lambda X, **on: dg.spread(X, 5, given=np.arange(300), **on),
        lambda X, **on: dg.rerank(X, QUALITY[:600], 200, method="mmr", **on),
    ],
    ids=["log det", "given", "ties", "spread", "spread given", "mmr"],
)
def test_the_host_hears_of_pools_and_not_of_picks(card, monkeypatch, call):
    monkeypatch.setattr("dpp_greedy.greedy.arrays.home._LEAST_GPU_POOL", 400)
    monkeypatch.setattr("dpp_greedy.greedy.arrays.home._LEAST_GUESSED_COST", np.inf)
    data = clustered(0, 600, 30)
    assert_same(call(data, device="cuda"), call(data))
    assert card.waits < 150


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.uint8])
def test_narrow_rows_are_swept_as_they_are_whatever_cublas_is_set_to(cp, monkeypatch, dtype):
    monkeypatch.setenv("CUPY_TF32", "1")
    data, widest, widened = (9 * abs(X)).astype(dtype), [], rows.widened
    monkeypatch.setattr(rows, "widened", lambda *a: widest.append(len(a[0])) or widened(*a))
    result = dg.select(cp.asarray(data), 8, kernel="cosine")
    assert_greedy_by_elimination(result, select_matrix(data.astype(float)))
    assert max(widest) <= 48  # Only a pool's rows are copied.


def test_a_call_runs_on_the_card_that_holds_its_data(card):
    cp, data, scores = cupy(), X[:60].astype(np.float16), QUALITY[:60]
    with cp.cuda.Device(1):
        there = cp.asarray(data)
    for call in (
        lambda X: dg.select(X, 4, given=[1]),
        lambda X: dg.select(X, 4, kernel="rbf"),
        lambda X: dg.spread(X, 4),
        lambda X: dg.cover(X, 4),
        lambda X: dg.rerank(X, scores, 4),
        lambda X: dg.rerank_many([X, X[:9]], [scores, scores[:9]], 4)[0],
        lambda X: dg.greedy_map(dg.RBFKernel(X), 4, method=dg.Partitioned(reserve=9), rng=0),
        lambda X: sm.maximize(sm.FacilityLocation(X), 4),
    ):
        assert list(call(there)) == list(call(data))
    with pytest.raises(ValueError, match="rows is on GPU 1, but the call runs on GPU 0"):
        rows._measure_rows(1, 32, there, *there.shape, cp.empty(60))


def test_screening_resumes_after_gains_too_close_for_float32(cp, monkeypatch):
    data = np.random.default_rng(0).normal(size=(400, 30)).astype(np.float32)
    # The first pick explains almost nothing of the others, and the same of each.
    data[:, 0] = 1e-4 * np.linalg.norm(data[:, 1:], axis=1)
    data[0] = np.eye(30)[0]
    screens, sweep = [], OnArrays.sweep
    monkeypatch.setattr(
        OnArrays, "sweep", lambda it: screens.append(it._factor.screens) or sweep(it)
    )
    assert_greedy_by_elimination(
        dg.select(data, 25, kernel="cosine", device="cuda"), select_matrix(data)
    )
    assert False in screens
    assert screens[-1]


class Foreign:
    """An array of another library, which offers DLPack and has a bfloat16 of its own."""

    def __init__(self, memory, dtype):
        self.memory, self.dtype, self.shape = memory, dtype, memory.shape
        self.ndim = memory.ndim

    def __len__(self):
        return len(self.memory)

    def __getitem__(self, key):
        return Foreign(self.memory[key], self.dtype)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self):
        raise NotImplementedError

    def view(self, dtype):
        return Foreign(self.memory.view(dtype), np.dtype(dtype))


def test_bfloat16_comes_in_by_its_bits(card):
    bits = (X.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    values = (bits.astype(np.uint32) << 16).view(np.float32)
    result = dg.select(Foreign(bits, "bfloat16"), 20, kernel="cosine")
    assert_greedy_by_elimination(result, select_matrix(values))
    lists, scores = Foreign(bits.reshape(30, 50, 12), "bfloat16"), QUALITY.reshape(30, 50)
    assert_same(dg.rerank_many(lists, scores, 3)[1], dg.rerank(values[50:100], scores[1], 3))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("library", ["torch", "jax"])
def test_tensors_of_other_libraries(library, dtype):
    pytest.importorskip("cupy", reason="there is no GPU, or no CuPy")
    module = pytest.importorskip(library)
    if library == "torch":
        data = module.tensor(X, dtype=getattr(module, dtype), device="cuda", requires_grad=True)
        values = data.detach().double().cpu().numpy()
    else:
        data = importlib.import_module("jax.numpy").asarray(X, dtype)
        values = np.asarray(data.astype("float32"))
    assert_greedy_by_elimination(dg.select(data, 20), select_matrix(values))


@pytest.mark.parametrize("diversity", [0, 0.5, 0.9, 1])
@pytest.mark.parametrize("form", ["array", "ragged", "ragged on the host"])
def test_many_queries_take_one_launch(cp, diversity, form, monkeypatch):
    lists = clustered(1, 5 * 70, 40).astype(np.float16).reshape(5, 70, 40)
    scores = QUALITY[:350].reshape(5, 70).round(1)
    lists[0, 30:40], lists[1, :3], scores[2, 4:], scores[3] = lists[0, 0], 0, -np.inf, 2.0
    scores[0, 30:40] = 50
    if form != "array":
        lists, scores = ([a[: 70 - 9 * i] for i, a in enumerate(both)] for both in (lists, scores))
    expected = dg.rerank_many(lists, scores, 8, diversity=diversity)
    if form != "ragged on the host":
        lists = cp.asarray(lists) if form == "array" else list(map(cp.asarray, lists))
    launches, launch = [], queries.pick_items
    monkeypatch.setattr(queries, "pick_items", lambda *a: launches.append(1) or launch(*a))
    monkeypatch.setattr(OnArrays, "__init__", None)
    results = dg.rerank_many(lists, scores, 8, diversity=diversity, device="cuda")
    for result, one in zip(results, expected, strict=True):
        assert_same(result, one)
    assert len(launches) == 1


def test_answers_are_built_on_use_and_are_selections_in_a_list(cp):
    lists, scores = X[:36].reshape(3, 12, -1), QUALITY[:36].reshape(3, 12)
    results, expected = (dg.rerank_many(each, scores, 4) for each in (cp.asarray(lists), lists))
    assert type(results) is list
    assert not any("indices" in vars(result) for result in results)
    assert (str(results[0]), repr(results[0])[:18]) == (str(expected[0]), "Selection(indices=")
    assert_same(dataclasses.replace(results[1], upper_bound=1.0), expected[1])
    assert_same(copy := pickle.loads(pickle.dumps(results[2])), expected[2])
    assert (type(copy), isinstance(results[2], dg.Selection)) == (dg.Selection, True)


def test_a_query_of_nothing_but_repeats_is_finished_alone(cp):
    lists, scores = np.stack([X[:12], np.tile(X[:3], (4, 1))]), QUALITY[:24].reshape(2, 12)
    results = dg.rerank_many(cp.asarray(lists), cp.asarray(scores), 7)
    for result, one in zip(results, dg.rerank_many(lists, scores, 7), strict=True):
        assert_same(result, one)
