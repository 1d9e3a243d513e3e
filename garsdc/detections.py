"""Boxes: what a detector returns, the true objects, and how the two are matched."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from submodular.core.checks.arrays import as_real_array

MIN_IOU = 0.5

Image = NDArray[np.float32]
Detector = Callable[[Image], Any]


class Detections(NamedTuple):
    """A detector's answer for one image.

    Attributes
    ----------
    boxes : (m, 4) float64 array
        x1, y1, x2, y2 in pixels.
    scores : (m,) float64 array
        In [0, 1].
    labels : (m,) array of integers or strings
    """

    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]
    labels: NDArray[Any]

    def above(self, threshold: float) -> "Detections":
        """Return the detections that score `threshold` or more, best first."""
        kept = np.flatnonzero(self.scores >= threshold)
        kept = kept[np.argsort(-self.scores[kept], kind="stable")]
        return Detections(self.boxes[kept], self.scores[kept], self.labels[kept])


@dataclass(frozen=True, eq=False)
class Truth:
    """An image's true objects, and the score from which a detection counts."""

    boxes: NDArray[np.float64]
    labels: NDArray[Any]
    score_threshold: float

    def match(self, output: Detections) -> "Matching":
        """Pair detections with objects as COCO does: by falling score, one to one."""
        counted = output.above(self.score_threshold)
        overlaps = np.zeros((len(counted.scores), len(self.boxes)))
        if overlaps.size:
            if counted.labels.dtype.kind != self.labels.dtype.kind:
                raise TypeError(
                    f"the detector's labels are like {counted.labels[0].item()!r} and the true "
                    f"labels like {self.labels[0].item()!r}, so none could match; use one kind"
                )
            overlaps = _iou(counted.boxes, self.boxes)
            overlaps *= (overlaps >= MIN_IOU) & (counted.labels[:, None] == self.labels)
        correct = np.zeros(len(overlaps), bool)
        free = np.ones(len(self.boxes))
        for row in np.flatnonzero(overlaps.any(axis=1)):
            available = overlaps[row] * free
            nearest = available.argmax()
            if available[nearest] > 0:
                correct[row], free[nearest] = True, 0
        return Matching(counted, correct, overlaps, free > 0, self.score_threshold)


class Matching(NamedTuple):
    """Detections set against the true objects. A fitness function receives one.

    Attributes
    ----------
    detections : Detections
        The m detections at or above the score threshold, best first.
    correct : (m,) boolean array
        Which of them are true positives.
    overlaps : (m, objects) array
        Intersection over union where it is 0.5 or more and the labels agree, otherwise 0.
    missed : (objects,) boolean array
        Which objects have no detection of their own.
    score_threshold : float
    """

    detections: Detections
    correct: NDArray[np.bool_]
    overlaps: NDArray[np.float64]
    missed: NDArray[np.bool_]
    score_threshold: float

    @property
    def found(self) -> int:
        """The number of objects that are detected."""
        return int(np.count_nonzero(self.correct))


def share_inside(boxes: NDArray[np.float64], regions: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the fraction of each box's area that lies in the disjoint `regions`."""
    return _intersections(boxes, regions).sum(axis=1) / _areas(boxes)


def as_detections(output: object) -> Detections:
    """Check and copy a detector's answer."""
    if not isinstance(output, tuple | list) or len(output) != 3:
        got = type(output).__name__
        if isinstance(output, tuple | list):
            got += f" of length {len(output)}"
        raise TypeError(
            "the detector must return (boxes, scores, labels), each empty when it finds nothing; "
            f"got {got}"
        )
    boxes = as_boxes(output[0], "the detector's boxes")
    scores = as_floats(output[1], "the detector's scores")
    labels = as_labels(output[2], "the detector's labels", len(boxes))
    if scores.shape != (len(boxes),):
        raise ValueError(
            f"the detector's scores must have shape ({len(boxes)},), one for each box; "
            f"got {scores.shape}"
        )
    valid = (scores >= 0) & (scores <= 1)
    if not valid.all():
        row = valid.argmin()
        raise ValueError(f"the detector's scores must be in [0, 1]; score {row} is {scores[row]}")
    return Detections(boxes, scores, labels)


def as_boxes(values: ArrayLike, name: str) -> NDArray[np.float64]:
    """Return a checked copy of boxes in corner form."""
    boxes = as_floats(values, name)
    if boxes.shape == (0,):
        return boxes.reshape(0, 4)
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ValueError(f"{name} must have shape (n, 4), got {boxes.shape}")
    valid = np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] >= boxes[:, :2]).all(axis=1)
    if not valid.all():
        row = valid.argmin()
        raise ValueError(
            f"{name} must be finite x1, y1, x2, y2 with x1 <= x2 and y1 <= y2 (not x, y, width, "
            f"height); box {row} is {boxes[row].tolist()}"
        )
    return boxes


def as_labels(values: ArrayLike, name: str, count: int) -> NDArray[Any]:
    """Return a copy of `count` labels, as int64 or as strings."""
    labels = np.asarray(on_cpu(values))
    if labels.dtype.kind in "OT":
        labels = np.array(labels.tolist())
    if labels.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},), one for each box; got {labels.shape}")
    if labels.dtype.kind == "U":
        return labels.copy()
    if (
        labels.dtype.kind not in "iuf"
        or not (np.isfinite(labels) & (labels == labels.round())).all()
    ):
        raise ValueError(f"{name} must be whole numbers or strings, got {labels[:5].tolist()}")
    return labels.astype(np.int64)


def as_floats(values: ArrayLike, name: str) -> NDArray[np.float64]:
    return as_real_array(on_cpu(values), name).astype(np.float64)


def on_cpu(values: Any) -> Any:
    """Fetch a torch tensor from its device. Anything else is returned as it is."""
    return values.detach().cpu() if hasattr(values, "detach") else values


def _iou(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.float64]:
    shared = _intersections(first, second)
    return shared / (_areas(first)[:, None] + _areas(second) - shared)


def _intersections(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    x1, y1, x2, y2 = first.T[:, :, None]
    width = np.minimum(x2, second[:, 2]) - np.maximum(x1, second[:, 0])
    height = np.minimum(y2, second[:, 3]) - np.maximum(y1, second[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def _areas(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Areas to divide by: an empty box gets a tiny one."""
    return np.maximum((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]), 1e-12)
