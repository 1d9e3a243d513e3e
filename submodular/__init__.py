"""Set functions, their optimisers, constraints and guarantees."""

from submodular.selection import Selection, StopReason

__all__ = [
    "Selection",
    "StopReason",
]
