"""Recognise other libraries' objects without importing those libraries."""

import sys
from typing import Any


def if_loaded(module: str, name: str) -> Any:
    """Return a module's attribute, or else (), of which nothing is an instance.

    A module that another thread is still importing is listed already, but may lack the name.
    """
    loaded = sys.modules.get(module)
    return () if loaded is None else getattr(loaded, name, ())
