"""The images within ε of a clean one."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from garsdc.detections import Image, on_cpu
from submodular.core.checks.arrays import as_real_array

Signs = NDArray[np.bool_]
"""An (H, W, 3) candidate: True raises an entry of the image, and False lowers it."""

# In levels. It covers float32's rounding of k / 255, so that ε = 8 / 255 allows 8 levels.
_SLACK = 2e-5


class PixelBounds:
    """The lowest and highest value that each entry of an image may take.

    Both are 8-bit levels, so a candidate survives being saved unchanged. Only an ε under one level
    keeps fractions.
    """

    def __init__(self, image: Image, epsilon: float) -> None:
        levels = image.astype(np.float64) * 255
        low, high = np.maximum(levels - 255 * epsilon, 0), np.minimum(levels + 255 * epsilon, 255)
        if spans_a_level(epsilon):
            low = np.ceil(low - _SLACK).astype(np.uint8)
            high = np.floor(high + _SLACK).astype(np.uint8)
        self._low, self._span = low, high - low

    def render(self, signs: Signs) -> Image:
        """Return a new image with every entry at one of its bounds."""
        levels = self._span * signs.view(np.uint8)
        levels += self._low
        return from_levels(levels)


def spans_a_level(epsilon: float) -> bool:
    """Say whether a change of `epsilon` can show in an 8-bit image."""
    return 255 * epsilon + _SLACK / 2 >= 1


def from_levels(levels: NDArray[np.number]) -> Image:
    """Return the float32 image for values from 0 to 255."""
    image = levels.astype(np.float32, order="C")
    image /= 255
    return image


def to_levels(image: NDArray[np.floating]) -> NDArray[np.uint8]:
    return np.rint(image * 255).astype(np.uint8)


def as_image(values: ArrayLike) -> Image:
    """Return a checked float32 copy of an RGB image of floats in [0, 1], or of uint8."""
    image = as_real_array(on_cpu(values), "image")
    if image.ndim != 3 or image.shape[2] != 3 or image.size == 0:
        raise ValueError(f"image must be RGB with shape (height, width, 3), got {image.shape}")
    if image.dtype == np.uint8:
        return from_levels(image)
    valid = (image >= 0) & (image <= 1)
    if not valid.all():
        row, column, channel = np.argwhere(~valid)[0]
        raise ValueError(
            f"image must hold floats in [0, 1] or be uint8; row {row}, column {column} holds "
            f"{image[row, column, channel]}"
        )
    return image.astype(np.float32, order="C")
