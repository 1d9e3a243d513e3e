"""Representative items: facility location at any size."""

from dpp_greedy.covering.api import Cover, cover

__all__ = ["Cover", "cover"]
