"""The images in a report. Pillow and Matplotlib are imported on use."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from garsdc.detections import Detections, Image, Truth
from garsdc.pixels import to_levels

_CORRECT, _WRONG, _MISSED = "#35e06b", "#ff6b6b", "#ffd633"
_NARROWEST_PANEL, _WIDEST_PANEL, _TALLEST_PANEL = 480, 1000, 2000
_CAPTION_HEIGHT, _GAP = 26, 8


def save_image(image: Image, file: Path) -> None:
    _as_picture(image).save(file)


def save_before_and_after(
    truth: Truth, clean: tuple[Image, Detections], attacked: tuple[Image, Detections], file: Path
) -> None:
    """Save the two images side by side, with their detections and the objects that were missed."""
    import PIL.Image

    left, right = _panel("clean", truth, *clean), _panel("attacked", truth, *attacked)
    sheet = PIL.Image.new("RGB", (2 * left.width + _GAP, left.height))
    sheet.paste(left, (0, 0))
    sheet.paste(right, (left.width + _GAP, 0))
    sheet.save(file, compress_level=1)


def save_recall_curve(curve: NDArray[np.float64], file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    if len(curve):
        axes.axhline(curve[0], color="grey", linestyle="--", label="clean")
        axes.plot(curve, drawstyle="steps-post", label="attacked", clip_on=False)
        axes.legend()
    axes.set(xlabel="queries per image", ylabel="recall", xlim=(0, None), ylim=(0, 1.02))
    axes.locator_params(axis="x", integer=True)
    axes.grid(alpha=0.3)
    figure.savefig(file, dpi=120)


def _panel(title: str, truth: Truth, image: Image, output: Detections) -> Any:
    from PIL import ImageDraw, ImageFont, ImageOps

    height, width = image.shape[:2]
    scale = min(max(1, _NARROWEST_PANEL / width), _WIDEST_PANEL / width, _TALLEST_PANEL / height)
    picture = _as_picture(image).resize([max(1, round(side * scale)) for side in (width, height)])
    room_for_caption = max(0, _NARROWEST_PANEL - picture.width)
    panel = ImageOps.expand(picture, (0, _CAPTION_HEIGHT, room_for_caption, 0))
    pen, font = ImageDraw.Draw(panel), ImageFont.load_default(13)

    def outline(box: NDArray[np.float64], colour: str, thickness: int) -> list[float]:
        corners = (box * scale).clip(0, np.tile(picture.size, 2) - 1) + (0, _CAPTION_HEIGHT) * 2
        pen.rectangle(corners.tolist(), outline=colour, width=thickness)
        return corners.tolist()

    matching = truth.match(output)
    for box in truth.boxes[matching.missed]:
        outline(box, _MISSED, 1)
    rows = zip(*matching.detections, matching.correct, strict=True)
    # The correct and the confident are drawn last, so that they stay legible.
    for box, score, label, correct in sorted(rows, key=lambda row: (row[3], row[1])):
        colour = _CORRECT if correct else _WRONG
        left, top, _, _ = outline(box, colour, 2)
        text = f"{label} {score:.2f}"
        pen.text((left + 3, top + 2), text, colour, font, stroke_width=2, stroke_fill="black")

    position = 6.0
    caption = f"{title}: {matching.found} of {len(truth.boxes)} found"
    for text, colour in (
        (caption, "white"),
        ("correct", _CORRECT),
        ("wrong", _WRONG),
        ("missed", _MISSED),
    ):
        pen.text((position, 5), text, colour, font)
        position += pen.textlength(text, font) + 18
    return panel


def _as_picture(image: Image) -> Any:
    import PIL.Image

    return PIL.Image.fromarray(to_levels(image))
