"""The partitioned and batch solvers of Han, Kambadur, Park and Shin (2017)."""

from dpp_greedy.approximate.methods import Batch, Partitioned

__all__ = ["Batch", "Partitioned"]
