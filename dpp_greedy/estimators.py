"""scikit-learn estimators that choose samples or features. They need the `sklearn` extra."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_greedy.api.coreset_weights import assigned
from dpp_greedy.api.cover import cover
from dpp_greedy.api.select import select
from dpp_greedy.files.frames import features_of, is_frame, read_encoded
from dpp_greedy.files.sources import as_source
from dpp_greedy.files.tables.column import take_rows
from submodular import FacilityLocation, Selection, maximize
from submodular.core.checks.alignment import require_aligned
from submodular.core.checks.arguments import as_choice, as_count
from submodular.core.checks.arrays import (
    as_indices,
    as_matrix,
    as_real_array,
    as_weights,
    require_finite,
)
from submodular.core.checks.extras import needing_extra
from submodular.core.constraints import PerGroup
from submodular.core.memory import require_memory
from submodular.core.native.threads import map_ranges

with needing_extra("sklearn", "a scikit-learn estimator"):
    from sklearn.base import BaseEstimator
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

_METHODS = ("cover", "select")


class _Selector(BaseEstimator):
    def _keep(self, selection: Selection) -> Self:
        self.selection_ = selection
        self.indices_, self.gains_ = selection.indices, selection.gains
        return self


class DiverseSelector(_Selector):
    """Choose samples with `cover` or `select`, alone or in an imbalanced-learn pipeline.

    Parameters
    ----------
    n_select : int, float or None
        How many samples to choose, or a share of them. With a budget it may be None.
    method : {"cover", "select"}
        "cover" finds the most representative samples, which are the ones to train on, and
        "select" those most unlike each other.
    kernel, length_scale, metric, budget, refine, certify
        As for `cover` and `select`.
    ridge : float, optional
        For "select" only; 1e-3 by default.
    max_per_group, min_per_group : int or mapping, optional
        Limits on each group. The groups are the classes in `y`, unless `fit` is given `groups`.
    shares : {"equal", "proportional"}, optional
        For "cover" only: how to split the picks over the groups.
    random_state : int, generator or None
        Seeds "cover" on large inputs.

    Attributes
    ----------
    indices_, gains_ : (n_select,) arrays
        The picks' positions and gains, in pick order.
    selection_ : Selection
        The whole result.

    Examples
    --------
    >>> X, y = np.array([[0.0], [1], [2], [8], [9], [10]]), list("aaabbb")
    >>> selector = DiverseSelector(2, refine=True).fit(X, y)
    >>> selector.predict([[0.5], [7.0]])
    array([1, 4])
    """

    def __init__(
        self,
        n_select: float | None = 10,
        *,
        method: str = "cover",
        kernel: str = "auto",
        length_scale: ArrayLike | None = None,
        metric: str = "euclidean",
        ridge: float | None = None,
        max_per_group: PerGroup | None = None,
        min_per_group: PerGroup | None = None,
        shares: str | None = None,
        budget: float | None = None,
        refine: bool = False,
        certify: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_select = n_select
        self.method = method
        self.kernel = kernel
        self.length_scale = length_scale
        self.metric = metric
        self.ridge = ridge
        self.max_per_group = max_per_group
        self.min_per_group = min_per_group
        self.shares = shares
        self.budget = budget
        self.refine = refine
        self.certify = certify
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        quality: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        targets: Any = None,
        groups: ArrayLike | None = None,
        costs: ArrayLike | None = None,
        given: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
    ) -> Self:
        """Choose among the rows of `X`. The keywords are those of `cover` and `select`."""
        is_cover = as_choice(self.method, "method", _METHODS) == "cover"
        limits = self.max_per_group, self.min_per_group, self.shares
        if groups is None and any(limit is not None for limit in limits):
            groups = y
        own_weights = weights if targets is None else None
        require_aligned(X=X, quality=quality, weights=own_weights, groups=groups, costs=costs)
        features = features_of(X, self.metric)
        self._encoding = features.encoding if features else None
        X = self._checked(X, features.decoded().matrix if features else X, reset=True)
        rows, k = as_source(X) or X, self.n_select
        check_consistent_length(range(rows.shape[0]), y)
        if not (k is None or (isinstance(k, float | np.floating) and 0 < k < 1)):
            k = as_count(k, "n_select")
        names = "kernel length_scale metric max_per_group min_per_group budget refine certify"
        options = {name: getattr(self, name) for name in names.split()}
        options |= {"groups": groups, "costs": costs, "given": given, "exclude": exclude}
        if is_cover:
            if quality is not None or self.ridge is not None:
                raise ValueError("quality and ridge apply to method='select', not to 'cover'")
            targets = None if targets is None else read_encoded(targets, self._encoding)
            options |= {"weights": weights, "targets": targets, "shares": self.shares}
            self._keep(cover(X, k, rng=self.random_state, **options))
        elif weights is not None or targets is not None or self.shares is not None:
            raise ValueError("weights, targets and shares apply to method='cover', not to 'select'")
        else:
            self._keep(select(X, k, quality=quality, ridge=self.ridge, **options))
        known = as_indices([] if given is None else given, "given", rows.shape[0])
        self._items = np.append(self.indices_, known)
        self._rows = take_rows(rows, self._items)
        return self

    def fit_resample(self, X: Any, y: Any = None, **options: Any) -> tuple[Any, Any]:
        """Call `fit`, and return the chosen rows of `X` and `y`. Frames stay frames."""
        selection = self.fit(X, y, **options).selection_
        rows = self._rows[: len(selection)] if as_source(X) else selection.take(X)
        return rows, None if y is None else selection.take(y)

    def predict(self, X: Any) -> NDArray[np.int64]:
        """Return the most similar pick or given row for each row, as its index in `fit`'s data."""
        check_is_fitted(self)
        if "precomputed" in (self.kernel, self.metric):
            raise ValueError("predict needs features, and the picks came from a precomputed matrix")
        rows = self._checked(X, read_encoded(X, self._encoding), reset=False)
        places = assigned(self._rows, range(len(self._items)), self.selection_, rows)
        return np.append(self._items, -1)[places]

    def _checked(self, X: Any, rows: Any, *, reset: bool) -> Any:
        """Return the `rows` that were read from `X`, and check its columns as scikit-learn does."""
        if is_frame(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return as_matrix(rows, "X")
        if hasattr(rows, "to_numpy"):  # A column of vectors.
            rows = as_matrix(rows, "X")
        if source := as_source(rows):
            validate_data(self, np.empty((0, source.shape[1])), reset=reset, skip_check_array=True)
            return rows
        # The solvers look for NaN in a pass that they make anyway, and name the row.
        return validate_data(
            self, _unwrapped(rows), reset=reset, accept_sparse="csr", ensure_all_finite=False
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class DiverseFeatureSelector(SelectorMixin, _Selector):
    """Choose the columns of a dense matrix by their correlations, whatever their units or signs.

    Parameters
    ----------
    n_select : int
        How many features to keep. Constant ones come last.
    method : {"select", "cover"}
        "select" maximises the log det of the picks' correlation matrix. "cover" maximises the sum
        of every feature's squared correlation with its closest pick, in O(features²) memory.
    score_func : callable, optional
        For "select": a function of `(X, y)`, such as `f_classif`, that returns non-negative scores
        or `(scores, p_values)`. A pick's gain then includes the log of its score, and a feature
        that scores 0 or NaN is never chosen.

    Attributes
    ----------
    indices_, gains_, selection_
        As for `DiverseSelector`. `transform` keeps the columns in their original order.

    Examples
    --------
    >>> X = [[1, -2, 0], [2, -4, 1], [3, -6, 0]]
    >>> DiverseFeatureSelector(2).fit(X).get_support()
    array([ True, False,  True])
    """

    def __init__(
        self,
        n_select: int = 10,
        *,
        method: str = "select",
        score_func: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        self.n_select = n_select
        self.method = method
        self.score_func = score_func

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose among the columns of `X`. `y` goes to `score_func`."""
        as_choice(self.method, "method", _METHODS)
        k = as_count(self.n_select, "n_select")
        X = validate_data(self, _unwrapped(X), ensure_all_finite=False)
        require_finite(X, "X")
        columns = _standardised_columns(X)
        if self.method == "select":
            return self._keep(select(columns, k, kernel="cosine", quality=self._quality(X, y)))
        if self.score_func is not None:
            raise ValueError("score_func applies to method='select', not to 'cover'")
        require_memory(8 * len(columns) ** 2, "the correlation matrix", "pass method='select'")
        correlations = columns @ columns.T
        correlations **= 2
        objective = FacilityLocation(correlations, "precomputed")
        return self._keep(maximize(objective, min(k, len(columns)), exact_size=True))

    def _quality(self, X: Any, y: Any) -> NDArray[np.float64] | None:
        if self.score_func is None:
            return None
        scores = self.score_func(X, y)
        # A feature that separates the classes perfectly has an infinite F score.
        scores = np.nan_to_num(scores[0] if isinstance(scores, tuple) else scores, neginf=-1)
        return np.sqrt(as_weights(scores, "the scores from score_func", X.shape[1]))

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.indices_)


def _unwrapped(X: Any) -> Any:
    """scikit-learn would drop a mask, and cannot read a tensor that has gradients."""
    return as_real_array(X, "X") if np.ma.isMaskedArray(X) or hasattr(X, "detach") else X


def _standardised_columns(X: NDArray[Any]) -> NDArray[np.float64]:
    """Return the columns as centred rows of length 1, or 0 for a constant."""
    require_memory(8 * X.size, "a copy of X by columns", "fit on a sample of the rows")
    columns, step = np.empty(X.shape[::-1]), max(16, 2**16 // len(X))

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, step):  # A few at a time, which stay in the cache.
            part = columns[first : min(first + step, stop)]
            part[:] = X[:, first : first + len(part)].T
            part -= part[:, :1].copy()  # A constant becomes exactly 0, which its mean would miss.
            part -= part.mean(axis=1, keepdims=True)
            peaks = np.maximum(part.max(axis=1), -part.min(axis=1))
            part /= np.where(peaks > 0, peaks, 1)[:, None]  # No square may overflow or vanish.
            part /= np.sqrt(np.maximum(np.einsum("ij,ij->i", part, part), 1))[:, None]

    map_ranges(fill, len(columns), 64 * X.size)
    return columns
