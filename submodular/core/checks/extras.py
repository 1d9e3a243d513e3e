"""Say which extra brings an optional library."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a missing module in the `with` block into an error that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {error.name}: pip install 'dpp-greedy[{extra}]'", name=error.name
        ) from None


def require(module: str, extra: str) -> Any:
    """Import a module, or say which extra installs it."""
    with needing_extra(extra, "this feature"):
        return import_module(module)
