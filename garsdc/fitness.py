"""What the image searches maximise. Both functions are this project's own choices."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from garsdc.detections import MIN_IOU, Matching, share_inside
from submodular.core.checks.arrays import Floats

Regions = NDArray[np.int64]
"""Disjoint rectangles, one x1, y1, x2, y2 to a row."""

Fitness = Callable[[Matching, Regions | None], float]
"""Scores the whole image (the paper's F), or the given regions of it (the paper's S)."""

# A float32 score cannot come closer to 1 without reaching it.
_SCORE_RESOLUTION = 2.0**-24


def score_fitness(matching: Matching, regions: Regions | None = None) -> float:
    """Return half the false positives' total score less half the true positives'.

    With `regions`, each detection is weighted by the fraction of its box inside them.

    Examples
    --------
    >>> from garsdc import Detections, Truth
    >>> truth = Truth(np.array([[0.0, 0, 10, 10]]), np.array([1]), score_threshold=0.5)
    >>> output = Detections(truth.boxes, np.array([0.9]), truth.labels)
    >>> score_fitness(truth.match(output))
    -0.45
    >>> score_fitness(truth.match(output), np.array([[0, 0, 5, 10]]))
    -0.225
    """
    terms = np.where(matching.correct, -0.5, 0.5) * matching.detections.scores
    return float((terms * _weights(matching, regions)).sum())


def margin_fitness(matching: Matching, regions: Regions | None = None) -> float:
    """Return minus the number of objects found, less a fraction for how firmly they are held.

    Losing an object outweighs any change in firmness, and 0 means that none is left. Firmness
    uses the scores' logits, which still move when the scores have saturated near 1. `regions`
    weighs detections as in `score_fitness`.

    Examples
    --------
    >>> from garsdc import Detections, Truth
    >>> truth = Truth(np.array([[0.0, 0, 10, 10]]), np.array([1]), score_threshold=0.5)
    >>> for score in 0.9999, 0.99, 0.4:
    ...     output = Detections(truth.boxes, np.array([score]), truth.labels)
    ...     print(round(margin_fitness(truth.match(output)), 2))
    -1.7
    -1.63
    0.0
    """
    weights = _weights(matching, regions)
    total = firmness(matching, weights).sum()
    return float(0.0 - (matching.correct * weights).sum() - total / (1 + total))


def firmness(matching: Matching, weights: Floats | float = 1.0) -> Floats:
    """Return how firmly each object is detected; it nears 0 as its score or overlap gives way."""
    score_margins = _logit(matching.detections.scores) - _logit(matching.score_threshold)
    overlap_margins = np.maximum(matching.overlaps - MIN_IOU, 0) / (1 - MIN_IOU)
    return np.log1p((weights * score_margins) @ overlap_margins)


def _weights(matching: Matching, regions: Regions | None) -> Floats | float:
    return 1.0 if regions is None else share_inside(matching.detections.boxes, regions)


def _logit(scores: Floats | float) -> Floats:
    return np.log((scores + _SCORE_RESOLUTION) / (1 - scores + _SCORE_RESOLUTION))
