"""Small detectors, and independent definitions to check the package against."""

import numpy as np


class TemplateDetector:
    """Scores each fixed box by how its change from the clean image matches a coarse template."""

    def __init__(self, clean, boxes, labels, *, margin=3.0, seed=0):
        self.clean, self.boxes, self.labels, self.margin = clean, np.array(boxes), labels, margin
        height, width = clean.shape[:2]
        coarse = np.random.default_rng(seed).standard_normal((height // 4 + 1, width // 4 + 1, 3))
        self.template = coarse.repeat(4, 0).repeat(4, 1)[:height, :width]
        self.seen = []

    def __call__(self, image):
        self.seen.append(image.copy())
        response = (image - self.clean) * self.template / 0.05
        logits = [
            self.margin + 10 * response[top:bottom, left:right].mean()
            for left, top, right, bottom in self.boxes
        ]
        return self.boxes, 1 / (1 + np.exp(-np.array(logits))), self.labels


def random_image(height, width, seed=0):
    levels = np.random.default_rng(seed).integers(256, size=(height, width, 3))
    return levels.astype(np.float32) / 255


def iou(a, b):
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return shared / union if union else 0.0


def any_detected(output, boxes, labels, threshold=0.5):
    return any(
        score >= threshold and label == true_label and iou(box, true_box) >= 0.5
        for box, score, label in zip(*output, strict=True)
        for true_box, true_label in zip(boxes, labels, strict=True)
    )


class BrightnessDetector:
    """Scores the two boxes of the `coco` fixture by their means; only the dim one can be hidden."""

    BOXES = (4, 4, 20, 20), (28, 10, 44, 26)

    def __init__(self, labels=(3, 7), stop_at=None):
        self.labels, self.stop_at, self.calls = labels, stop_at, 0

    def __call__(self, image):
        self.calls += 1
        if self.calls == self.stop_at:
            raise KeyboardInterrupt
        scores = [image[y1:y2, x1:x2].mean() for x1, y1, x2, y2 in self.BOXES]
        return self.BOXES, scores, self.labels
