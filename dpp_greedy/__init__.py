"""Choose a small, diverse, good subset with determinantal point processes."""

from typing import Any

from dpp_greedy.approximate import Batch, Partitioned
from dpp_greedy.coresets import coreset_weights
from dpp_greedy.covering import Cover, cover
from dpp_greedy.determinants import (
    Estimate,
    NotConvergedError,
    chebyshev_error_bound,
    difference_variance_bound,
    han_variance_bound,
    logdet,
    logdet_difference,
    logdet_many,
)
from dpp_greedy.exact.cholesky import PartialCholesky, pivoted_cholesky
from dpp_greedy.map_inference import greedy_map
from dpp_greedy.objective import LogDet
from dpp_greedy.plots import plot_gains, plot_picks, plot_selection, plot_value
from dpp_greedy.reranking import rerank, rerank_many
from dpp_greedy.selecting import select
from dpp_greedy.sources import open_parquet
from submodular.kernels import (
    CallableKernel,
    CosineKernel,
    Kernel,
    LinearKernel,
    MaternKernel,
    MatrixKernel,
    RBFKernel,
)
from submodular.selection import Selection, StopReason

__all__ = [
    "Batch",
    "CallableKernel",
    "CosineKernel",
    "Cover",
    "Estimate",
    "Kernel",
    "LinearKernel",
    "LogDet",
    "MaternKernel",
    "MatrixKernel",
    "NotConvergedError",
    "PartialCholesky",
    "Partitioned",
    "RBFKernel",
    "Selection",
    "StopReason",
    "chebyshev_error_bound",
    "coreset_weights",
    "cover",
    "difference_variance_bound",
    "greedy_map",
    "han_variance_bound",
    "logdet",
    "logdet_difference",
    "logdet_many",
    "open_parquet",
    "pivoted_cholesky",
    "plot_gains",
    "plot_picks",
    "plot_selection",
    "plot_value",
    "rerank",
    "rerank_many",
    "select",
]


def __getattr__(name: str) -> Any:
    """Import the classes that need an extra on first use. `import *` leaves them out."""
    if name in ("DiverseSelector", "DiverseFeatureSelector"):
        from dpp_greedy import estimators

        return getattr(estimators, name)
    if name == "DiverseCompressor":
        from dpp_greedy.langchain import DiverseCompressor

        return DiverseCompressor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
