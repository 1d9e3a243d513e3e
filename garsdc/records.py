"""Each image's outcome, and the folder that keeps them so that a run can resume."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from garsdc.coco import Sample
from garsdc.detections import Detections, as_detections
from submodular.core.replacing import replacing

_VERSION = 1
_OWN_NAMES = "records", "attacked", "pictures", "summary.json", "recall.csv", "recall.png"


@dataclass(frozen=True, eq=False)
class Record:
    """One image's outcome. Labels are category names.

    Attributes
    ----------
    sample : Sample
    clean, attacked : Detections
        The detector's answers for the image and for its attacked copy.
    found : (queries,) int64 array
        Objects still detected after each query.
    """

    sample: Sample
    clean: Detections
    attacked: Detections
    found: NDArray[np.int64]


class ReportFolder:
    """A folder that belongs to one choice of settings."""

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self.path, self._settings = path, settings
        self._stems: dict[int | str, str] = {}
        file = path / "settings.json"
        if file.exists():
            self._check_settings(file)
        elif taken := [name for name in _OWN_NAMES if (path / name).exists()]:
            raise FileExistsError(f"{path} is not a report, but holds {taken[0]}; choose another")
        path.mkdir(parents=True, exist_ok=True)
        write_json(file, {"version": _VERSION, **settings})
        for name in "records", "attacked", "pictures":
            (path / name).mkdir(exist_ok=True)

    def file(self, kind: str, sample: Sample) -> Path:
        """Return the path of a sample's file in "records", "attacked" or "pictures".

        The name holds a digest, so an image that is edited or relabelled counts as a new one.
        """
        if sample.id not in self._stems:
            digest = hashlib.sha256(sample.path.read_bytes())
            digest.update(repr((sample.id, sample.annotations)).encode())
            self._stems[sample.id] = f"{sample.path.stem[:60]}-{digest.hexdigest()[:12]}"
        suffix = ".json" if kind == "records" else ".png"
        return self.path / kind / (self._stems[sample.id] + suffix)

    def has_records(self) -> bool:
        """Say whether any image, of whatever data set, has been finished here."""
        return any((self.path / "records").glob("*.json"))

    def save(self, record: Record) -> None:
        """Mark an image as finished."""
        content = {
            "image_id": record.sample.id,
            "clean": {name: x.tolist() for name, x in record.clean._asdict().items()},
            "attacked": {name: x.tolist() for name, x in record.attacked._asdict().items()},
            "found": record.found.tolist(),
        }
        write_json(self.file("records", record.sample), content, indent=None)

    def load(self, sample: Sample) -> Record | None:
        file = self.file("records", sample)
        if not (file.exists() and self.file("attacked", sample).exists()):
            return None
        try:
            content = json.loads(file.read_bytes())
            clean, attacked = (
                as_detections([content[key][name] for name in Detections._fields])
                for key in ("clean", "attacked")
            )
            return Record(sample, clean, attacked, np.array(content["found"], np.int64))
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{file} is damaged; delete it to attack that image again") from error

    def _check_settings(self, file: Path) -> None:
        try:
            earlier = dict(json.loads(file.read_bytes()))
        except (ValueError, TypeError):
            earlier = {}
        if "version" not in earlier:  # The first folders had none, and fixed these parameters.
            earlier |= {"crossover_rate": 0.8, "mutation_rate": 0.3, "cells": 4, "generations": 3}
        elif (version := earlier.pop("version")) != _VERSION and (self.path / "records").is_dir():
            raise ValueError(
                f"{self.path} has format version {version!r}, and this release reads version "
                f"{_VERSION}; upgrade dpp-greedy, or choose another folder"
            )
        if earlier.keys() != self._settings.keys():
            raise FileExistsError(f"{file} does not belong to a report; choose another folder")
        changed = [name for name, value in self._settings.items() if earlier[name] != value]
        if changed and self.has_records():
            name = changed[0]
            raise ValueError(
                f"{self.path} holds a run with {name}={earlier[name]!r}, not "
                f"{self._settings[name]!r}; resume with the same settings or choose another folder"
            )


def write_json(file: Path, content: object, indent: int | None = 2) -> None:
    with replacing(file) as draft:
        draft.write(json.dumps(content, indent=indent).encode() + b"\n")
