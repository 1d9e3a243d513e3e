"""Recognise Dask's objects without importing it."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any


def is_dask_array(data: object) -> bool:
    array = sys.modules.get("dask.array")
    return array is not None and isinstance(data, array.Array)


def current_client() -> Any:
    """Return the current `distributed` client, or None."""
    distributed = sys.modules.get("distributed")
    try:
        return distributed and distributed.Client.current()
    except ValueError:
        return None


def data_in_graphs() -> AbstractContextManager[Any]:
    """Silence Dask's advice to scatter large inputs: scattered data dies with its worker."""
    if "distributed" not in sys.modules:  # Leaving the block would erase the defaults it loads.
        return nullcontext()
    import dask

    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"})
