"""Set functions, their optimisers, constraints and guarantees."""

from typing import TYPE_CHECKING

from submodular.core.exports import lazy_exports

if TYPE_CHECKING:
    from submodular.core.native.compiling import compiled_methods
    from submodular.core.selection import Selection, StopReason
    from submodular.facility.objective import FacilityLocation
    from submodular.guarantees import (
        greedy_guarantee,
        pareto_miss_probability,
        partition_guarantee,
        two_round_guarantee,
        two_round_iterations,
    )
    from submodular.objectives.base import Objective
    from submodular.objectives.conditioning import ConditionalGain, MutualInformation
    from submodular.objectives.coverage import ProbabilisticSetCover, SaturatedCoverage, SetCover
    from submodular.objectives.design import AOptimalDesign
    from submodular.objectives.feature_based import FeatureBased
    from submodular.objectives.graph_cut import GraphCut
    from submodular.objectives.modular import Modular
    from submodular.objectives.regression import RegressionR2
    from submodular.objectives.set_function import SetFunction, SetFunctionError
    from submodular.optimisers.maximize import maximize
    from submodular.optimisers.pareto import SearchResult
    from submodular.optimisers.streaming import SieveStreaming, StreamSelection
    from submodular.ratios import (
        Ratio,
        alpha_ratio,
        curvature,
        gamma_ratio,
        least_gamma_ratio,
        spectral_gamma_bound,
    )

__all__ = [
    "AOptimalDesign",
    "ConditionalGain",
    "FacilityLocation",
    "FeatureBased",
    "GraphCut",
    "Modular",
    "MutualInformation",
    "Objective",
    "ProbabilisticSetCover",
    "Ratio",
    "RegressionR2",
    "SaturatedCoverage",
    "SearchResult",
    "Selection",
    "SetCover",
    "SetFunction",
    "SetFunctionError",
    "SieveStreaming",
    "StopReason",
    "StreamSelection",
    "alpha_ratio",
    "compiled_methods",
    "curvature",
    "gamma_ratio",
    "greedy_guarantee",
    "least_gamma_ratio",
    "maximize",
    "pareto_miss_probability",
    "partition_guarantee",
    "spectral_gamma_bound",
    "two_round_guarantee",
    "two_round_iterations",
]

__getattr__, __dir__ = lazy_exports()
