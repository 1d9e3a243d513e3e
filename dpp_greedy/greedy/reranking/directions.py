"""The picks as vectors, so that an item catches up with one by a single product.

For log det a pick's vector is its *direction*: its unit row, less what the earlier picks explain,
over the root of its residual. An item's residual loses the square of its product with that. When a
pick leaves a window (Chen et al. 2018), one direction is turned out, and that square comes back.
"""

import math
from typing import NamedTuple

from submodular.core.checks.arrays import Floats
from submodular.core.kernels.pairs import subtract_rows
from submodular.core.native.compiling import jitable_in_place
from submodular.core.native.vectors import add_multiple, dot


class Directions(NamedTuple):
    vectors: Floats  # (capacity, d)
    triangle: Floats  # the picks' products with them, a Cholesky factor; and a row for a candidate


@jitable_in_place
def explained(directions: Directions, held: int, row: Floats, scale: float) -> float:
    """Return how much of the unit row `scale * row` the picks explain."""
    vectors, products = directions.vectors, directions.triangle[-1][:held]
    for step in range(held):
        products[step] = scale * dot(vectors[step], row)
    return dot(products, products)


@jitable_in_place
def keep_products(directions: Directions, held: int) -> None:
    """Keep what `explained` found last, for `add_direction`."""
    for step in range(held):
        directions.triangle[held, step] = directions.triangle[-1, step]


@jitable_in_place
def least_variance(directions: Directions, held: int, residual: float) -> float:
    """Return the variance of the unit mix of picks that is left of the row with kept products.

    Rounding grows as its inverse. It can be tiny even though no pick's residual is.
    """
    triangle, weights = directions.triangle, directions.triangle[-1][:held]
    for step in range(held):
        weights[step] = triangle[held, step]
    for step in range(held - 1, -1, -1):
        weights[step] /= triangle[step, step]
        add_multiple(weights[:step], -weights[step], triangle[step][:step])
    return residual / (1 + dot(weights, weights))


@jitable_in_place
def add_direction(
    directions: Directions, held: int, row: Floats, scale: float, residual: float
) -> None:
    """Turn the unit row whose products were kept into a direction."""
    vector, inverse = directions.vectors[held], residual**-0.5
    for column in range(len(vector)):
        vector[column] = scale * row[column]
    subtract_rows(directions.triangle[held][:held], directions.vectors, 0, vector)
    for column in range(len(vector)):
        vector[column] *= inverse
    directions.triangle[held, held] = math.sqrt(residual)


@jitable_in_place
def turn_out(directions: Directions) -> None:
    """Rotate a full set of directions so that the last holds what only the oldest pick explains."""
    (vectors, triangle), held = directions, len(directions.vectors)
    for step in range(held - 1):
        length = math.hypot(triangle[step + 1, step], triangle[step + 1, step + 1])
        cos, sin = triangle[step + 1, step + 1] / length, triangle[step + 1, step] / length
        _rotate(vectors[step], vectors[step + 1], cos, sin)
        for row in range(step + 1, held):
            old, new = triangle[row, step], triangle[row, step + 1]
            triangle[row, step] = cos * new + sin * old
            triangle[row, step + 1] = cos * old - sin * new
        for earlier in range(step + 1):
            triangle[step, earlier] = triangle[step + 1, earlier]


@jitable_in_place
def _rotate(old: Floats, new: Floats, cos: float, sin: float) -> None:
    for i in range(len(old)):
        old[i], new[i] = cos * new[i] + sin * old[i], cos * old[i] - sin * new[i]
