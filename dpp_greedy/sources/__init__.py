"""Rows that are read a block at a time: files, shards and sliceable arrays."""

from dpp_greedy.sources.base import RowSource
from dpp_greedy.sources.length_scale import default_length_scale
from dpp_greedy.sources.opening import as_source

__all__ = ["RowSource", "as_source", "default_length_scale"]
