"""Log-determinants, exact or estimated with an error bar."""

from dpp_greedy.determinants.api import logdet, logdet_difference, logdet_many, logdet_path
from dpp_greedy.determinants.bounds import (
    chebyshev_error_bound,
    difference_variance_bound,
    han_variance_bound,
)
from dpp_greedy.determinants.estimate import Estimate, NotConvergedError

__all__ = [
    "Estimate",
    "NotConvergedError",
    "chebyshev_error_bound",
    "difference_variance_bound",
    "han_variance_bound",
    "logdet",
    "logdet_difference",
    "logdet_many",
    "logdet_path",
]
