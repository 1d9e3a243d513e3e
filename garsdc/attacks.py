"""`attack`: the search for a bounded change that hides an image's objects from a detector."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from garsdc.detections import (
    Detections,
    Detector,
    Image,
    Matching,
    Truth,
    as_boxes,
    as_detections,
    as_floats,
    as_labels,
)
from garsdc.fitness import Fitness, Regions, margin_fitness, score_fitness
from garsdc.pixels import PixelBounds, Signs, as_image
from garsdc.searches.base import Evolution, Scene, Trial, random_signs
from garsdc.searches.genetic import genetic_search
from garsdc.searches.square import square_search
from garsdc.searches.textured import textured_search
from submodular.core.checks.arguments import Seed, as_choice, as_count, as_generator, as_number
from submodular.core.memory import require_memory
from submodular.core.progress import Progress

# The peak, for each channel of each pixel, which comes while its bounds are found.
_BYTES_PER_ENTRY = 48

# Each method's search, and its default fitness.
METHODS = {
    "auto": (textured_search, margin_fitness),
    "garsdc": (genetic_search, score_fitness),
    "square": (square_search, margin_fitness),
}


@dataclass(frozen=True, eq=False)
class AttackResult:
    """The first image that hid every object, or else the fittest one.

    Attributes
    ----------
    image : (H, W, 3) float32 array
        For ε ≥ 1/255 it holds 8-bit levels, so `round(255 * image)` saves it without loss.
    perturbation : (H, W, 3) float32 array
        `image` less the clean image.
    queries : int
        Calls made to the detector.
    history : (queries,) float64 array
        The best fitness after each query.
    detections : Detections
        The detector's answer for `image`, low scores included.
    success : bool
        Whether no true box is still detected at the threshold.
    found : (queries,) int64 array
        Objects still detected, had the search stopped after each query.
    """

    image: Image
    perturbation: Image
    queries: int
    history: NDArray[np.float64]
    detections: Detections
    success: bool
    found: NDArray[np.int64]


class AttackOptions(NamedTuple):
    """The options that `attack` and `evaluate` share."""

    epsilon: float
    max_queries: int
    score_threshold: float
    method: str
    fitness: Fitness | None
    evolution: Evolution


def checked_options(
    epsilon: float,
    max_queries: int,
    score_threshold: float,
    method: str,
    fitness: Fitness | None,
    *evolution: float | None,
) -> AttackOptions:
    """Check the shared options. `evolution` holds that class's fields, or None for a default."""
    method = as_choice(method, "method", METHODS)
    parameters: dict[str, Any] = {}
    for name, value in zip(Evolution._fields, evolution, strict=True):
        if value is None:
            continue
        if method != "garsdc":
            raise ValueError(f"{name} applies to method='garsdc', not to {method!r}")
        check = (
            partial(as_number, minimum=0, maximum=1)
            if name.endswith("rate")
            else partial(as_count, minimum=1)
        )
        parameters[name] = check(value, name)
    chosen = Evolution(**parameters)
    if math.isqrt(chosen.cells) ** 2 != chosen.cells:
        raise ValueError(f"cells must be a square number, such as 4 or 9; got {chosen.cells}")
    if fitness is not None:
        check_callable(fitness, "fitness")
    return AttackOptions(
        as_number(epsilon, "epsilon", minimum=0, maximum=1),
        as_count(max_queries, "max_queries", minimum=1),
        as_number(score_threshold, "score_threshold", minimum=0, maximum=1),
        method,
        fitness,
        chosen,
    )


def attack(
    detector: Detector,
    image: ArrayLike,
    boxes: ArrayLike,
    labels: ArrayLike,
    *,
    epsilon: float = 0.05,
    max_queries: int = 4000,
    score_threshold: float = 0.5,
    method: str = "auto",
    init: ArrayLike | None = None,
    fitness: Fitness | None = None,
    crossover_rate: float | None = None,
    mutation_rate: float | None = None,
    cells: int | None = None,
    generations: int | None = None,
    rng: Seed = None,
    progress: bool | None = None,
) -> AttackResult:
    """Search for a change of at most `epsilon` that hides the true objects from a detector.

    An object is detected by a box with its label, a score of `score_threshold` or more and an
    intersection over union of 0.5 or more. The search sees only the detector's outputs and has
    no guarantee: failing to find a change does not prove that none exists.

    Parameters
    ----------
    detector : callable
        From an (H, W, 3) float32 image in [0, 1] to `(boxes, scores, labels)`.
    image : (H, W, 3) array
        Floats in [0, 1], or uint8.
    boxes : (n, 4) array
        The true objects, as x1, y1, x2, y2 in pixels. With none, the image is left as it is.
    labels : (n,) integers or strings
        Their classes, as the detector gives them.
    epsilon : float
        The largest change to any entry of the image.
    max_queries : int
        The most calls to the detector. A run is the start of any longer run with the same seed.
    score_threshold : float
    method : {"auto", "garsdc", "square"}
        Our strongest search, that of Liang et al. (2022), or the random-search baseline.
    init : (H, W, 3) array or a sequence of them, optional
        Perturbations to start from, such as those of `garsdc.priors`. Their signs are used.
    fitness : callable, optional
        `fitness(matching, regions)` is maximised. The default is `score_fitness` for "garsdc"
        and `margin_fitness` otherwise.
    crossover_rate, mutation_rate : float, default 0.8 and 0.3
        For "garsdc": the chance that the loser copies an entry from the winner, and that it then
        negates it.
    cells : int, default 4
        For "garsdc": into how many parts, a square number, each random square is cut.
    generations : int, default 3
        For "garsdc": of each round. The last evolves the merged cells, and the others each alone.
    rng : seed or numpy.random.Generator, optional
    progress : bool, optional
        By default a bar appears on a terminal after two seconds.

    Examples
    --------
    >>> def detector(image):
    ...     return [[8, 8, 24, 24]], [image[8:24, 8:24].mean()], ["lamp"]
    >>> image = np.full((32, 32, 3), 0.52)
    >>> result = attack(detector, image, [[8, 8, 24, 24]], ["lamp"], rng=0)
    >>> result.success, bool(abs(result.perturbation).max() <= 0.05)
    (True, True)
    """
    check_callable(detector, "detector")
    evolution = crossover_rate, mutation_rate, cells, generations
    settings = checked_options(epsilon, max_queries, score_threshold, method, fitness, *evolution)
    run = ImageAttack(image, boxes, labels, settings, init, rng)
    with Progress(settings.max_queries, progress, unit="query") as bar:
        while not run.finished:
            run.record(as_detections(detector(run.next_image())))
            bar.update(run.queries)
    return run.result()


