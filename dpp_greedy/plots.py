"""Pictures of a selection. They need the `plot` extra."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_greedy.files.frames import features_of
from dpp_greedy.files.sources import as_source
from submodular.core.checks.arguments import as_choice
from submodular.core.checks.arrays import as_indices, as_matrix, require_finite
from submodular.core.checks.extras import needing_extra
from submodular.core.kernels.choosing import KERNEL_NAMES
from submodular.core.selection import Selection

_MOST_DRAWN_ROWS = 10_000
_MOST_NUMBERED_PICKS = 20
_MOST_MARKED_PICKS = 50
_WIDEST_LINEAR_RANGE = 30
_PICK_COLOUR, _LINE_COLOUR = "tab:red", "tab:blue"


def plot_selection(X: Any, selection: Selection, *, kernel: str | None = None) -> Any:
    """Return a matplotlib figure of `plot_picks`, `plot_gains` and `plot_value`, side by side."""
    figure, (left, middle, right) = _pyplot().subplots(1, 3, figsize=(13, 4), layout="constrained")
    plot_picks(X, selection, kernel=kernel, ax=left)
    plot_gains(selection, ax=middle)
    plot_value(selection, ax=right)
    return figure


def plot_gains(selection: Selection, *, ax: Any = None) -> Any:
    """Draw each pick's gain on `ax` or on new axes, and return them. A knee suggests a k."""
    ax = _curve(selection.gains, ax)
    ax.set(title="Gain of each pick", ylabel="gain")
    gains = selection.gains
    if len(gains) and 0 < _WIDEST_LINEAR_RANGE * gains.min() < gains.max():
        ax.set_yscale("log")  # The first pick of `cover` would flatten the rest.
    return ax


def plot_value(selection: Selection, *, ax: Any = None) -> Any:
    """Draw the value after each pick, and the bound from `certify=True`. Return the axes."""
    is_spread = selection.metric and not selection.kernel  # Its value is its last gain.
    ax = _curve(selection.gains if is_spread else np.cumsum(selection.gains), ax)
    ax.set(title="Value so far", ylabel="distance" if is_spread else "sum of gains")
    if selection.upper_bound is not None:
        ends = [selection.value, selection.upper_bound]
        ax.plot([len(selection)] * 2, ends, "_-", color=_PICK_COLOUR, markersize=12)
        ax.legend([f"reached: {ends[0]:.5g}", f"best possible: at most {ends[1]:.5g}"])
    return ax


def plot_picks(X: Any, picks: ArrayLike, *, kernel: str | None = None, ax: Any = None) -> Any:
    """Draw the picks among the rows, and return the axes. Up to 20 picks are numbered in order.

    Parameters
    ----------
    X : anything that `select` takes
        Up to two columns are drawn as they are, and more on their first two principal components.
        Beyond 10,000 rows, a fixed sample is drawn.
    picks : Selection, or a list of indices
    kernel : str, optional
        The kernel that chose them; by default the result's own, and "cosine" for bare indices.
        For "cosine" rows are projected at unit length, and otherwise in their length scales.
    ax : matplotlib axes, optional
    """
    if kernel is not None:
        as_choice(kernel, "kernel", KERNEL_NAMES)
    lengths = None
    if isinstance(picks, Selection) and kernel in (None, picks.kernel):
        kernel, lengths = picks.kernel or picks.metric, picks.length_scale
    metric = getattr(picks, "metric", None)
    columns: list[str] = []
    if features := features_of(X, metric):
        X, columns = features.matrix, features.columns
        if kernel == "euclidean" and lengths is None:  # As `spread` does.
            lengths = features.scales()
    if source := as_source(X):
        X = source
    else:
        require_finite(X := as_matrix(X, "X"), "X")
    n, d = X.shape
    indices = as_indices(picks, "picks", n)
    sample = np.sort(np.random.default_rng(0).choice(n, min(n, _MOST_DRAWN_ROWS), replace=False))
    drawn = np.append(indices, sample)
    rows = (source.take(drawn) if source else X[drawn]).astype(np.float64)
    if source and not np.isfinite(rows).all():
        source.require_finite()
    if d > 2 and n:
        rows = rows / lengths if isinstance(lengths, np.ndarray) else rows
        points, names = _project(rows, kernel in (None, "cosine")), ("component 1", "component 2")
    elif metric == "haversine":
        points, names = rows[:, ::-1], ("longitude", "latitude")
    elif d == 2:
        points = rows @ np.eye(2)
        names = (columns[0], columns[1]) if len(columns) == 2 else ("column 0", "column 1")
    else:
        points, names = np.column_stack([drawn, rows @ np.ones(d)]), ("row", "value")
    chosen, others = points[: len(indices)], points[len(indices) :]
    ax = _axes(ax)
    ax.scatter(*others.T, s=5, color="0.7", linewidths=0, rasterized=True)
    ax.scatter(*chosen.T, s=24, color=_PICK_COLOUR, edgecolors="white", linewidths=0.5)
    if len(chosen) <= _MOST_NUMBERED_PICKS:
        for order, point in enumerate(chosen, 1):
            ax.annotate(str(order), point, xytext=(3, 3), textcoords="offset points", fontsize=8)
    ax.set(title=f"{len(indices):,} picks among {n:,} rows")
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)
    return ax


def _project(rows: Any, to_unit_length: bool) -> NDArray[np.float64]:
    """Return two principal components by subspace iteration, which leaves sparse rows sparse."""
    scale = np.ones((rows.shape[0], 1))
    if to_unit_length:
        scale /= np.sqrt(np.maximum((rows * rows).sum(axis=1), 1e-300))[:, None]
    basis = np.random.default_rng(0).normal(size=(rows.shape[1], 10))
    for _ in range(6):
        basis = np.linalg.qr(basis)[0]
        points = scale * (rows @ basis)
        points -= points.mean(axis=0)
        basis = rows.T @ (scale * points)
    return points @ np.linalg.eigh(points.T @ points)[1][:, [-1, -2]]


def _curve(values: NDArray[np.float64], ax: Any) -> Any:
    ax = _axes(ax)
    marker = "." if len(values) <= _MOST_MARKED_PICKS else None
    ax.plot(np.arange(1, len(values) + 1), values, marker=marker, color=_LINE_COLOUR)
    ax.set_xlabel("picks")
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.3)
    return ax


def _axes(ax: Any) -> Any:
    return _pyplot().subplots(layout="constrained")[1] if ax is None else ax


def _pyplot() -> Any:
    with needing_extra("plot", "plotting"):
        from matplotlib import pyplot
    return pyplot
