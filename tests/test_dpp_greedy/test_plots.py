import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.sparse import csr_array
from sklearn.decomposition import PCA

import dpp_greedy as dg

X = np.random.default_rng(0).normal(size=(200, 30)) * 0.7 ** np.arange(30) + 5
PICKS = dg.Selection(np.array([5, 2, 9]), np.array([4.0, 2, 1]), 7.0, dg.StopReason.SIZE, 8.0)

pytestmark = [
    pytest.mark.usefixtures("engine"),
    pytest.mark.parametrize("engine", ["array"], indirect=True),
]


def test_the_curves_show_the_gains_their_sum_and_the_bound():
    gains, value = Figure().subplots(2)
    assert dg.plot_gains(PICKS, ax=gains).lines[0].get_ydata().tolist() == [4, 2, 1]
    total, bound = dg.plot_value(PICKS, ax=value).lines
    assert total.get_xydata().tolist() == [[1, 4], [2, 6], [3, 7]]
    assert bound.get_xydata().tolist() == [[3, 7], [3, 8]]


def test_the_value_of_spread_is_no_sum():
    picks = dg.spread(X, 5)
    assert dg.plot_value(picks, ax=Figure().subplots()).lines[0].get_ydata()[-1] == picks.value


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_the_projection_is_the_principal_components(form):
    rows, picks = dg.plot_picks(form(X), PICKS, kernel="rbf", ax=Figure().subplots()).collections
    expected = PCA(2).fit(np.vstack([X[PICKS], X])).transform(X)
    assert abs(rows.get_offsets().data) == pytest.approx(abs(expected), abs=1e-6)
    assert picks.get_offsets().data == pytest.approx(rows.get_offsets().data[PICKS])


def test_the_projection_follows_the_results_kernel():
    units = 10.0 ** np.arange(5)
    picks = dg.select(X[:, :5] * units, 3, length_scale=units)
    drawn = dg.plot_picks(X[:, :5] * units, picks, ax=Figure().subplots()).collections[0]
    expected = PCA(2).fit(np.vstack([X[picks, :5], X[:, :5]])).transform(X[:, :5])
    assert abs(drawn.get_offsets().data) == pytest.approx(abs(expected), abs=1e-6)


def test_a_table_is_drawn_on_the_scales_that_spread_used_and_under_its_names():
    frame = pd.DataFrame(X[:, :3] * [1, 1e3, 1e6], columns=["$a^$", "b", "c"])
    picks, (left, right) = dg.spread(frame, 3), Figure().subplots(2)
    spreads = dg.plot_picks(frame, picks, ax=left).collections[0].get_offsets().std(axis=0)
    assert spreads.tolist() == pytest.approx([1, 1], rel=0.2)
    assert dg.plot_picks(frame.drop(columns="c"), picks, ax=right).get_xlabel() == "$a^$"
    right.figure.draw_without_rendering()


@pytest.mark.parametrize("columns", [1, 2])
def test_few_columns_are_drawn_as_they_are(columns):
    picks = dg.plot_picks(X[:, :columns], PICKS, ax=Figure().subplots()).collections[1]
    assert np.array_equal(picks.get_offsets()[:, -columns:], X[PICKS, :columns])