class ImageAttack:
    """One image's attack, advanced a query at a time so that several can share a batch."""

    _last: Trial
    _best: Trial
    _best_output: Detections
    _signs: Signs

    def __init__(
        self,
        image: ArrayLike,
        boxes: ArrayLike,
        labels: ArrayLike,
        settings: AttackOptions,
        init: ArrayLike | None,
        rng: Seed,
    ) -> None:
        self._clean = as_image(image)
        height, width = self._clean.shape[:2]
        require_memory(
            _BYTES_PER_ENTRY * self._clean.size, f"a {width} x {height} image", "scale it down"
        )
        self.truth = _as_truth(boxes, labels, settings.score_threshold, height, width)
        epsilon = settings.epsilon if len(self.truth.boxes) else 0.0
        self._bounds = PixelBounds(self._clean, epsilon) if epsilon else None
        self._max_queries = settings.max_queries if epsilon else 1
        search, default_fitness = METHODS[settings.method]
        self._fitness = default_fitness if settings.fitness is None else settings.fitness
        rng = as_generator(rng)
        priors = _as_priors(init, self._clean.shape, rng)
        self._search = search(
            Scene(height, width, self.truth, priors, self._score, rng, settings.evolution)
        )
        self._history: list[float] = []
        self._found: list[int] = []

    @property
    def queries(self) -> int:
        return len(self._history)

    @property
    def finished(self) -> bool:
        return self.queries == self._max_queries or self._found[-1:] == [0]

    def next_image(self) -> Image:
        """Return the next image to query, which the detector may keep or overwrite."""
        self._signs = self._search.send(self._last) if self.queries else next(self._search)
        return self._render(self._signs)

    def record(self, output: Detections) -> None:
        """Take the detector's answer for the last image."""
        matching = self.truth.match(output)
        fitness = self._score(matching, None)
        self._last = Trial(self._signs, matching, fitness)
        record = self._history[-1] if self._history else -np.inf
        if fitness > record or matching.found == 0:
            self._best, self._best_output = self._last, output
        self._history.append(max(record, fitness))
        self._found.append(self._best.matching.found)

    def result(self) -> AttackResult:
        image = self._render(self._best.signs)
        return AttackResult(
            image=image,
            perturbation=image - self._clean,
            queries=self.queries,
            history=np.array(self._history),
            detections=self._best_output,
            success=self._found[-1] == 0,
            found=np.array(self._found, np.int64),
        )

    def _render(self, signs: Signs) -> Image:
        return self._clean.copy() if self._bounds is None else self._bounds.render(signs)

    def _score(self, matching: Matching, regions: Regions | None) -> float:
        return as_number(self._fitness(matching, regions), "the value of fitness")


def check_callable(value: object, name: str) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be callable, got {type(value).__name__}")


def _as_truth(
    boxes: ArrayLike, labels: ArrayLike, score_threshold: float, height: int, width: int
) -> Truth:
    boxes = as_boxes(boxes, "boxes")
    # Such a box is never detected, which would pass for a success.
    unseen = ((boxes[:, :2] > (width, height)) | (boxes[:, 2:] < 0)).any(axis=1)
    if unseen.any():
        row = unseen.argmax()
        raise ValueError(
            f"boxes must touch the {width} x {height} image; box {row} is {boxes[row].tolist()}"
        )
    return Truth(boxes, as_labels(labels, "labels", len(boxes)), score_threshold)


def _as_priors(
    init: ArrayLike | None, shape: tuple[int, ...], rng: np.random.Generator
) -> list[Signs]:
    if init is None or (isinstance(init, list | tuple) and not init):
        return []
    if isinstance(init, list | tuple):
        init = [as_floats(prior, "init") for prior in init]
    priors = as_floats(init, "init")
    if priors.ndim > 4 or priors.shape[-3:] != shape:
        raise ValueError(
            f"init must be perturbations of the image's shape {shape}, got shape {priors.shape}"
        )
    if not np.isfinite(priors).all():
        raise ValueError("init must be finite, but holds NaN or infinity")
    # A zero has no sign to flip, so it is given a random one.
    signs = np.where(priors == 0, random_signs(rng, *priors.shape), priors > 0)
    return list(np.ascontiguousarray(signs).reshape(-1, *shape))
