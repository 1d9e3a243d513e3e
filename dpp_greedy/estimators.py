"""scikit-learn estimators that choose samples or features. They need the `sklearn` extra."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_greedy.api.cover import cover
from dpp_greedy.api.select import select
from dpp_greedy.files.sources import as_source
from submodular import FacilityLocation, Selection, maximize
from submodular.core.checks.arguments import as_choice, as_count
from submodular.core.checks.arrays import as_real_array, as_weights, require_finite
from submodular.core.checks.extras import needing_extra
from submodular.core.memory import require_memory
from submodular.core.native.threads import map_ranges

with needing_extra("sklearn", "a scikit-learn estimator"):
    from sklearn.base import BaseEstimator
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

_METHODS = ("select", "cover")


class _Selector(BaseEstimator):
    def _keep(self, selection: Selection) -> Self:
        self.selection_ = selection
        self.indices_, self.gains_ = selection.indices, selection.gains
        return self


class DiverseSelector(_Selector):
    """Choose samples with `select` or `cover`, alone or in an imbalanced-learn pipeline.

    Parameters
    ----------
    n_select : int or None
        How many samples to choose. With a budget it may be None.
    method : {"select", "cover"}
        "select" finds the samples most unlike each other, and "cover" the most representative.
        To train a model on the picks, use "cover".
    kernel, length_scale, budget, refine, certify
        As for `select` and `cover`.
    ridge : float, optional
        For "select" only; 1e-3 by default.
    max_per_group : int or mapping, optional
        A cap on each group. The groups are the classes in `y`, unless `fit` is given `groups`.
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
    >>> X, y = np.array([[1, 0], [1, 0.1], [0, 1]]), ["a", "a", "b"]
    >>> DiverseSelector(2).fit_resample(X, y)[1]
    ['a', 'b']
    """

    def __init__(
        self,
        n_select: int | None = 10,
        *,
        method: str = "select",
        kernel: str = "cosine",
        length_scale: float | None = None,
        ridge: float | None = None,
        max_per_group: int | Mapping[Any, int] | None = None,
        budget: float | None = None,
        refine: bool = False,
        certify: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_select = n_select
        self.method = method
        self.kernel = kernel
        self.length_scale = length_scale
        self.ridge = ridge
        self.max_per_group = max_per_group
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
        groups: ArrayLike | None = None,
        costs: ArrayLike | None = None,
        given: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
    ) -> Self:
        """Choose among the rows of `X`. The keywords are those of `select`."""
        as_choice(self.method, "method", _METHODS)
        k = None if self.n_select is None else as_count(self.n_select, "n_select")
        if source := as_source(X):
            validate_data(self, np.empty((0, source.shape[1])), skip_check_array=True)
        else:
            # The solvers look for NaN in a pass that they make anyway, and name the row.
            X = validate_data(self, _unwrapped(X), accept_sparse="csr", ensure_all_finite=False)
        check_consistent_length(X if source is None else range(source.shape[0]), y)
        options: dict[str, Any] = {
            "kernel": self.kernel,
            "length_scale": self.length_scale,
            "groups": y if groups is None and self.max_per_group is not None else groups,
            "max_per_group": self.max_per_group,
            "costs": costs,
            "budget": self.budget,
            "given": given,
            "exclude": exclude,
            "refine": self.refine,
            "certify": self.certify,
        }
        if self.method == "cover":
            if quality is not None or self.ridge is not None:
                raise ValueError("quality and ridge apply to method='select', not to 'cover'")
            return self._keep(cover(X, k, rng=self.random_state, **options))
        if self.ridge is not None:
            options["ridge"] = self.ridge
        return self._keep(select(X, k, quality=quality, **options))

    def fit_resample(self, X: Any, y: Any = None, **options: Any) -> tuple[Any, Any]:
        """Call `fit`, and return the chosen rows of `X` and `y`. Frames stay frames."""
        selection = self.fit(X, y, **options).selection_
        rows = source.take(selection) if (source := as_source(X)) else selection.take(X)
        return rows, None if y is None else selection.take(y)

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
            return self._keep(select(columns, k, quality=self._quality(X, y)))
        if self.score_func is not None:
            raise ValueError("score_func applies to method='select', not to 'cover'")
        require_memory(8 * len(columns) ** 2, "the correlation matrix", "pass method='select'")
        correlations = columns @ columns.T
        correlations **= 2
        return self._keep(maximize(FacilityLocation(correlations, "precomputed"), k))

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
