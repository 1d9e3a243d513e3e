import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline
from scipy.spatial.distance import cdist
from sklearn.feature_selection import f_classif
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import estimator_checks_generator

import dpp_greedy as dg

X = np.random.default_rng(0).normal(size=(60, 5))
y = (X[:, 3] > 0.5).astype(int)

pytestmark = [
    pytest.mark.usefixtures("engine"),
    pytest.mark.parametrize("engine", ["array"], indirect=True),
]


@pytest.mark.parametrize("estimator", [dg.DiverseSelector(2), dg.DiverseFeatureSelector(1)])
def test_the_estimator_checks_pass(estimator):
    for fresh, check in estimator_checks_generator(estimator):
        if "array_api" not in check.func.__name__:
            check(fresh)


@pytest.mark.parametrize("method", ["select", "cover"])
def test_the_picks_are_the_functions(method):
    options = {"kernel": "rbf", "length_scale": 2.0}
    fitted = dg.DiverseSelector(7, method=method, **options).fit(X, given=[4])
    expected = getattr(dg, method)(X, 7, given=[4], **options)
    assert fitted.indices_.tolist() == list(expected)
    assert fitted.gains_ == pytest.approx(expected.gains)


def test_a_pipeline_trains_on_capped_picks_and_predicts_every_row():
    selector = dg.DiverseSelector(8, method="cover", max_per_group=4)
    pipeline = make_pipeline(selector, KNeighborsClassifier(1)).fit(X, y)
    assert np.bincount(y[pipeline[0].indices_]).tolist() == [4, 4]
    assert pipeline[-1].n_samples_fit_ == 8
    assert len(pipeline.predict(X)) == 60


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_come_back_as_frames(library):
    frame = library.DataFrame(dict(zip("abcde", X.T, strict=True)))
    rows, labels = dg.DiverseSelector(4).fit_resample(frame, library.Series(y))
    picks = dg.cover(X, 4)
    assert isinstance(rows, library.DataFrame)
    assert np.array_equal(rows.to_numpy(), X[picks])
    assert labels.to_list() == y[picks].tolist()


@pytest.mark.parametrize("method", ["select", "cover"])
def test_predict_names_the_nearest_pick_or_given_row(method):
    fitted = dg.DiverseSelector(0.1, method=method, length_scale=2).fit(X[:40], given=[7])
    items = np.append(fitted.indices_, 7)
    assert len(items) == 5
    assert np.array_equal(fitted.predict(X), items[cdist(X, X[items]).argmin(axis=1)])


def test_new_rows_of_a_table_are_read_as_the_first_were():
    frame = pd.DataFrame({"grams": 1e4 * X[:, 0], "b": X[:, 1], "kind": np.array(["p", "q"])[y]})
    frame.loc[3, "b"] = np.nan
    fitted = dg.DiverseSelector(6).fit(frame)
    assert list(fitted.indices_) == list(dg.cover(frame, 6))
    for row in range(8):
        assert fitted.predict(frame[row : row + 1]) == fitted.selection_.assignments[row]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_column_of_vectors_is_a_matrix(library):
    fitted = dg.DiverseSelector(4).fit(library.Series(X.tolist()))
    assert list(fitted.indices_) == list(dg.cover(X, 4))


@pytest.mark.parametrize("limit", [{"shares": "equal"}, {"min_per_group": 4}])
def test_the_classes_are_the_groups(limit):
    assert np.bincount(dg.DiverseSelector(8, **limit).fit_resample(X, y)[1]).tolist() == [4, 4]


def test_weights_and_targets_reach_cover():
    options = {"targets": X[:9] + 0.1, "weights": np.arange(9.0)}
    assert list(dg.DiverseSelector(3).fit(X, **options).indices_) == list(dg.cover(X, 3, **options))


def test_options_that_do_not_apply_are_refused():
    with pytest.raises(ValueError, match="quality and ridge"):
        dg.DiverseSelector(2, method="cover").fit(X, quality=np.ones(60))
    with pytest.raises(ValueError, match="weights, targets and shares"):
        dg.DiverseSelector(2, method="select", shares="equal").fit(X, y)
    with pytest.raises(ValueError, match="align them"):
        dg.DiverseSelector(2, max_per_group=1).fit(pd.DataFrame(X)[::-1], pd.Series(y))
    with pytest.raises(ValueError, match="score_func applies"):
        dg.DiverseFeatureSelector(2, method="cover", score_func=f_classif).fit(X, y)
    with pytest.raises(ValueError, match="inconsistent"):
        dg.DiverseSelector(2).fit(X, y[:-1])


@pytest.mark.parametrize("method", ["select", "cover"])
def test_features_skip_constants_and_rescaled_copies(method):
    wide = np.column_stack([np.full(60, 0.1), X, 7 - 1e3 * X])
    picks = dg.DiverseFeatureSelector(5, method=method).fit(wide).indices_
    assert 0 not in picks
    assert sorted((picks - 1) % 5) == [0, 1, 2, 3, 4]


def test_scores_put_the_informative_feature_first():
    frame = pd.DataFrame(X, columns=list("abcde"))
    fitted = dg.DiverseFeatureSelector(1, score_func=f_classif).fit(frame, y)
    assert fitted.get_feature_names_out().tolist() == ["d"]
    assert np.array_equal(fitted.transform(frame), X[:, [3]])
