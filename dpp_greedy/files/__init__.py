"""Rows that come from files and frames. `sources` reads blocks of rows, and `tables` columns."""

from dpp_greedy.files.frames import read_beside, read_table

__all__ = ["read_beside", "read_table"]
