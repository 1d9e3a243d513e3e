"""Leave out each item of a set in turn, though a state can only grow."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from submodular.core.progress import Progress
from submodular.objectives.states import Cursor, Floats, Indices

# Halving a range costs a trip through Python. For each item that is about so many multiply-adds.
_WORK_PER_HALVING = 2e4


def halves(
    cursor: Cursor, items: Indices, kept: NDArray[np.bool_], shortest: int = 1
) -> Iterator[tuple[int, int]]:
    """Yield the range of all positions in `items`, then its halves in turn, and theirs.

    During each range, the cursor holds the items after it and those before it that are `kept`.
    The caller may change both arrays within a range that is not halved again. Leaving out each
    item in turn thus takes O(n log n) additions in all.
    """

    def visit(low: int, high: int) -> Iterator[tuple[int, int]]:
        yield low, high
        if high - low > shortest:
            middle, before = (low + high) // 2, cursor.snapshot()
            cursor.add(items[middle:high])
            yield from visit(low, middle)
            before.restore()
            cursor.add(items[low:middle][kept[low:middle]])
            yield from visit(middle, high)

    return visit(0, len(items)) if len(items) else iter(())


def values_without_each(cursor: Cursor, items: Indices, progress: Progress) -> Floats:
    """Return, for each item, the value of the cursor's set with all the others. It is used up."""
    values = np.empty(len(items))
    shortest = 1 + min(15, int(_WORK_PER_HALVING / cursor.objective.adding_cost(1)))
    for low, high in halves(cursor, items, np.ones(len(items), np.bool_), shortest):
        if high - low <= shortest:
            values[low:high] = cursor.values_with(items[low:high], ~np.eye(high - low, dtype=bool))
            progress.update(high)
    return values
