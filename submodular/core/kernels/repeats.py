"""Find equal rows. BLAS rounds a product according to its place, so they would not tie unaided."""

import numpy as np

from submodular.core.kernels.blocks import Array, Indices

_TRIED_COLUMNS = 8


def find_repeats(rows: Array) -> tuple[Indices, Indices]:
    """Return the dense rows that equal an earlier one, and the earliest row that each equals."""
    items = earliest = np.arange(len(rows) if rows.size else 0)
    # A few columns tell most rows apart, and only the others are then compared in full.
    for step in 1 + rows.shape[1] // _TRIED_COLUMNS, 1:
        values = np.add(rows[:, ::step][items], 0, order="C")  # This turns −0 into 0.
        whole = values.view(f"V{max(1, values.shape[1]) * values.itemsize}").ravel()
        _, first, which, counts = np.unique(whole, True, True, True)
        is_shared = counts[which] > 1
        items, earliest = items[is_shared], items[first[which[is_shared]]]
    return items[items != earliest], earliest[items != earliest]
