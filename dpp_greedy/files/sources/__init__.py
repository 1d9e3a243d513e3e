"""Rows that are read a block at a time: files, shards and sliceable arrays."""

from dpp_greedy.files.sources.base import RowSource
from dpp_greedy.files.sources.opening import as_source, open_parquet
from dpp_greedy.files.sources.spooling import decoded_once, mapped_copy

__all__ = ["RowSource", "as_source", "decoded_once", "mapped_copy", "open_parquet"]
