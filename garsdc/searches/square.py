"""The baseline, after the Square Attack: stripes, then random squares kept when they help."""

import math
from bisect import bisect_right
from itertools import count

import numpy as np

from garsdc.searches.base import (
    Queries,
    Scene,
    along_a_row,
    fittest,
    random_signs,
    random_square,
    try_each,
)

_FIRST_SHARE = 0.1
_HALVE_AREA_AT = (10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000)


def square_search(scene: Scene) -> Queries:
    """Start from the best prior, or from vertical stripes, and paint one square a query."""
    stripes = np.tile(random_signs(scene.rng, scene.width, 3), (scene.height, 1, 1))
    best = fittest(*(yield from try_each(scene.priors or [stripes])))
    for step in count():
        share = _FIRST_SHARE / 2 ** bisect_right(_HALVE_AREA_AT, step)
        side = max(1, round(math.sqrt(share * scene.height * scene.width)))
        square = random_square(scene, side)
        row = along_a_row(random_signs(scene.rng, 3), square)
        signs = best.signs.copy()
        # Painting a square in the colour that it has would waste the query.
        signs[square.pixels] = ~row if (signs[square.pixels] == row).all() else row
        best = fittest(best, (yield signs))
