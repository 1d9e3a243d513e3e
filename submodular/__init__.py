"""Set functions, their optimisers, constraints and guarantees."""

from submodular.objectives.base import Objective
from submodular.objectives.facility_location import FacilityLocation
from submodular.objectives.regression import RegressionR2
from submodular.objectives.set_function import SetFunction, SetFunctionError
from submodular.optimisers.maximize import maximize
from submodular.optimisers.pareto import SearchResult
from submodular.selection import Selection, StopReason

__all__ = [
    "FacilityLocation",
    "Objective",
    "RegressionR2",
    "SearchResult",
    "Selection",
    "SetFunction",
    "SetFunctionError",
    "StopReason",
    "maximize",
]
