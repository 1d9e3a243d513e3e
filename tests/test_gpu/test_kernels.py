import numpy as np
import pytest
from scipy import sparse

import dpp_greedy as dg
from dpp_greedy.files.sources import as_source
from submodular.core.gpu import rows as gpu_rows
from submodular.core.gpu.runtime import BFLOAT16, require_gpu_memory, running_on
from submodular.core.kernels.choosing import build_kernel
from submodular.core.kernels.distances import distance_kernel
from tests.reference import KERNEL_NAMES, similarity

X = np.random.default_rng(0).normal(size=(70, 37))


@pytest.mark.parametrize("kernel", KERNEL_NAMES)
@pytest.mark.parametrize("dtype", [np.float64, np.float16, np.int64])
def test_a_kernel_on_gpu_data_has_the_defined_entries(cp, kernel, dtype):
    data = np.asfortranarray(3 * X * (np.arange(70) != 5)[:, None]).astype(dtype)
    host, ours = build_kernel(data, kernel), build_kernel(cp.asarray(data), kernel)
    K = similarity(data, kernel, host.settings["length_scale"])
    np.testing.assert_allclose(ours.block(), K, atol=1e-11)
    np.testing.assert_allclose(ours @ X[:, :3], K @ X[:, :3], atol=1e-9)


def test_qualities_and_a_ridge_follow_a_kernel_to_the_gpu(cp):
    quality = np.linspace(0, 2, 70)
    for host, ours in (
        (kernel := dg.RBFKernel(X, 4.0, quality=quality, ridge=0.5), kernel.on_device("cuda")),
        (kernel, dg.RBFKernel(cp.asarray(X), 4.0, quality=cp.asarray(quality), ridge=0.5)),
        (kernel := dg.MatrixKernel(X @ X.T, quality=quality, ridge=0.5), kernel.on_device("cuda")),
    ):
        np.testing.assert_allclose(ours.block(), host.block(), atol=1e-11)
        np.testing.assert_allclose(ours @ X, host.block() @ X, atol=1e-9)


PLACES, BITS = np.c_[20 * X[:, 0], 70 * X[:, 1]], X > 0.5
DISTANCES = np.abs(X[:, :1] - X[:, 0])


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (X[:, :4] * [1, 10, 100, 1e3], {}),
        (PLACES, {"metric": "haversine"}),
        (DISTANCES, {"metric": "precomputed"}),
        (BITS, {"kernel": "tanimoto"}),
        (np.packbits(BITS, axis=1), {"kernel": "tanimoto"}),
        (abs(X).round(), {"kernel": "tanimoto"}),
    ],
)
def test_the_gpu_chooses_and_computes_the_kernel_that_the_host_does(cp, data, options):
    host = build_kernel(data, k=5, **options)
    for ours in build_kernel(cp.asarray(data), k=5, **options), host.on_device("cuda"):
        assert ours.is_cuda
        np.testing.assert_allclose(ours.block(), host.block(), atol=1e-11)


@pytest.mark.parametrize(
    ("metric", "data"), [("cosine", X), ("haversine", PLACES), ("precomputed", DISTANCES)]
)
def test_distances_on_the_gpu_are_those_on_the_host(cp, metric, data):
    ours, host = distance_kernel(cp.asarray(data), metric), distance_kernel(data, metric)
    np.testing.assert_allclose(ours.block(), host.block(), atol=1e-11)


def test_rows_that_stream_are_prepared_block_by_block(card):
    host = dg.RBFKernel(np.tile(PLACES, (9, 1)), 900.0, metric="haversine")
    card.free_bytes = 16_000
    ours = host.on_device("cuda")
    assert ours.data.held is None
    np.testing.assert_allclose(ours.block([3, 600], range(50)), host.block([3, 600], range(50)))


