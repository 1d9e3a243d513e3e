"""Our own search: textures aimed at the objects that are still detected, several to a query.

Regular gratings disturb a network far more than noise of the same size. A change to one object
mostly affects that object alone, so one query can judge a patch on each of several objects, and
the patches that helped are then merged.
"""

import math
from collections import deque
from collections.abc import Generator, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from garsdc.fitness import firmness
from garsdc.pixels import Signs
from garsdc.searches.base import (
    Patch,
    Queries,
    Scene,
    Trial,
    along_a_row,
    fittest,
    random_signs,
    try_each,
)
from garsdc.searches.gratings import Grating, random_grating

_OPENING_GRATINGS = 12
_OBJECTS_PER_QUERY = 5
# Patch sides as fractions of the object's. The smallest halves over the first tries on an object.
_SMALLEST_PATCH, _LARGEST_PATCH, _TRIES_TO_HALVE = 0.4, 1.3, 50
# The chance of each fill, given that the ones before it were passed over.
_PRIOR_CHANCE, _SOLID_CHANCE, _FAVOURITE_CHANCE = 0.4, 0.15, 0.3
_FAVOURITES = 4
# How far a prior's texture is taken from, as a fraction of the image's longer side.
_PRIOR_SHIFT = 0.01
# A merge costs a query, which a smaller fall in firmness does not repay.
_GAIN_WORTH_MERGING = 0.05


class _Target:
    """An object, and what the search has learnt about it."""

    def __init__(self, index: int, box: list[float]) -> None:
        self.index, self.box = index, box
        self.tries = 0
        self.favourites: deque[Grating] = deque(maxlen=_FAVOURITES)


class _Move(NamedTuple):
    target: _Target
    patch: Patch
    fill: Signs
    grating: Grating | None = None


def textured_search(scene: Scene) -> Queries:
    """Open with whole-image textures, then repaint parts of the objects that remain."""
    targets = [_Target(index, box) for index, box in enumerate(scene.truth.boxes.tolist())]
    best = yield from _opening(scene, targets)
    while True:
        moves = _propose(scene, targets, best)
        trial = yield _painted(best.signs, moves)
        gains = firmness(best.matching) - firmness(trial.matching)
        helpful = [move for move in moves if gains[move.target.index] > 0]
        for move in helpful:
            if move.grating is not None:
                move.target.favourites.append(move.grating)
        gain = sum(gains[move.target.index] for move in helpful)
        if len(helpful) < len(moves) and gain > _GAIN_WORTH_MERGING:
            trial = fittest(trial, (yield _painted(best.signs, helpful)))
        # Ties go to the newcomer, so that the search drifts across a plateau.
        best = fittest(trial, best)


def _opening(scene: Scene, targets: list[_Target]) -> Generator[Signs, Trial, Trial]:
    """Try the priors and some gratings, then give each object the one that hurt it most."""
    trials = yield from try_each(scene.priors)
    gratings = [random_grating(scene) for _ in range(_OPENING_GRATINGS)]
    for grating in gratings:
        trials.append((yield grating.draw(scene.height, scene.width, scene.rng)))
    best = fittest(*trials)
    held, held_by_best = (
        np.array([firmness(one.matching) for one in trials]),
        firmness(best.matching),
    )
    mosaic = []
    # Large objects first, so that they do not paint over small ones.
    for target in sorted(targets, key=lambda one: -math.prod(_sides(one.box))):
        by_trial = held[:, target.index]
        weakest = np.argsort(by_trial[len(scene.priors) :], kind="stable")[:2]
        target.favourites.extend(gratings[i] for i in weakest)
        if by_trial.any():
            improves = by_trial.min() < held_by_best[target.index]
            source = trials[by_trial.argmin()] if improves else best
            patch = _patch(scene, target.box, (0.5, 0.5), _LARGEST_PATCH * _sides(target.box))
            mosaic.append(_Move(target, patch, source.signs[patch.pixels]))
    signs = _painted(best.signs, mosaic)
    return best if np.array_equal(signs, best.signs) else fittest(best, (yield signs))


def _propose(scene: Scene, targets: list[_Target], best: Trial) -> list[_Move]:
    """Draw a move for each of some detected objects, none touching an earlier one's object."""
    detected = np.flatnonzero(best.matching.overlaps.any(axis=0))
    moves: list[_Move] = []
    for index in scene.rng.permutation(detected)[:_OBJECTS_PER_QUERY]:
        target = targets[index]
        patch = _random_patch(scene, target)
        if not any(_touches(patch, move.target.box) for move in moves):
            target.tries += 1
            moves.append(_random_move(scene, target, patch))
    return moves


def _random_patch(scene: Scene, target: _Target) -> Patch:
    rng = scene.rng
    smallest = _SMALLEST_PATCH / (1 + target.tries / _TRIES_TO_HALVE)
    size = smallest * (_LARGEST_PATCH / smallest) ** rng.random()
    # Halfway between the object's shape and a square.
    sides = _sides(target.box)
    return _patch(scene, target.box, rng.random(2), size * np.sqrt(sides * math.sqrt(sides.prod())))


def _random_move(scene: Scene, target: _Target, patch: Patch) -> _Move:
    rng = scene.rng
    if scene.priors and rng.random() < _PRIOR_CHANCE:
        return _Move(target, patch, _piece_of_a_prior(scene, patch))
    if rng.random() < _SOLID_CHANCE:
        return _Move(target, patch, along_a_row(random_signs(rng, 3), patch))
    if rng.random() < _FAVOURITE_CHANCE:
        grating = target.favourites[rng.integers(len(target.favourites))].varied(rng)
    else:
        grating = random_grating(scene)
    return _Move(target, patch, grating.draw(*patch.shape, rng), grating)


def _piece_of_a_prior(scene: Scene, patch: Patch) -> Signs:
    """Cut it from near the patch: from the very place, it might be what is there already."""
    rng, (height, width) = scene.rng, patch.shape
    down, across = rng.normal(0, 1 + _PRIOR_SHIFT * max(scene.height, scene.width), 2)
    top = _clip(patch.top + down, scene.height - height)
    left = _clip(patch.left + across, scene.width - width)
    return scene.priors[rng.integers(len(scene.priors))][top : top + height, left : left + width]


def _patch(
    scene: Scene, box: list[float], centre: Iterable[float], sides: Iterable[float]
) -> Patch:
    """Return one pixel or more of the image, around a point given in fractions of the box."""
    (across, down), (width, height) = centre, sides
    x, y = box[0] + across * (box[2] - box[0]), box[1] + down * (box[3] - box[1])
    return Patch(
        _clip(x - width / 2, scene.width - 1),
        _clip(y - height / 2, scene.height - 1),
        _clip(x + width / 2, scene.width - 1) + 1,
        _clip(y + height / 2, scene.height - 1) + 1,
    )


def _painted(signs: Signs, moves: list[_Move]) -> Signs:
    signs = signs.copy()
    for move in moves:
        signs[move.patch.pixels] = move.fill
    return signs


def _touches(patch: Patch, box: list[float]) -> bool:
    left, top, right, bottom = box
    return patch.left < right and patch.right > left and patch.top < bottom and patch.bottom > top


def _sides(box: list[float]) -> NDArray[np.float64]:
    return np.array([box[2] - box[0], box[3] - box[1]])


def _clip(position: float, last: int) -> int:
    return min(max(int(position), 0), last)
