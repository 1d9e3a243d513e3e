"""How far a set function is from submodular (γ and α) and from modular (curvature)."""

from submodular.objectives.regression import spectral_gamma_bound
from submodular.ratios.measures import alpha_ratio, curvature, gamma_ratio, least_gamma_ratio
from submodular.ratios.terms import Ratio

__all__ = [
    "Ratio",
    "alpha_ratio",
    "curvature",
    "gamma_ratio",
    "least_gamma_ratio",
    "spectral_gamma_bound",
]
