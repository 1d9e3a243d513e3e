"""`evaluate`: attack every image of a data set, and report what the detector loses."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from garsdc.attacks import AttackResult, ImageAttack, check_callable, checked_options
from garsdc.coco import CocoDataset, Sample, read_image
from garsdc.detections import Detections, Detector, Image, as_detections
from garsdc.fitness import Fitness
from garsdc.pictures import save_before_and_after, save_image
from garsdc.pixels import spans_a_level
from garsdc.records import Record, ReportFolder
from garsdc.report import Report, summarise, write_report
from submodular.core.checks.arguments import as_count
from submodular.core.checks.extras import require
from submodular.core.progress import Progress

Prior = Callable[..., Image]


def evaluate(
    detector: Detector,
    dataset: CocoDataset,
    output: str | PathLike[str] | None = None,
    *,
    epsilon: float = 0.05,
    max_queries: int = 4000,
    score_threshold: float = 0.5,
    method: str = "auto",
    priors: Sequence[Prior] = (),
    fitness: Fitness | None = None,
    crossover_rate: float | None = None,
    mutation_rate: float | None = None,
    cells: int | None = None,
    generations: int | None = None,
    batch_size: int = 1,
    rng: int = 0,
    progress: bool | None = None,
) -> Report:
    """Measure a detector's mAP and recall on a data set, clean and under `attack`.

    Beside its search, each image costs two calls: the clean image, and the attacked one as saved.
    It needs the `evaluate` extra.

    Parameters
    ----------
    detector : callable
        As in `attack`. Its labels are category names, category ids, or keys of its own
        `class_names` attribute.
    dataset : CocoDataset
    output : path, optional
        The folder for the figures, attacked images and pictures. Each image is saved as it
        finishes, and calling again with the same folder and settings resumes.
    epsilon, max_queries, score_threshold, method, fitness, progress
        As in `attack`; the budget is for each image.
    crossover_rate, mutation_rate, cells, generations
        As in `attack`, for method="garsdc".
    priors : sequence of callables
        Each `prior(image, boxes, epsilon=..., rng=...)` returns a starting perturbation.
    batch_size : int
        Images attacked side by side, through `detector.batch(images)`.
    rng : int
        A seed. An image's search depends on it and on the image's id alone.

    Examples
    --------
    >>> dataset = CocoDataset("val2017", "instances_val2017.json")  # doctest: +SKIP
    >>> print(evaluate(detector, dataset, "report", max_queries=300))  # doctest: +SKIP
    """
    for module in "PIL", "matplotlib", "pycocotools":
        require(module, "evaluate")
    if not isinstance(dataset, CocoDataset):
        raise TypeError(
            f"dataset must be a CocoDataset(images, annotations), got {type(dataset).__name__}"
        )
    evolution = crossover_rate, mutation_rate, cells, generations
    settings = checked_options(epsilon, max_queries, score_threshold, method, fitness, *evolution)
    if not spans_a_level(settings.epsilon):
        raise ValueError(f"epsilon must be at least 1/255 to change an 8-bit image, got {epsilon}")
    seed = as_count(rng, "rng")
    priors = list(priors) if isinstance(priors, Iterable) and not callable(priors) else [priors]
    for prior in priors:
        check_callable(prior, "each prior")
    named = _NamingDetector(detector, dataset, as_count(batch_size, "batch_size", minimum=1))

    folder, records = None, {}
    if output is not None:
        described = {"fitness": fitness and _name(fitness), "priors": [*map(_name, priors)]}
        stored = settings._asdict() | described | {"rng": seed} | settings.evolution._asdict()
        del stored["evolution"]
        folder = ReportFolder(Path(output), stored)
        records = _finished(folder, dataset, named)
    waiting = [sample for sample in dataset.samples if sample.id not in records]

    def start(sample: Sample) -> ImageAttack:
        image, boxes = sample.read(), sample.boxes
        rng = np.random.default_rng([seed, *hashlib.sha256(str(sample.id).encode()).digest()])
        init = [p(image, boxes, epsilon=settings.epsilon, rng=rng) for p in priors if len(boxes)]
        return ImageAttack(image, boxes, sample.names, settings, init, rng)

    budget = settings.max_queries
    with Progress(len(dataset.samples) * budget, progress, unit="query") as bar:

        def show(under_way: int) -> None:
            bar.update(len(records) * budget + under_way)

        for sample in waiting:  # A damaged file must not end the run hours from now.
            sample.read()
            show(0)
        for sample, result in _attack_all(named, waiting, start, show):
            records[sample.id] = _record(named, sample, result, settings.score_threshold, folder)
        show(0)
    report = summarise([records[one.id] for one in dataset.samples], settings.score_threshold)
    if folder is not None:
        write_report(report, folder.path)
    return report


class _NamingDetector:
    """The user's detector, with its answers checked and its labels turned into category names."""

    def __init__(self, detector: Any, dataset: CocoDataset, batch_size: int) -> None:
        check_callable(detector, "detector")
        if batch_size > 1 and not hasattr(detector, "batch"):
            raise TypeError("batch_size above 1 needs a detector with a method batch(images)")
        self._detector, self.batch_size = detector, batch_size
        self._names: dict[Any, str] = dataset.categories
        classes = getattr(detector, "class_names", None)
        if classes is None:
            return
        self._names = dict(classes if isinstance(classes, Mapping) else enumerate(classes))
        annotated = {name for sample in dataset.samples for name in sample.names.tolist()}
        if unknown := sorted(annotated - set(self._names.values())):
            raise ValueError(
                f"the model has no class for the annotated categories {unknown[:10]}; rename its "
                "classes (class_names, or --rename) to match. They are: "
                + ", ".join(map(str, list(self._names.values())[:100]))
            )

    def __call__(self, image: Image) -> Detections:
        return self._named(self._detector(image.copy()))

    def batch(self, images: list[Image]) -> list[Detections]:
        if self.batch_size == 1:
            return [self._named(self._detector(images[0]))]
        outputs = list(self._detector.batch(images))
        if len(outputs) != len(images):
            raise ValueError(f"detector.batch gave {len(outputs)} answers for {len(images)} images")
        return [self._named(output) for output in outputs]

    def _named(self, output: object) -> Detections:
        boxes, scores, labels = as_detections(output)
        # A mapping that was read from JSON has its numbers as text.
        names = [self._names.get(x, self._names.get(str(x), x)) for x in labels.tolist()]
        return Detections(boxes, scores, np.array(names, str))


