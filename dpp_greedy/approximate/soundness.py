"""Refuse a bad kernel in the exact solver's words, without holding its rows."""

import numpy as np

from dpp_greedy.approximate.bounds import Indices
from submodular.core.kernels import CallableKernel, Kernel
from submodular.core.kernels.checks import check_rows
from submodular.core.kernels.entries import StoredEntries


def check_rows_of(kernel: Kernel, items: Indices) -> None:
    """Raise `ValueError` unless the items' supplied rows could be a kernel's."""
    kernel.check_for(items)
    if isinstance(kernel, CallableKernel) and len(items):
        between = np.empty((len(items), len(items)))
        for place in range(len(items)):
            between[place] = _checked_rows(kernel, items[place : place + 1])[0, items]
        roots = np.sqrt(kernel.diagonal()[items])
        roots[roots == 0] = np.inf
        gaps = abs(between - between.T) / roots / roots[:, None]
        _checked_rows(kernel, np.unique(items[list(divmod(gaps.argmax(), len(items)))]))


def _checked_rows(kernel: CallableKernel, items: Indices) -> np.ndarray:
    table = np.array([kernel.row(item) for item in items.tolist()])
    row_of = np.full(kernel.n, -1)
    row_of[items] = np.arange(len(items))
    check_rows(kernel, StoredEntries(table, row_of), items)
    return table
