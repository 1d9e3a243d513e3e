"""Rows are paired by position, so pandas objects must agree on which row stands where."""

from typing import Any

from submodular.core.checks.loaded import if_loaded


def row_labels(data: Any) -> object:
    """Return what `require_aligned` needs of the data, without its values."""
    frame = if_loaded("pandas", "DataFrame")
    is_labelled = isinstance(data, (frame, if_loaded("pandas", "Series")))
    return frame(index=data.index) if is_labelled else None


def require_aligned(**per_row: Any) -> None:
    """Raise `ValueError` if two pandas arguments have their labels in different places.

    Pass the data first, then every option that has a value for each row. Other types are ignored,
    and lengths are checked elsewhere.
    """
    if not (frame := if_loaded("pandas", "DataFrame")):
        return
    labelled, first = (frame, if_loaded("pandas", "Series")), None
    for name, data in per_row.items():
        if data is None or not isinstance(data, labelled):
            continue
        first_name, ours = first = first or (name, data.index)
        theirs = data.index
        if len(theirs) != len(ours) or theirs.equals(ours):
            continue
        # Row numbers beside unrelated labels can only be meant by position.
        numbers = if_loaded("pandas", "RangeIndex")(len(ours))
        is_numbered = numbers.equals(ours) or numbers.equals(theirs)
        if not (is_numbered and set(ours).isdisjoint(theirs)):
            raise ValueError(
                f"{name} and {first_name} have different indexes, and rows are paired by "
                f"position; align them with {name}.loc[{first_name}.index], or pass "
                f"{name}.to_numpy() if the order is right"
            )
