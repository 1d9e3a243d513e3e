"""Who is near whom: what the search keeps from each sweep."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.covering.space import LANES, Indices, Space
from submodular.compiling import jit_in_place, jitable_in_place
from submodular.constraints import Allowance


def nearest_points(
    space: Space, rows: Indices, points: Any, count: int, floors: NDArray[np.float64]
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Return each row's `count` most similar points, best first, and their similarities.

    Only similarities above a row's floor are kept. Other places hold point 0 and the floor.
    """
    found = np.zeros((len(rows), count), np.int32)
    similarities = floors[:, None].repeat(count, axis=1)
    space.sweep(
        rows,
        points,
        lambda _, span, scores: _keep_by_row(
            scores, points.shape[0], found[span], similarities[span]
        ),
    )
    return found, similarities


def covered_by(space: Space, rows: Indices, items: Indices) -> NDArray[np.float64]:
    """Return each row's similarity to the nearest of `items`, or 0 if that is higher."""
    return nearest_points(space, rows, space.points(items), 1, np.zeros(len(rows)))[1].ravel()


def nearest_substitutes(
    space: Space, rows: Indices, centres: Any, picks: Indices, allowance: Allowance, count: int
) -> Indices:
    """Return the `count` rows nearest each centre, among those that could replace its pick."""
    found = np.full((LANES, len(picks), count), -1, np.int64)
    similarities = np.zeros(found.shape)
    bars = np.zeros((LANES, len(picks)))
    space.sweep(
        rows,
        centres,
        lambda lane, span, scores: _keep_by_point(
            scores, rows[span], picks, allowance, found[lane], similarities[lane], bars[lane]
        ),
    )
    order = np.argsort(-np.hstack(list(similarities)), axis=1, kind="stable")[:, :count]
    best = np.take_along_axis(np.hstack(list(found)), order, axis=1)
    return np.unique(best[best >= 0])


@jit_in_place
def _keep_by_row(scores: Any, points: int, found: Any, similarities: Any) -> None:
    for row in range(len(found)):
        line, ids, kept = scores[row], found[row], similarities[row]
        bar = kept[-1]
        for point in range(points):
            if line[point] > bar:
                bar = _insert(ids, kept, point, line[point])


@jit_in_place
def _keep_by_point(
    scores: Any,
    rows: Any,
    picks: Any,
    allowance: Allowance,
    found: Any,
    similarities: Any,
    bars: Any,
) -> None:
    for position, row in enumerate(rows):
        line = scores[position]
        for point in range(len(picks)):
            if line[point] > bars[point] and allowance.allows_instead(row, picks[point]):
                bars[point] = _insert(found[point], similarities[point], row, line[point])


@jitable_in_place
def _insert(ids: Any, values: Any, new_id: int, value: float) -> float:
    """Put an entry into a list in falling order, and return the list's new last value."""
    place = len(values) - 1
    while place and values[place - 1] < value:
        ids[place], values[place] = ids[place - 1], values[place - 1]
        place -= 1
    ids[place], values[place] = new_id, value
    return values[-1]
