import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import coo_matrix

from submodular import Selection, StopReason
from submodular.core.checks.arrays import as_indices

PICKS = Selection(np.array([2, 0]), np.array([1.5, 0.25]), 1.75, StopReason.SIZE, 2.0)
X = np.arange(6).reshape(3, 2)
ROWS = [[4, 5], [0, 1]]


def test_it_stands_for_its_indices():
    assert X[PICKS].tolist() == ROWS
    assert X.T[:, PICKS].T.tolist() == ROWS
    assert pd.DataFrame(X).iloc[PICKS].to_numpy().tolist() == ROWS
    assert list(PICKS) == as_indices(PICKS, "given", 3).tolist() == [2, 0]


def test_a_copy_of_the_indices_is_a_copy():
    np.array(PICKS).sort()
    assert list(PICKS) == [2, 0]


@pytest.mark.parametrize(
    "data",
    [X, X.tolist(), pd.DataFrame(X, index=[2, 1, 0]), pl.DataFrame(X), pa.table(pd.DataFrame(X))],
)
def test_take_goes_by_position_and_keeps_the_type(data):
    assert type(PICKS.take(data)) is type(data)
    assert np.asarray(PICKS.take(data)).tolist() == ROWS


def test_take_reads_any_sparse_format_and_refuses_a_mapping():
    assert PICKS.take(coo_matrix(X)).toarray().tolist() == ROWS
    with pytest.raises(TypeError, match="got dict"):
        PICKS.take({0: "a", 2: "c"})


def test_labels_come_from_the_index():
    assert PICKS.labels(pd.DataFrame(X, index=list("abc"))).tolist() == ["c", "a"]
    with pytest.raises(TypeError, match="take"):
        PICKS.labels(["a", "b", "c"])


def test_it_prints_a_short_table():
    summary, *table = str(PICKS).splitlines()
    assert summary == "Selection of 2: value 1.75, best possible at most 2, stop reason 'size'"
    assert [line.split() for line in table] == [["index", "gain"], ["2", "1.5"], ["0", "0.25"]]
    long = Selection(np.arange(500), np.ones(500), 500.0, StopReason.SIZE)
    assert str(long).endswith("and 490 more")
