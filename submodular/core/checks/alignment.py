"""Rows are paired by position, so pandas objects must agree on which row stands where."""

import sys
from typing import Any


def row_labels(data: Any) -> object:
    """Return what `require_aligned` needs of the data, without its values."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(data, pandas.DataFrame | pandas.Series):
        return None
    return pandas.DataFrame(index=data.index)


def require_aligned(**per_row: Any) -> None:
    """Raise `ValueError` if two pandas arguments have their labels in different places.

    Pass the data first, then every option that has a value for each row. Other types are ignored,
    and lengths are checked elsewhere.
    """
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return
    first = None
    for name, data in per_row.items():
        if data is None or not isinstance(data, pandas.DataFrame | pandas.Series):
            continue
        first_name, ours = first = first or (name, data.index)
        theirs = data.index
        if len(theirs) != len(ours) or theirs.equals(ours):
            continue
        # Row numbers beside unrelated labels can only be meant by position.
        is_numbered = any(pandas.RangeIndex(len(ours)).equals(each) for each in (ours, theirs))
        if not (is_numbered and set(ours).isdisjoint(theirs)):
            raise ValueError(
                f"{name} and {first_name} have different indexes, and rows are paired by "
                f"position; align them with {name}.loc[{first_name}.index], or pass "
                f"{name}.to_numpy() if the order is right"
            )
