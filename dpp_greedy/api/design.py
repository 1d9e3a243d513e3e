"""`design`: the runs of an experiment that estimate a linear model best."""

import numpy as np
from numpy.typing import ArrayLike

from dpp_greedy.designs.model import Model
from submodular.core.checks.arguments import as_count, as_flag
from submodular.core.checks.arrays import as_matrix, require_finite
from submodular.core.constraints import open_items, parse_constraints
from submodular.core.kernels.blocks import dense
from submodular.core.memory import require_memory
from submodular.core.selection import Selection


def design(
    F: ArrayLike,
    runs: int,
    *,
    replicates: bool = True,
    given: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    refine: bool = True,
    certify: bool = False,
    progress: bool | None = None,
) -> Selection:
    """Choose a D-optimal design: the runs S with the largest log det(F_Sᵀ F_S).

    The columns' units do not matter, and the same input always gives the same design.

    Parameters
    ----------
    F : (n, p) array or data frame
        One candidate run per row, and one model term per column, the intercept included.
    runs : int
        How many runs to add. With the given ones they must be enough to estimate every term.
    replicates : bool
        Whether a candidate may be run more than once. `indices` then repeats it.
    given : list of int, optional
        Runs already made, each listed as often as it was made.
    exclude : list of int, optional
        Candidates never to choose.
    refine : bool
        A design is always improved by exchanges, so this changes nothing.
    certify : bool
        Fill in `upper_bound`, which no design of as many runs exceeds, and print the D-efficiency.
    progress : bool, optional
        As for `select`.

    Returns
    -------
    Selection
        `value` is the log det of all the runs' information, less that of the given runs if they
        alone estimate every term.

    Examples
    --------
    >>> x = np.linspace(150, 200, 11)
    >>> np.sort(x[design(np.vander(x, 3), 6)])
    array([150., 150., 175., 175., 200., 200.])
    """
    matrix, runs = as_matrix(F, "F"), as_count(runs, "runs")
    replicates, certify = as_flag(replicates, "replicates"), as_flag(certify, "certify")
    as_flag(refine, "refine")
    n, terms = matrix.shape
    if not (n and terms):
        raise ValueError(f"F must have at least one row and one column, got shape {matrix.shape}")
    require_finite(matrix, "F")
    require_memory(40.0 * (n + runs) * terms, f"a design from {n:,} candidates", "pass fewer")
    constraints = parse_constraints(n, runs, given, exclude)
    done = np.array(list(given), np.int64) if constraints.given.size else constraints.given  # type: ignore[arg-type]
    if replicates:
        constraints = constraints._replace(given=done[:0])
    precision = np.finfo(matrix.dtype if matrix.dtype.kind == "f" else np.float64).eps
    model = Model(dense(matrix), float(precision), open_items(constraints.start()), done)
    return model.design(runs, replicates, certify, progress)
