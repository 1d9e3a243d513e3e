"""A data set's figures, clean and attacked."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from garsdc.coco import Sample
from garsdc.detections import Detections
from garsdc.pictures import save_recall_curve
from garsdc.records import Record, write_json
from submodular.core.replacing import replacing

_CAVEAT = (
    "Each search ends once no object passes the score threshold. mAP counts lower scores too, "
    "so the attacked mAP understates the damage."
)


@dataclass(frozen=True)
class Metrics:
    """A detector's accuracy. The fractions are `None` for a data set without objects.

    Attributes
    ----------
    map, map50 : float
        COCO's mean average precision over IoU 0.5 to 0.95, and at IoU 0.5, from all scores.
    recall : float
        The share of the objects found at the score threshold and IoU 0.5.
    found : int
        Their number.
    """

    map: float | None
    map50: float | None
    recall: float | None
    found: int


@dataclass(frozen=True, eq=False)
class Report:
    """What `evaluate` measured. `print` it for a table.

    Attributes
    ----------
    clean, attacked : Metrics
    objects : int
        Annotated objects, crowds apart.
    queries : int
        Spent by all the searches.
    recall_curve : float64 array
        Entry q is the recall after q queries an image, up to the longest search; entry 0 is clean.
    records : list of Record
        Each image's detections, in the annotation file's order.
    """

    clean: Metrics
    attacked: Metrics
    objects: int
    queries: int
    recall_curve: NDArray[np.float64] = field(repr=False)
    records: list[Record] = field(repr=False)

    def __str__(self) -> str:
        lines = [f"{'':8}{'mAP':>8}{'mAP@0.5':>9}{'recall':>9}  objects found"]
        for name, one in ("clean", self.clean), ("attacked", self.attacked):
            cells = ("n/a" if x is None else f"{x:.3f}" for x in (one.map, one.map50, one.recall))
            lines.append(
                "{:8}{:>8}{:>9}{:>9}  {} of {}".format(name, *cells, one.found, self.objects)
            )
        lines.append(f"images: {len(self.records)}, queries: {self.queries}")
        lines.append(_CAVEAT)
        if self.objects and not self.clean.found:
            lines.append(
                "No object was found in the clean images: check the labels and box format."
            )
        return "\n".join(lines)


def summarise(records: list[Record], score_threshold: float) -> Report:
    samples = [record.sample for record in records]
    objects = sum(len(sample.boxes) for sample in samples)

    def metrics(outputs: list[Detections]) -> Metrics:
        found = sum(
            sample.truth(score_threshold).match(output).found
            for sample, output in zip(samples, outputs, strict=True)
        )
        if not objects:
            return Metrics(None, None, None, found)
        return Metrics(*_average_precisions(samples, outputs), found / objects, found)

    clean = metrics([record.clean for record in records])
    attacked = metrics([record.attacked for record in records])
    lengths = [len(record.found) for record in records]
    found = np.zeros(1 + max(lengths))
    found[0] = clean.found
    for record, length in zip(records, lengths, strict=True):
        found[1:] += np.pad(record.found, (0, len(found) - 1 - length), mode="edge")
    curve = found / objects if objects else np.empty(0)
    return Report(clean, attacked, objects, sum(lengths), curve, records)


def write_report(report: Report, folder: Path) -> None:
    summary = {
        "images": len(report.records),
        "objects": report.objects,
        "queries": report.queries,
        "clean": asdict(report.clean),
        "attacked": asdict(report.attacked),
        "note": _CAVEAT,
    }
    write_json(folder / "summary.json", summary)
    rows = (f"{queries},{recall:.6g}\n" for queries, recall in enumerate(report.recall_curve))
    with replacing(folder / "recall.csv") as draft:
        draft.write(("queries,recall\n" + "".join(rows)).encode())
    save_recall_curve(report.recall_curve, folder / "recall.png")


def _average_precisions(
    samples: Sequence[Sample], outputs: Sequence[Detections]
) -> tuple[float, float]:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    names = sorted({one.name for sample in samples for one in sample.annotations})
    category_ids = {name: number for number, name in enumerate(names)}

    def index(by_image: list[list[tuple[Any, str, dict[str, Any]]]]) -> Any:
        annotations = [
            {"image_id": image, "category_id": category_ids[name], "bbox": list(bbox), **others}
            for image, rows in enumerate(by_image)
            for bbox, name, others in rows
            if name in category_ids
        ]
        # pycocotools reads an id of 0 as "unmatched".
        for number, one in enumerate(annotations, start=1):
            one.update(id=number, area=one["bbox"][2] * one["bbox"][3])
        coco = COCO()
        coco.dataset = {
            "images": [{"id": image} for image in range(len(by_image))],
            "categories": [{"id": number} for number in category_ids.values()],
            "annotations": annotations,
        }
        coco.createIndex()
        return coco

    truths = [[(x.bbox, x.name, {"iscrowd": x.crowd}) for x in one.annotations] for one in samples]
    answers = [
        [
            ((x1, y1, x2 - x1, y2 - y1), name, {"score": score})
            for (x1, y1, x2, y2), score, name in zip(*(x.tolist() for x in output), strict=True)
        ]
        for output in outputs
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(index(truths), index(answers), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return float(evaluation.stats[0]), float(evaluation.stats[1])
