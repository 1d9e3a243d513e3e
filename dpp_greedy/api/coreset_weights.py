"""Which pick stands for which rows, and for how many."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_greedy.api.cover_data import Data, Named
from dpp_greedy.api.deduplicate import Deduplication
from dpp_greedy.files import read_beside
from submodular.core.checks.arrays import as_indices
from submodular.core.gpu.runtime import refuse_on_gpu
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.precomputed import StoredDistances
from submodular.core.selection import Selection
from submodular.facility.samples import Demand
from submodular.facility.totals import nearest_items
from submodular.objectives.similarities import as_targets


def coreset_weights(X: Any, picks: ArrayLike, *, kernel: str | None = None) -> NDArray[np.int64]:
    """Count the rows that each pick stands for: itself, and those most similar to it.

    The weights sum to n, so they suit `sample_weight`. Ties go to the earliest pick. It takes
    O(n · k · d) time and O(n) extra memory, except that it counts the `assignments` of a large
    result from `cover`, and of any from `deduplicate`.

    Parameters
    ----------
    X : anything that `cover` takes
        The data that the picks came from.
    picks : Selection, or a list of distinct indices
    kernel : str, optional
        As for `cover`. By default, the kernel or metric that chose a `Selection`, or else "auto".

    Examples
    --------
    >>> coreset_weights([[0.0], [1.0], [2.0], [10.0], [11.0]], [1, 3])
    array([3, 2])
    """
    if isinstance(picks, Deduplication) and kernel is None:
        return picks.gains.astype(np.int64)
    settings = picks if isinstance(picks, Selection) and kernel in (None, picks.kernel) else kernel
    owners = assigned(X, picks, settings)
    indices = np.asarray(picks, np.int64)
    owners[indices] = np.arange(len(indices))
    return np.bincount(owners[owners >= 0], minlength=len(indices)).astype(np.int64)


def assigned(
    X: Any, picks: ArrayLike, settings: Selection | str | None, rows: Any = None
) -> NDArray[np.int64]:
    """Return the place in `picks` of the most similar one, for the rows of `X` or for others."""
    named = Named(kernel="auto", length_scale=None, metric="euclidean", k=np.size(picks))
    if isinstance(settings, str):
        named["kernel"] = settings
    elif settings is not None and not isinstance(X, Kernel):
        named["length_scale"], metric = settings.length_scale, settings.metric
        if metric in ("cosine", "tanimoto"):  # `spread` names a distance, and no kernel.
            named["kernel"] = metric
        elif settings.kernel or metric:
            named["kernel"], named["metric"] = settings.kernel or "rbf", metric or "euclidean"
    data = Data(X, None, None, named["metric"])
    if data.on_gpu:
        refuse_on_gpu("assigning rows to picks")
    items = as_indices(picks, "picks", data.n)
    if len(items) < np.size(picks):
        raise ValueError("picks must be distinct, but an index is repeated")
    if rows is None and not getattr(settings, "value_is_exact", True):
        places, known = np.full(data.n, -1), getattr(settings, "assignments", items)
        places[items] = np.arange(len(items))
        if len(known) == data.n and places[known].min() >= 0:
            return places[known]
    with data.in_use():
        if not data.has_rows(named["kernel"], named["metric"]):
            if rows is not None:
                raise ValueError("new rows can be assigned only where X holds rows of features")
            is_distance = named["metric"] == "precomputed"
            kernel = StoredDistances(data.loaded()) if is_distance else data.kernel(named)
            block = kernel.block(items) * (-1 if is_distance else 1)
            return block.argmax(axis=0) if len(items) else np.full(data.n, -1)
        space, similarity = data.space(named)
        if rows is not None:
            rows = as_targets(read_beside(X, rows, named["metric"]), False, "rows")
            rows = data.space_of(rows, similarity, "rows")
        return nearest_items(Demand.of(space, rows), items)