def _attack_all(
    detector: _NamingDetector,
    samples: list[Sample],
    start: Callable[[Sample], ImageAttack],
    show: Callable[[int], None],
) -> Iterator[tuple[Sample, AttackResult]]:
    """Keep a batch of searches going, and yield each as it ends."""
    # Neighbours of one size can share a forward pass.
    waiting = deque(sorted(samples, key=lambda sample: sample.size))
    active: list[tuple[Sample, ImageAttack]] = []
    while waiting or active:
        while waiting and len(active) < detector.batch_size:
            sample = waiting.popleft()
            active.append((sample, start(sample)))
        outputs = detector.batch([run.next_image() for _, run in active])
        for (sample, run), output in zip(active, outputs, strict=True):
            run.record(output)
            if run.finished:
                yield sample, run.result()
        active = [(sample, run) for sample, run in active if not run.finished]
        show(sum(run.queries for _, run in active))


def _record(
    detector: _NamingDetector,
    sample: Sample,
    result: AttackResult,
    score_threshold: float,
    folder: ReportFolder | None,
) -> Record:
    clean, attacked = sample.read(), result.image
    if folder is not None:
        save_image(attacked, folder.file("attacked", sample))
        attacked = read_image(folder.file("attacked", sample))
    record = Record(sample, detector(clean), detector(attacked), result.found)
    if folder is not None:
        before, after = (clean, record.clean), (attacked, record.attacked)
        picture = folder.file("pictures", sample)
        save_before_and_after(sample.truth(score_threshold), before, after, picture)
        folder.save(record)
    return record


def _finished(
    folder: ReportFolder, dataset: CocoDataset, detector: _NamingDetector
) -> dict[int | str, Record]:
    """Load an earlier run's records, once the detector has repeated its answers for one."""
    records = [record for record in map(folder.load, dataset.samples) if record is not None]
    if not records and folder.has_records():
        # With no image in common, nothing shows that the detector is the same.
        raise ValueError(
            f"{folder.path} holds results, but none that is complete for these images and "
            "annotations; choose another folder"
        )
    if records:
        probe = max(records, key=lambda record: record.clean.scores.sum())
        attacked_file = folder.file("attacked", probe.sample)
        for file, earlier in (probe.sample.path, probe.clean), (attacked_file, probe.attacked):
            image = read_image(file)
            answer = detector(image)
            # A detector that does not even repeat itself cannot be checked.
            if not _agree(answer, earlier) and _agree(answer, detector(image)):
                raise ValueError(
                    f"{folder.path} holds another detector's results: the answer for {file} has "
                    "changed; resume with the same model and options or choose another folder"
                )
    return {record.sample.id: record for record in records}


def _agree(first: Detections, second: Detections) -> bool:
    """Compare to within rounding, in any order."""
    return sorted(first.labels) == sorted(second.labels) and all(
        np.allclose(np.sort(one, axis=0), np.sort(other, axis=0), rtol=1e-3, atol=1e-3)
        for one, other in zip(first[:2], second[:2], strict=True)
    )


def _name(function: object) -> str:
    """Describe an object in a way that is the same in the next process."""
    own = getattr(function, "description", None) or getattr(function, "__qualname__", None)
    if own is None and isinstance(function, partial):
        arguments = [*enumerate(function.args), *sorted(function.keywords.items())]
        own = _name(function.func) + "".join(
            f" {key}={value if isinstance(value, str | int | float) else _name(value)}"
            for key, value in arguments
        )
    return str(own or type(function).__qualname__)
