import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from itertools import cycle, islice

import numpy as np
import psutil
import pytest
import scipy.sparse

from dpp_greedy import RBFKernel
from dpp_greedy.files.sources import as_source
from submodular.core.kernels.choosing import choose_similarity
from tests.test_dpp_greedy.test_files.stores import STORES, Recorded, npy_shards

X = np.random.default_rng(0).normal(size=(1000, 12)).astype(np.float32)

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.mark.parametrize(
    ("store", "dtype"),
    [*zip(STORES, cycle(["float16", "int8"])), ("npy", "float16"), ("parquet lists", "int8")],
)
def test_every_way_of_reading_gives_the_stored_rows(store, dtype, tmp_path):
    data = (20 * X).astype(dtype)
    source = as_source(STORES[store](data, tmp_path))
    assert (source.shape, source.dtype) == (data.shape, data.dtype)
    firsts, blocks = zip(*source.blocks(), strict=True)
    assert len(blocks) > 1
    assert list(firsts) == list(np.cumsum([0, *map(len, blocks)])[:-1])
    assert all(len(b) and b.flags.c_contiguous and b.dtype == dtype for b in blocks)
    np.testing.assert_array_equal(np.concatenate(blocks), data)
    np.testing.assert_array_equal(source.load(), data)
    for rows in [], [999], [5, 999, 0, 5, 400, 401], [*range(999, 0, -97), *range(280, 320, 3)]:
        np.testing.assert_array_equal(source.take(rows), data[rows])


def test_data_in_memory_is_no_source(tmp_path):
    frames = [pytest.importorskip(name).DataFrame(X) for name in ("pandas", "polars")]
    copy = STORES["memmap"](X, tmp_path).copy()
    for data in X, X.tolist(), list(X), [X, X], [], scipy.sparse.csr_array(X), copy, *frames:
        assert as_source(data) is None


def test_only_what_is_wanted_is_read():
    array = Recorded(X)
    source = as_source(array)
    [(first, block)] = source.blocks(lambda start, stop: start <= 500 < stop)
    assert array.reads == [(first, first + len(block))]
    array.reads.clear()
    source.take([900, 3])
    assert sorted(array.reads) == [(3, 4), (900, 901)]


def test_reading_runs_a_little_ahead_and_stops_on_close():
    array = Recorded(X)
    blocks = as_source(array).blocks()
    next(blocks)
    deadline = time.monotonic() + 30
    while len(array.reads) < 5 and time.monotonic() < deadline:
        time.sleep(0.001)
    blocks.close()
    assert len(array.reads) == 5
    assert not [t for t in threading.enumerate() if t.name.startswith("dpp-greedy-read")]


def test_slices_that_belie_the_array_are_refused():
    array = Recorded(X)
    array.shape = (1001, 12)
    with pytest.raises(ValueError, match=r"X\[\d+:1001\] has shape"):
        as_source(array).load()
    array.shape, array.dtype = X.shape, np.dtype("int16")
    with pytest.raises(ValueError, match="has dtype float32, but X has int16"):
        as_source(array).load()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "no file"),
        (lambda path: os.truncate(path, 500), "truncated"),
        (lambda path: os.truncate(path, 20), "EOF"),
        (lambda path: os.truncate(path, 0), "EOF"),
        (lambda path: path.write_bytes(2 * path.read_bytes()), "appended"),
        (lambda path: np.save(path, X[:, :5]), "5 columns"),
        (lambda path: np.save(path, X[0]), "2-D"),
        (lambda path: np.save(path, X.astype("f8")), "dtype float64"),
        (lambda path: np.save(path, X.astype("c8")), "complex"),
        (lambda path: np.save(path, X.astype(object)), "pickled"),
    ],
)
def test_a_bad_shard_is_named_before_any_work(spoil, message, tmp_path):
    paths = npy_shards(X, tmp_path)
    spoil(paths[3])
    with pytest.raises((ValueError, FileNotFoundError), match=message) as caught:
        as_source(paths)
    assert "part-3.npy" in str(caught.value)


def test_a_shard_that_changes_between_passes_is_named(tmp_path):
    paths = npy_shards(X, tmp_path)
    source = as_source(paths)
    source.load()
    os.truncate(paths[3], 200)
    with pytest.raises(ValueError, match=r"part-3\.npy changed"):
        source.load()


