"""The default length scale of rows that are not in memory."""

from dpp_greedy.files.sources.base import RowSource
from submodular.core.kernels.scales import median_distance
from submodular.core.kernels.similarities import Radial


def default_length_scale(source: RowSource) -> float:  # LEGACY: use choose_similarity
    return median_distance(source, Radial("rbf", 1.0))
