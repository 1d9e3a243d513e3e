"""The partitioned and batch solvers of Han, Kambadur, Park and Shin (2017)."""

from dpp_greedy.approximate.methods import Batch, Partitioned
from dpp_greedy.approximate.solvers import solve_approximately

__all__ = ["Batch", "Partitioned", "solve_approximately"]