@pytest.mark.parametrize("form", ["array", "files"])
def test_the_rows_that_fit_are_held_and_only_the_others_cross_again(card, form, tmp_path):
    data = np.random.default_rng(0).normal(size=(1000, 25)).astype(np.float32)
    for place, part in enumerate(np.split(data, [300, 800])):
        np.save(tmp_path / f"{place}.npy", part)
    card.free_bytes = 80_000
    rows = gpu_rows.GpuRows(data if form == "array" else as_source(tmp_path), "X")
    rows.hold_what_fits(10_000)
    card.bytes_moved = 0
    blocks = list(rows.blocks(50))
    assert card.bytes_moved == data[600:].nbytes
    assert [start for start, _ in blocks] == np.cumsum([0, *(len(b) for _, b in blocks)])[
        :-1
    ].tolist()
    np.testing.assert_array_equal(np.concatenate([block.get() for _, block in blocks]), data)
    for items in [999, 0, 600, 599], [5, 5], [700]:
        np.testing.assert_array_equal(rows.take(np.array(items)).get(), data[items])


@pytest.mark.parametrize("dtype", [np.float32, np.float16, BFLOAT16, np.int8, np.uint8])
def test_narrow_products_are_within_float32s_error_across_the_edges_of_tiles(cp, dtype):
    values = np.random.default_rng(0).integers(-100 * (dtype != np.uint8), 100, (300, 37))
    bits = values.astype(np.float32).view(np.uint32) >> 16
    stored = cp.asarray((bits if dtype == BFLOAT16 else values).astype(dtype))
    gaps = gpu_rows.narrow_products(cp.asarray(X), stored).get() - X @ values.T
    assert (abs(gaps) < 2.0**-21 * (abs(X) @ abs(values.T))).all()


def test_every_half_and_bfloat_widens_exactly(cp):
    bits = np.arange(2**16, dtype=np.uint16)
    halves = gpu_rows.widened(cp.asarray(bits.view(np.float16)), np.float32).get()
    np.testing.assert_array_equal(halves, bits.view(np.float16).astype(np.float32))
    finite = bits[(bits & 0x7F80) != 0x7F80]
    floats = (finite.astype(np.uint32) << 16).view(np.float32)  # Subnormals are among them.
    for stored in finite.view(BFLOAT16), floats:
        np.testing.assert_array_equal(gpu_rows.widened(cp.asarray(stored)).get(), floats)


def test_rows_of_extreme_length_keep_their_cosines(cp):
    kernel = dg.CosineKernel(cp.asarray(X[:3] * [[1e200], [1e-200], [1]]))
    np.testing.assert_allclose(kernel.block(), similarity(X[:3]), atol=1e-14)


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (
            np.where(np.arange(70)[:, None] >= 41, np.nan, X),
            ValueError,
            "NaN or infinite .* row 41",
        ),
        (X * 1e200, ValueError, "length above 1e140"),
        (X[0], ValueError, "must be 2-D"),
        (X.astype(complex), ValueError, "complex"),
    ],
)
def test_bad_data_is_named(cp, data, error, message):
    with pytest.raises(error, match=message):
        dg.LinearKernel(cp.asarray(data))


def test_kernels_without_a_gpu_path_are_refused(cp):
    for kernel in dg.LinearKernel(sparse.csr_array(X)), dg.CallableKernel([1], lambda i: [1]):
        with pytest.raises(RuntimeError, match="has no GPU path; pass device='cpu'"):
            kernel.on_device("cuda")


def test_the_launcher_refuses_what_the_routine_would_misread(cp):
    rows, out = cp.asarray(X), cp.empty(70)
    for arguments in (
        (rows.T, 37, 70, out),
        (rows, 70, 37, out.astype(np.float32)),
        (rows, 70, 37, np.empty(70)),
        (rows, 70.0, 37, out),
        (rows.astype(np.int64), 70, 37, out),
    ):
        with pytest.raises(TypeError, match="measure_rows"):
            gpu_rows._measure_rows(1, 32, *arguments)


def test_running_out_of_memory_names_the_size_and_the_remedy(cp):
    with pytest.raises(MemoryError, match=r"a table needs 5,000.0 GB of GPU memory.*lower k"):
        require_gpu_memory(5e12, "a table", "lower k")
    with pytest.raises(MemoryError, match=r"8,796,093,022,208 bytes.*'cpu'"), running_on(None):
        cp.empty(2**40)
