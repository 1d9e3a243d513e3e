"""Data sets in COCO's format: an annotation file and a folder of images."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from garsdc.detections import Image, Truth
from garsdc.pixels import from_levels, to_levels
from submodular.core.checks.extras import require

_EXIF_ORIENTATION = 0x0112


@dataclass(frozen=True)
class Annotation:
    """One annotated box, as x, y, width, height. A crowd is neither attacked nor counted."""

    bbox: tuple[float, ...]
    name: str
    crowd: bool

    @property
    def corners(self) -> list[float]:
        x, y, width, height = self.bbox
        return [x, y, x + width, y + height]


@dataclass(frozen=True)
class Sample:
    """One image and its annotations."""

    id: int | str
    path: Path
    size: tuple[int, int]
    annotations: list[Annotation] = field(default_factory=list)

    @property
    def boxes(self) -> NDArray[np.float64]:
        """The objects, as x1, y1, x2, y2."""
        return np.array([one.corners for one in self.annotations if not one.crowd]).reshape(-1, 4)

    @property
    def names(self) -> NDArray[np.str_]:
        """The objects' categories."""
        return np.array([one.name for one in self.annotations if not one.crowd], str)

    def truth(self, score_threshold: float) -> Truth:
        """Return the objects, ready to be matched with detections."""
        return Truth(self.boxes, self.names, score_threshold)

    def read(self) -> Image:
        """Return the image as float32 RGB in [0, 1]."""
        return read_image(self.path)


class CocoDataset:
    """Images and their true objects. The annotations and the files' headers are checked here.

    Parameters
    ----------
    images : path
        The folder in which each `file_name` is found.
    annotations : path
        A JSON file with "images", "annotations" and "categories".

    Attributes
    ----------
    samples : list of Sample
    categories : dict
        Each category's name, by id.
    """

    def __init__(self, images: str | PathLike[str], annotations: str | PathLike[str]) -> None:
        try:
            content = json.loads(Path(annotations).read_bytes())
        except ValueError as error:
            raise ValueError(f"{annotations} is not valid JSON: {error}") from error
        self.categories: dict[int | str, str] = {}
        for entry in _entries(content, "categories", annotations):
            self.categories[entry.new_id(self.categories)] = entry.get("name", str)
        samples: dict[int | str, Sample] = {}
        for entry in _entries(content, "images", annotations):
            samples[entry.new_id(samples)] = _sample(entry, Path(images))
        if not samples:
            raise ValueError(f"{annotations} lists no images")
        for entry in _entries(content, "annotations", annotations):
            sample = entry.look_up("image_id", samples)
            name = entry.look_up("category_id", self.categories)
            sample.annotations.append(_annotation(entry, name, sample.size))
        self.samples = list(samples.values())


def read_image(path: Path) -> Image:
    """Read a picture as 8-bit RGB. Alpha is dropped, and so is EXIF rotation, as in COCO."""
    with _opened(path) as file:
        if _has_16_bits(file):  # Pillow's conversion would clip it to white.
            grey = to_levels(np.asarray(file, np.float32) / 65535)
            return from_levels(np.dstack([grey] * 3))
        return from_levels(np.asarray(file.convert("RGBA"))[..., :3])


def _has_16_bits(file: Any) -> bool:
    """Pillow widens the 16 bits of some formats, which have no more, to 32."""
    return file.mode.startswith("I;16") or (file.mode == "I" and file.format in {"PNG", "PPM"})


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Open a picture, and name it in any of the errors that Pillow has for a bad file."""
    pillow = require("PIL.Image", "evaluate")
    try:
        with pillow.open(path) as file:
            yield file
    except (OSError, SyntaxError, ValueError, pillow.DecompressionBombError) as error:
        raise OSError(f"{path} cannot be read: {error}") from error


@dataclass(frozen=True)
class _Entry:
    """One record of the annotation file, which says where it is when something is wrong."""

    fields: Any
    place: str

    def error(self, problem: str) -> ValueError:
        return ValueError(f"{self.place}: {problem}")

    def get(self, key: str, kind: Any, default: Any = None) -> Any:
        value = self.fields.get(key) if isinstance(self.fields, dict) else None
        if value is None and default is None:
            raise self.error(f'"{key}" is missing')
        if isinstance(value, float) and value.is_integer():  # as data frames write whole numbers
            value = int(value)
        if value is not None and not isinstance(value, kind):
            raise self.error(
                f'"{key}" must be of type {getattr(kind, "__name__", kind)}, got {value!r}'
            )
        return default if value is None else value

    def new_id(self, taken: dict[Any, Any]) -> Any:
        value = self.get("id", int | str)
        if value in taken:
            raise self.error(f'"id" {value!r} is used twice')
        return value

    def look_up(self, key: str, known: dict[Any, Any]) -> Any:
        value = self.get(key, int | str)
        if value not in known:
            raise self.error(f'"{key}" is {value!r}, but no {key.removesuffix("_id")} has that id')
        return known[value]


def _entries(content: Any, key: str, file: object) -> Iterator[_Entry]:
    if not isinstance(content, dict) or not isinstance(content.get(key), list):
        raise ValueError(f'{file} is not in COCO format: it has no list "{key}"')
    return (_Entry(fields, f"{file}, {key}[{i}]") for i, fields in enumerate(content[key]))


def _sample(entry: _Entry, folder: Path) -> Sample:
    path = folder / entry.get("file_name", str).replace("\\", "/")
    if not path.is_file():
        raise FileNotFoundError(f"{entry.place}: there is no file {path}")
    with _opened(path) as file:
        width, height = file.size
        has_32_bits = file.mode in ("I", "F") and not _has_16_bits(file)
    if has_32_bits:
        raise entry.error(f"{path} has 32-bit pixels of unknown range; save it in 8 or 16 bits")
    stated = entry.get("width", int, width), entry.get("height", int, height)
    if stated != (width, height):
        with _opened(path) as file:
            turned = file.getexif().get(_EXIF_ORIENTATION, 1) != 1
        raise entry.error(
            f"the boxes are for {stated[0]} x {stated[1]} pixels, but {path} is {width} x "
            f"{height}" + ("; save it with its EXIF rotation applied" if turned else "")
        )
    return Sample(entry.get("id", int | str), path, (width, height))


def _annotation(entry: _Entry, name: str, size: tuple[int, int]) -> Annotation:
    bbox = entry.get("bbox", list)
    finite = (type(x) in (int, float) and abs(x) <= sys.float_info.max for x in bbox)
    if len(bbox) != 4 or not all(finite):
        raise entry.error(f'"bbox" must be four numbers, [x, y, width, height]; got {bbox}')
    if min(bbox[2:]) < 0:
        raise entry.error(f'"bbox" has a negative width or height: {bbox}')
    x, y, width, height = bbox
    if x > size[0] or y > size[1] or x + width < 0 or y + height < 0:
        raise entry.error(f'"bbox" {bbox} lies outside its {size[0]} x {size[1]} image')
    return Annotation(tuple(map(float, bbox)), name, bool(entry.get("iscrowd", int, 0)))
