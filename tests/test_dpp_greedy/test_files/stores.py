"""Ways to keep a matrix outside memory. Each takes it and a folder, and returns what to pass."""

import numpy as np
import pytest


class Recorded:
    """A user's own array class, which notes its reads and reuses one buffer for them."""

    def __init__(self, data):
        self.data, self.shape, self.dtype, self.reads = data, data.shape, data.dtype, []
        self.buffer = np.empty_like(data)

    def __getitem__(self, span):
        self.reads.append((span.start, span.stop))
        rows = self.data[span]
        self.buffer[: len(rows)] = rows
        return self.buffer[: len(rows)]


def npy(data, folder, name="X.npy"):
    np.save(folder / name, data)
    return folder / name


def npy_shards(data, folder, count=12):
    parts = np.array_split(data, count)
    return [npy(part, folder, f"part-{i}.npy") for i, part in enumerate(parts)]


def npy_folder(data, folder):
    npy_shards(data, folder)
    npy(data[:0], folder, "part-5-empty.npy")
    (folder / "_SUCCESS").touch()
    return str(folder)


def memmap(data, folder):
    return np.load(npy(data, folder), mmap_mode="r")


def swapped(data):
    return data.astype(data.dtype.newbyteorder())


def zarr(data, folder):
    return pytest.importorskip("zarr").create_array(folder / "z", data=data, chunks=(300, 5))


def hdf5(data, folder):
    h5py = pytest.importorskip("h5py")
    with h5py.File(folder / "X.h5", "w") as file:
        file.create_dataset("X", data=swapped(data), chunks=(7, data.shape[1]))
    return h5py.File(folder / "X.h5")["X"]


def dask(data, folder):
    heights = (1, 0, 400, len(data) - 401)
    return pytest.importorskip("dask.array").from_array(data, chunks=(heights, 5))


def parquet(columns, path, **options):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    pq.write_table(pa.table(columns), path, **options)
    return path


def parquet_lists(data, folder):
    columns = {"size": np.arange(len(data)) / 3, "vector": list(data)}
    return parquet(columns, folder / "X.parquet", row_group_size=450)


def parquet_fixed_lists(data, folder):
    pa = pytest.importorskip("pyarrow")
    for i, part in enumerate(np.split(data, [0, 3, 500])):
        vectors = pa.FixedSizeListArray.from_arrays(part.ravel(), data.shape[1])
        parquet({"vector": vectors}, folder / f"part-{i}.parquet")
    return folder


def parquet_columns(data, folder):
    columns = {"doc_id": 7 * np.arange(len(data))} | {f"x.{j}": c for j, c in enumerate(data.T)}
    return [parquet(columns, folder / "X.parquet", row_group_size=9)]


STORES = {
    "parquet lists": parquet_lists,
    "parquet fixed lists": parquet_fixed_lists,
    "parquet columns": parquet_columns,
    "npy": npy,
    "npy by columns": lambda data, folder: npy(np.asfortranarray(swapped(data)), folder),
    "npy shards": npy_shards,
    "tiny npy shards": lambda data, folder: npy_shards(data, folder, 70),
    "npy folder": npy_folder,
    "memmap": memmap,
    "memmap, strided": lambda data, folder: memmap(data.repeat(2, axis=1), folder)[:, ::2],
    "mixed list": lambda data, folder: (data[:9], npy(data[9:500], folder), Recorded(data[500:])),
    "own class": lambda data, folder: Recorded(data),
    "zarr": zarr,
    "hdf5": hdf5,
    "dask": dask,
}