CUT_SHORT = """
import os, sys, numpy as np
from dpp_greedy.files.sources import as_source
source = as_source(sys.argv[1])
_, block = next(source.blocks())
others = np.load(sys.argv[1], mmap_mode="r")
status = os.stat(sys.argv[1])
os.truncate(sys.argv[1], 0)
print(block.sum(), flush=True)
os.truncate(sys.argv[1], status.st_size)
os.utime(sys.argv[1], ns=(status.st_atime_ns, status.st_mtime_ns))
try:
    as_source(sys.argv[2]).take([0])
    source.take([0])
except ValueError as error:
    print(error, flush=True)
os.truncate(sys.argv[1], 0)
others.sum()
"""


@pytest.mark.skipif(os.name != "posix", reason="Windows lets no one shorten a mapped file")
def test_a_file_that_is_cut_short_in_the_middle_of_a_block_is_named(tmp_path):
    """A fault in a map that is not ours still ends the process."""
    line = [sys.executable, "-c", CUT_SHORT, *npy_shards(X, tmp_path, 2)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=60)
    assert "part-0.npy changed while it was being read" in done.stdout
    assert done.returncode == -signal.SIGBUS


HOST = """
import ctypes, faulthandler, os, signal, sys, numpy as np
from dpp_greedy.files.sources import as_source
def handler():
    ctypes.CDLL(None).sigaction(signal.SIGBUS, None, action := (ctypes.c_void_p * 32)())
    return action[0]
signal.signal(signal.SIGBUS, print)
before = handler()
as_source(sys.argv[2]).take([0])
print(handler() == before, flush=True)
signal.signal(signal.SIGBUS, signal.SIG_DFL)
first = as_source(sys.argv[2])
faulthandler.enable()
second, own = as_source(sys.argv[2]), np.load(sys.argv[1], mmap_mode="r")
os.truncate(sys.argv[1], 0)
own.sum()
"""


@pytest.mark.skipif(os.name != "posix", reason="Windows has no SIGBUS")
def test_the_host_program_gets_its_handler_back_and_its_own_faults(tmp_path):
    """`faulthandler` is turned on between two maps, so that each handler follows the other."""
    line = [sys.executable, "-c", HOST, *npy_shards(X, tmp_path, 2)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.returncode) == ("True\n", -signal.SIGBUS)
    assert "Bus error" in done.stderr


def test_a_gap_in_padded_numbers_is_named(tmp_path):
    for part in 0, 1, 3:
        np.save(tmp_path / f"part-{part:05}.npy", X)
    with pytest.raises(FileNotFoundError, match="lacks the shard part-00002"):
        as_source(tmp_path)
    np.save(tmp_path / "part-00002.npy", X)
    assert as_source(tmp_path).shape == (4000, 12)


def test_a_lost_band_of_zarr_chunks_is_named(tmp_path):
    data = X.copy()
    data[:, :5] = data[7] = 0  # Zarr stores no chunk that is all zeros.
    array = STORES["zarr"](data, tmp_path)
    np.testing.assert_array_equal(as_source(array).load(), data)
    shutil.rmtree(tmp_path / "z/c/1")
    with pytest.raises(ValueError, match="no chunk stored for rows 300 to 599"):
        as_source(array).load()


def test_many_shards_keep_few_files_open(tmp_path):
    source = as_source(npy_shards(X, tmp_path, 500))
    process = psutil.Process()
    assert max(len(process.open_files()) for _ in islice(source.blocks(), 0, None, 10)) < 100


@pytest.mark.parametrize("data", [X, X[:1], X[:0], X * (np.arange(1000) % 333 == 2)[:, None]])
def test_the_default_length_scale_is_that_in_memory(data):
    similarity = choose_similarity(as_source(Recorded(data)), "rbf")
    assert similarity.length_scale == RBFKernel(data).length_scale


def test_a_nan_is_traced_to_its_shard(tmp_path):
    data = X.copy()
    data[[250, 800], 2] = np.nan
    with pytest.raises(ValueError, match=r"in row 250 \(row 50 of .*part-2\.npy\)"):
        as_source(npy_shards(data, tmp_path, 10)).require_finite()
