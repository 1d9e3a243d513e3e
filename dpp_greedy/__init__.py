"""Choose a small, diverse, good subset with determinantal point processes."""

from typing import TYPE_CHECKING

from submodular.core.exports import lazy_exports

if TYPE_CHECKING:
    from dpp_greedy.api.coreset_weights import coreset_weights
    from dpp_greedy.api.cover import Cover, cover
    from dpp_greedy.api.deduplicate import deduplicate
    from dpp_greedy.api.design import design
    from dpp_greedy.api.greedy_map import greedy_map
    from dpp_greedy.api.pivoted_cholesky import PartialCholesky, pivoted_cholesky
    from dpp_greedy.api.rerank import rerank, rerank_many
    from dpp_greedy.api.sample import marginals, sample
    from dpp_greedy.api.select import select
    from dpp_greedy.api.spread import spread
    from dpp_greedy.api.table_features import TableFeatures, table_features
    from dpp_greedy.api.warm_up import warm_up
    from dpp_greedy.approximate.methods import Batch, Partitioned
    from dpp_greedy.determinants.api import logdet, logdet_difference, logdet_many, logdet_path
    from dpp_greedy.determinants.bounds import (
        chebyshev_error_bound,
        difference_variance_bound,
        han_variance_bound,
    )
    from dpp_greedy.determinants.estimate import Estimate, NotConvergedError
    from dpp_greedy.estimators import DiverseFeatureSelector, DiverseSelector  # noqa: F401
    from dpp_greedy.files.sources import open_parquet
    from dpp_greedy.langchain import DiverseCompressor  # noqa: F401
    from dpp_greedy.objective import LogDet
    from dpp_greedy.plots import plot_gains, plot_picks, plot_selection, plot_value
    from submodular.core.kernels import (
        CallableKernel,
        CosineKernel,
        Kernel,
        LinearKernel,
        MaternKernel,
        MatrixKernel,
        RBFKernel,
        TanimotoKernel,
    )
    from submodular.core.selection import Selection, StopReason

# The classes that need an extra are left out, so that `import *` always works.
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
    "TableFeatures",
    "TanimotoKernel",
    "chebyshev_error_bound",
    "coreset_weights",
    "cover",
    "deduplicate",
    "design",
    "difference_variance_bound",
    "greedy_map",
    "han_variance_bound",
    "logdet",
    "logdet_difference",
    "logdet_many",
    "logdet_path",
    "marginals",
    "open_parquet",
    "pivoted_cholesky",
    "plot_gains",
    "plot_picks",
    "plot_selection",
    "plot_value",
    "rerank",
    "rerank_many",
    "sample",
    "select",
    "spread",
    "table_features",
    "warm_up",
]

__getattr__, __dir__ = lazy_exports()
