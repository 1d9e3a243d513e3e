"""Recognise Dask's objects without importing it."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from submodular.core.checks.loaded import if_loaded


def is_dask_array(data: object) -> bool:
    return isinstance(data, if_loaded("dask.array", "Array"))


def current_client() -> Any:
    """Return the current `distributed` client, or None."""
    client = if_loaded("distributed", "Client")
    try:
        return client.current() if client else None
    except ValueError:
        return None


def data_in_graphs() -> AbstractContextManager[Any]:
    """Silence Dask's advice to scatter large inputs: scattered data dies with its worker."""
    if "distributed" not in sys.modules:  # Leaving the block would erase the defaults it loads.
        return nullcontext()
    import dask

    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"})
