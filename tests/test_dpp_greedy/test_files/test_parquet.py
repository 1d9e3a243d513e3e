import os

import numpy as np
import pytest

from dpp_greedy import open_parquet
from dpp_greedy.files.sources import as_source
from tests.test_dpp_greedy.test_files.stores import parquet

X = np.random.default_rng(0).normal(size=(40, 3))
ROWS = X.tolist()


def shards(folder, last):
    parquet({"v": ROWS}, folder / "a.parquet")
    return parquet(last, folder / "b.parquet", row_group_size=16).parent


def replaced(row, cell):
    return {"v": [*ROWS[:row], cell, *ROWS[row + 1 :]]}


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (replaced(21, None), "row 21 .* expected a vector of 3 numbers"),
        (replaced(21, [1.0, 2.0]), "row 21 .* expected a vector of 3 numbers"),
        (replaced(21, [1.0, None, 2.0]), "row 21 .* finite numbers"),
        ({"v": X[:, :2].tolist()}, "row 0 .* expected a vector of 3 numbers"),
        ({"v": X[:, 0]}, "has dtype double, but in .*a.parquet it has list of double"),
        ({"v": list(X.astype("f4"))}, "has dtype list of float"),
        ({"w": ROWS}, "in its columns: v, w"),
    ],
)
def test_a_bad_shard_is_named_before_any_work(last, message, tmp_path):
    with pytest.raises(ValueError, match=rf"b\.parquet: .*{message}"):
        as_source(shards(tmp_path, last))


@pytest.mark.parametrize(
    "last", [replaced(21, [1.0, np.nan, 2.0]), {"v": [*ROWS[:21], [1.0, 2.0], [1.0] * 4]}]
)
def test_a_bad_row_that_no_count_shows_is_named_when_it_is_read(last, tmp_path):
    source = as_source(shards(tmp_path, last))
    with pytest.raises(ValueError, match=r"b\.parquet: row 21 "):
        source.load()


def test_a_damaged_shard_is_named(tmp_path):
    path = shards(tmp_path, {"v": ROWS}) / "b.parquet"
    whole = path.read_bytes()
    path.write_bytes(whole[:4] + b"\xff" * 200 + whole[204:])
    with pytest.raises(ValueError, match=r"b\.parquet: "):
        as_source(tmp_path).load()
    os.truncate(path, len(whole) // 2)
    with pytest.raises(ValueError, match=r"b\.parquet: "):
        as_source(tmp_path)


def test_ids_are_told_from_features_across_tiny_shards(tmp_path):
    for row in range(0, 40, 2):
        columns = {"x": X[row : row + 2, 0], "konto": [row, row + 1], "y": X[row : row + 2, 1]}
        parquet(columns, tmp_path / f"{row}.parquet")
    np.testing.assert_array_equal(as_source(tmp_path).load(), X[:, :2])


def test_named_columns_are_put_side_by_side(tmp_path):
    path = parquet({"a": ROWS, "b": X[:, :2].tolist(), "id": np.arange(40)}, tmp_path / "X.pq")
    with pytest.raises(ValueError, match=r"several columns hold vectors \(a, b\).*open_parquet"):
        as_source(path)
    np.testing.assert_array_equal(open_parquet(path, "a").load(), X)
    both = np.column_stack([np.arange(40), X[:, :2]])
    np.testing.assert_array_equal(open_parquet([path], ["ID", "b"]).load(), both)
    with pytest.raises(ValueError, match="no column named 'c'"):
        open_parquet(path, "c")


def test_a_file_without_rows_is_an_empty_source(tmp_path):
    assert as_source(parquet({"x": X[:0, 0]}, tmp_path / "X.parquet")).shape[0] == 0


def test_a_row_group_is_never_held_whole(tmp_path):
    pa = pytest.importorskip("pyarrow")
    data = np.random.default_rng(0).random((200_000, 64))
    vectors = pa.FixedSizeListArray.from_arrays(data.ravel(), 64)
    options = {"row_group_size": len(data), "use_dictionary": False, "compression": "none"}
    source = as_source(parquet({"v": vectors}, tmp_path / "X.parquet", **options))
    before = pa.total_allocated_bytes()
    assert max(pa.total_allocated_bytes() - before for _ in source.blocks()) < 0.6 * data.nbytes


@pytest.mark.parametrize(("present", "absent"), [((0, 2), 1), ((0, 1), 2), ((2, 3), 1)])
def test_a_shard_that_the_names_call_for_is_missed(present, absent, tmp_path):
    for part in present:
        parquet({"v": ROWS}, tmp_path / f"train-0000{part}-of-00003.parquet")
    with pytest.raises(FileNotFoundError, match=f"train-0000{absent}-of-00003"):
        as_source(tmp_path)
    parquet({"v": ROWS}, tmp_path / f"train-0000{absent}-of-00003.parquet")
    assert as_source(tmp_path).shape == (120, 3)


def test_a_column_of_arrow_tensors_holds_vectors(tmp_path):
    import pyarrow as pa

    path = parquet({"v": pa.FixedShapeTensorArray.from_numpy_ndarray(X)}, tmp_path / "a.parquet")
    np.testing.assert_array_equal(as_source(path).load(), X)
