"""Square-wave gratings: regular bands of two opposite colours."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from garsdc.pixels import Signs
from garsdc.searches.base import Scene, random_signs

# Detectors resize their input, so periods are fractions of the image's longer side.
_PERIODS = 1 / 160, 1 / 10
_SHORTEST_PERIOD = 2.0
_VARIATION = 0.15
# A phase is one byte, so that it wraps by itself.
_CYCLE = 256


class Grating(NamedTuple):
    """A period in pixels, an angle in radians, and the signs of one band's three channels."""

    period: float
    angle: float
    colour: NDArray[np.bool_]

    def varied(self, rng: np.random.Generator) -> "Grating":
        stretch, turn = rng.normal(0, _VARIATION, 2)
        period = max(_SHORTEST_PERIOD, self.period * math.exp(stretch))
        return Grating(period, self.angle + turn, self.colour)

    def draw(self, height: int, width: int, rng: np.random.Generator) -> Signs:
        """Return the pattern at a random phase."""
        step = _CYCLE / self.period
        down = np.arange(height) * (step * math.sin(self.angle)) + _CYCLE * rng.random()
        across = np.arange(width) * (step * math.cos(self.angle))
        row = _phases(across[:, None] + self.colour * (_CYCLE // 2)).ravel()
        return (_phases(down)[:, None] + row < _CYCLE // 2).reshape(height, width, 3)


def random_grating(scene: Scene) -> Grating:
    """Draw any angle and colour, and a period that is uniform on a log scale."""
    rng, side = scene.rng, max(scene.height, scene.width)
    shortest, longest = (math.log(max(_SHORTEST_PERIOD, side * share)) for share in _PERIODS)
    period = math.exp(rng.uniform(shortest, longest))
    return Grating(period, math.pi * rng.random(), random_signs(rng, 3))


def _phases(values: NDArray[np.floating]) -> NDArray[np.uint8]:
    return values.astype(np.int64).astype(np.uint8)
