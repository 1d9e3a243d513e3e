"""What every search is given, and the moves that they share."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from garsdc.detections import Matching, Truth
from garsdc.fitness import Fitness
from garsdc.pixels import Signs


class Evolution(NamedTuple):
    """The parameters of the paper's search, which `attack` describes."""

    crossover_rate: float = 0.8
    mutation_rate: float = 0.3
    cells: int = 4
    generations: int = 3


class Scene(NamedTuple):
    """One image's task."""

    height: int
    width: int
    truth: Truth
    priors: list[Signs]
    fitness: Fitness
    rng: np.random.Generator
    evolution: Evolution


class Trial(NamedTuple):
    """A candidate and what the detector made of it. Its signs are never changed afterwards."""

    signs: Signs
    matching: Matching
    fitness: float


Queries = Generator[Signs, Trial, None]
"""Yields each candidate to be queried, and is sent the outcome."""


class Patch(NamedTuple):
    """A rectangle of whole pixels."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def pixels(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left


def try_each(candidates: list[Signs]) -> Generator[Signs, Trial, list[Trial]]:
    trials = []
    for signs in candidates:
        trials.append((yield signs))
    return trials


def fittest(*trials: Trial) -> Trial:
    """Return the trial of highest fitness, the first among equals."""
    return max(trials, key=lambda trial: trial.fitness)


def random_square(scene: Scene, side: int) -> Patch:
    """Draw a square uniformly, cut down where the image is too small for it."""
    height, width = min(side, scene.height), min(side, scene.width)
    top = int(scene.rng.integers(scene.height - height + 1))
    left = int(scene.rng.integers(scene.width - width + 1))
    return Patch(left, top, left + width, top + height)


def random_signs(rng: np.random.Generator, *shape: int) -> Signs:
    return rng.integers(2, size=shape, dtype=bool)


def along_a_row(colour: NDArray[np.bool_], patch: Patch) -> Signs:
    """Repeat a colour for the patch's width: broadcasting three entries at a time is slow."""
    return np.tile(colour, (patch.shape[1], 1))
