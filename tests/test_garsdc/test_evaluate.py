import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import garsdc
from garsdc import cli
from garsdc.coco import read_image
from tests.test_garsdc.detectors import BrightnessDetector


def darken(image, boxes, *, epsilon, rng):
    return np.full_like(image, -epsilon)


def evaluate(coco, detector=None, output=None, **options):
    dataset = garsdc.CocoDataset(coco.parent, coco)
    options = {"max_queries": 20, "priors": [darken]} | options
    return garsdc.evaluate(detector or BrightnessDetector(), dataset, output, **options)


def edit(coco, change):
    content = json.loads(coco.read_text())
    change(content)
    coco.write_text(json.dumps(content))


def attacked_scores(report):
    return [record.attacked.scores.tolist() for record in report.records]


def test_the_report_holds_for_the_saved_images(coco):
    folder = coco.parent / "report"
    report = evaluate(coco, output=folder)
    assert (report.objects, report.clean.recall, report.attacked.recall) == (6, 1, 0.5)
    assert report.recall_curve.tolist() == [1] + [0.5] * 20
    assert report.queries == 3 * 20 + 1
    for record in report.records:
        (file,) = folder.glob(f"attacked/{record.sample.path.stem}-*.png")
        assert abs(read_image(file) - record.sample.read()).max() <= 0.05
        assert BrightnessDetector()(read_image(file))[1] == record.attacked.scores.tolist()
        assert read_image(folder / "pictures" / file.name).shape[1] > 2 * 48
    assert json.loads((folder / "summary.json").read_text())["attacked"]["recall"] == 0.5
    assert (folder / "recall.csv").read_text().startswith("queries,recall\n0,1\n1,0.5\n")
    assert read_image(folder / "recall.png").std() > 0


def test_average_precision_of_a_known_case(coco):
    def detector(image):
        # One class is exact. The other has IoU 0.625, which passes 3 of COCO's 10 thresholds.
        boxes = [[4, 4, 20, 20], [28, 10, 44, 20]]
        return boxes, [0.9 if image.max() > 0.5 else 0.1] * 2, [3, 7]

    clean = evaluate(coco, detector, max_queries=1).clean
    assert (clean.map, clean.map50) == pytest.approx((0.65, 1))


def test_a_detector_that_finds_nothing(coco):
    report = evaluate(coco, lambda image: ([], [], []), coco.parent / "report")
    assert report.clean == report.attacked == garsdc.Metrics(0, 0, 0, 0)
    assert "check the labels" in str(report)


def test_a_data_set_without_objects(coco):
    edit(coco, lambda content: content["annotations"].clear())
    report = evaluate(coco, output=coco.parent / "report")
    assert report.attacked == garsdc.Metrics(None, None, None, 0)
    assert "n/a" in str(report)


def test_crowds_are_not_objects(coco):
    edit(coco, lambda content: content["annotations"][0].update(iscrowd=1))
    report = evaluate(coco)
    assert (report.objects, report.clean.recall, report.clean.map) == pytest.approx((5, 1, 1))


def test_labels_may_be_names_or_the_models_own_numbers(coco):
    assert evaluate(coco, BrightnessDetector(["dim", "bright"])).clean.recall == 1
    detector = BrightnessDetector([1, 0])
    names = {0: "bright", 1: "dim"}
    for form in names, json.loads(json.dumps(names)), np.array(["bright", "dim"]):
        detector.class_names = form
        assert evaluate(coco, detector).clean.recall == 1
    detector.class_names = ["bright", "dull"]
    with pytest.raises(ValueError, match=r"no class for the annotated categories \['dim'\]"):
        evaluate(coco, detector)


def test_batches_give_the_same_result(coco):
    detector, sizes = BrightnessDetector(), []
    detector.batch = lambda images: sizes.append(len(images)) or [*map(detector, images)]
    batched = evaluate(coco, detector, batch_size=3, priors=[])
    assert attacked_scores(batched) == attacked_scores(evaluate(coco, priors=[]))
    assert max(sizes) == 3


def test_an_interrupted_run_resumes_without_repeating_finished_images(coco):
    folder, whole, resumed = coco.parent / "report", BrightnessDetector(), BrightnessDetector()
    expected = evaluate(coco, whole, priors=[])
    with pytest.raises(KeyboardInterrupt):
        evaluate(coco, BrightnessDetector(stop_at=50), folder, priors=[])
    assert attacked_scores(evaluate(coco, resumed, folder, priors=[])) == attacked_scores(expected)
    # Two images of 22 calls each were finished, and two calls check that the detector is the same.
    assert resumed.calls == whole.calls - 2 * 22 + 2


def test_a_folder_never_mixes_runs(coco):
    folder = coco.parent / "report"
    evaluate(coco, output=folder)
    with pytest.raises(ValueError, match=r"epsilon=0.05, not 0.1"):
        evaluate(coco, output=folder, epsilon=0.1)
    with pytest.raises(ValueError, match="priors="):
        evaluate(coco, output=folder, priors=[])
    with pytest.raises(ValueError, match="another detector"):
        evaluate(coco, lambda image: BrightnessDetector()(0.9 * image), folder)
    edit(coco, lambda content: content["annotations"][1].update(category_id=3))
    assert evaluate(coco, output=folder).recall_curve[-1] == pytest.approx(2 / 6)


def test_a_folder_without_a_version_resumes_to_the_figures_of_an_unbroken_run(coco):
    # The first release wrote `report`, up to the second image, and the figures of a whole run.
    home = shutil.copytree(Path(__file__).with_name("unversioned"), coco.parent / "copy")
    folder, detector = home / "report", BrightnessDetector()
    run = partial(evaluate, home / "instances.json", detector, folder, method="garsdc", priors=[])
    with pytest.raises(ValueError, match="cells=4, not 9"):
        run(cells=9)
    report = run()
    assert attacked_scores(report) == json.loads((home / "scores.json").read_text())
    searched = sum(len(record.found) for record in report.records[2:])
    assert detector.calls == 2 + searched + 2 * 2
    assert json.loads((folder / "settings.json").read_text())["version"] == 1


def test_a_folder_of_a_later_format_is_left_alone(coco):
    folder = coco.parent / "report"
    evaluate(coco, output=folder, max_queries=1)
    edit(folder / "settings.json", lambda content: content.update(version=2, more=0))
    with pytest.raises(ValueError, match=r"format version 2.*upgrade"):
        evaluate(coco, output=folder, max_queries=1)
    assert json.loads((folder / "settings.json").read_text())["version"] == 2


def test_the_report_says_that_map_understates_the_damage(coco):
    report = evaluate(coco, output=coco.parent / "report", max_queries=1)
    note = json.loads((coco.parent / "report/summary.json").read_text())["note"]
    assert "the attacked mAP understates the damage" in note
    assert note in str(report)


def test_a_folder_is_not_taken_over_by_another_data_set(coco):
    first, second = (garsdc.CocoDataset(coco.parent, coco) for _ in range(2))
    del first.samples[2:], second.samples[:2]
    folder = coco.parent / "report"
    garsdc.evaluate(BrightnessDetector(), first, folder, max_queries=1)
    with pytest.raises(ValueError, match="none that is complete for these images"):
        garsdc.evaluate(lambda image: ([], [], []), second, folder, max_queries=1)
    assert json.loads((folder / "summary.json").read_text())["clean"]["found"] == 4


def test_resuming_tells_partial_functions_apart(coco):
    def shift(image, boxes, *, by, model, **_):
        return np.full_like(image, by)

    def run(by):
        priors = [partial(shift, by=by, model=object())]
        return evaluate(coco, output=coco.parent / "report", priors=priors, max_queries=1)

    assert run(-1).attacked == run(-1).attacked
    with pytest.raises(ValueError, match=r"by=-1.*not.*by=1"):
        run(1)


def test_annotations_cannot_write_outside_the_report(coco):
    def change(content):
        content["images"][0]["file_name"] = f"../{coco.parent.name}/RGB.png"
        content["images"][1]["file_name"] = str(coco.parent / "L.png")
        content["images"][3]["id"] = "../../id"

    edit(coco, change)
    before, folder = set(coco.parent.iterdir()), coco.parent / "report"
    evaluate(coco, output=folder, max_queries=1)
    assert set(coco.parent.iterdir()) == before | {folder}
    for kind in "attacked", "pictures", "records":
        assert [file.is_file() for file in (folder / kind).iterdir()] == [True] * 4


def test_a_picture_marks_an_object_whose_detection_went_to_its_neighbour(coco):
    def change(content):
        content["annotations"] = [
            {"image_id": 0, "category_id": 3, "bbox": [x, 4, 16, 16]} for x in (4, 6)
        ]

    edit(coco, change)
    folder = coco.parent / "report"
    assert evaluate(coco, output=folder, max_queries=1).clean.found == 1
    (file,) = folder.glob("pictures/RGB-*.png")
    # The image is drawn ten times its size, and the second box ends at x = 22.
    assert np.rint(255 * read_image(file)[150, 220]).tolist() == [255, 214, 51]


def test_a_narrow_image_gets_a_picture_of_ordinary_size(coco):
    import PIL.Image

    PIL.Image.new("RGB", (48, 600)).save(coco.parent / "empty.png")
    edit(coco, lambda content: content["images"][3].update(height=600))
    evaluate(coco, lambda image: ([], [], []), coco.parent / "report", max_queries=1)
    (file,) = coco.parent.glob("report/pictures/empty-*.png")
    assert max(read_image(file).shape) < 2100


def test_a_cut_off_image_is_named_before_any_query(coco):
    file, detector = coco.parent / "RGBA.png", BrightnessDetector()
    file.write_bytes(file.read_bytes()[:60])
    with pytest.raises(OSError, match=r"RGBA.png cannot be read"):
        evaluate(coco, detector)
    assert detector.calls == 0


@pytest.mark.parametrize("name", ["summary.json", "settings.json"])
def test_someone_elses_files_are_not_overwritten(coco, name):
    (coco.parent / name).write_text("mine")
    with pytest.raises(FileExistsError, match=name):
        evaluate(coco, output=coco.parent)
    assert (coco.parent / name).read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"epsilon": 0.001}, "1/255"), ({"batch_size": 2}, "method batch"), ({"rng": 0.5}, "rng")],
)
def test_options_that_cannot_be_honoured_are_refused(coco, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        evaluate(coco, **options)


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        ("annotations", {"bbox": None}, r'annotations\[1\]: "bbox" is missing'),
        ("annotations", {"bbox": [1, 2, 3]}, "four numbers"),
        ("annotations", {"bbox": [1, 2, 3, float("nan")]}, "four numbers"),
        ("annotations", {"bbox": [1, 2, 3, 10**400]}, "four numbers"),
        ("annotations", {"bbox": [9, 9, -3, 3]}, "negative width"),
        ("annotations", {"bbox": [90, 9, 3, 3]}, "outside its 48 x 32 image"),
        ("annotations", {"image_id": 99}, "no image has that id"),
        ("annotations", {"category_id": "7"}, "'7', but no category has that id"),
        ("images", {"id": 0}, "used twice"),
        ("images", {"width": 96}, "boxes are for 96 x 32 pixels"),
        ("images", {"file_name": "gone.png"}, "no file .*gone.png"),
        ("images", {"file_name": "instances.json"}, "cannot identify image file"),
        ("categories", {"name": 5}, '"name" must be of type str, got 5'),
    ],
)
def test_malformed_annotations_name_the_cause(coco, key, change, cause):
    edit(coco, lambda content: content[key][1].update(change))
    with pytest.raises((ValueError, OSError), match=cause):
        garsdc.CocoDataset(coco.parent, coco)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_annotations_saved_on_windows(coco, encoding):
    coco.write_text(coco.read_text(), encoding)
    assert garsdc.CocoDataset(coco.parent, coco).categories == {3: "dim", 7: "bright"}


def test_whole_numbers_may_be_written_with_a_point(coco):
    coco.write_text(json.dumps(json.loads(coco.read_text(), parse_int=float)))
    assert evaluate(coco).clean.found == 6


def test_every_kind_of_file_gives_the_same_pixels(coco):
    import PIL.Image

    grey = PIL.Image.open(coco.parent / "L.png")
    grey.convert("P").save(coco.parent / "P.png", transparency=bytes(range(256)))
    deep = np.asarray(grey).astype(np.uint16) * 257
    for name in "deep.png", "deep.tif":
        PIL.Image.fromarray(deep).save(coco.parent / name)
    pgm = b"P5 %d %d 65535\n" % grey.size + deep.astype(">u2").tobytes()
    (coco.parent / "deep.pgm").write_bytes(pgm)
    names = "L.png", "RGBA.png", "P.png", "deep.png", "deep.tif", "deep.pgm"
    images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
    coco.write_text(json.dumps({"images": images, "annotations": [], "categories": []}))
    for sample in garsdc.CocoDataset(coco.parent, coco).samples:
        assert (sample.read() == read_image(coco.parent / "RGB.png")).all()


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_pixels_of_unknown_range_are_refused(coco, dtype):
    import PIL.Image

    PIL.Image.fromarray(np.ones((4, 4), dtype)).save(coco.parent / "RGB.png", "TIFF")
    with pytest.raises(ValueError, match="32-bit pixels of unknown range"):
        garsdc.CocoDataset(coco.parent, coco)


def command(coco, *extra):
    paths = "--images", coco.parent, "--annotations", coco, "-o", coco.parent / "report"
    return cli.main(["evaluate", "--model", "lamps", *map(str, paths), *extra])


def test_the_command_stops_on_ctrl_c_and_resumes(coco, monkeypatch, capsys):
    detector = BrightnessDetector([0, 1], stop_at=30)
    monkeypatch.setattr(cli, "HuggingFaceDetector", lambda name, **options: detector)
    for status in 130, 0:
        detector.class_names = {0: "dull", 1: "bright"}
        options = "--max-queries=20", "--epsilon=8/255", "--rename=dull=dim", "--progress"
        assert command(coco, *options) == status
    printed = capsys.readouterr()
    assert "6 of 6" in printed.out
    assert "80/80" in printed.err
    assert json.loads((coco.parent / "report/settings.json").read_text())["epsilon"] == 8 / 255


@pytest.mark.parametrize(("text", "cause"), [("{", "not valid JSON"), ("[]", "not in COCO format")])
def test_the_command_reports_errors_in_one_line(coco, capsys, text, cause):
    coco.write_text(text)
    assert command(coco) == 1
    assert cause in capsys.readouterr().err


def test_the_command_names_an_image_that_is_too_large(coco, monkeypatch, capsys):
    monkeypatch.setattr("PIL.Image.MAX_IMAGE_PIXELS", 100)
    assert command(coco) == 1
    assert "RGB.png cannot be read" in capsys.readouterr().err


def test_the_command_names_malformed_detector_output(coco, monkeypatch, capsys):
    def detector(image):
        return None

    detector.class_names = {0: "dim", 1: "bright"}
    monkeypatch.setattr(cli, "HuggingFaceDetector", lambda name, **options: detector)
    assert command(coco) == 1
    assert "must return (boxes, scores, labels)" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["1/0", "1e999"])
def test_the_command_refuses_an_epsilon_that_is_no_number(coco, capsys, text):
    with pytest.raises(SystemExit):
        command(coco, "--epsilon", text)
    assert "invalid fraction" in capsys.readouterr().err


def test_the_command_sets_the_papers_parameters(coco, monkeypatch):
    detector = BrightnessDetector([0, 1])
    detector.class_names = {0: "dim", 1: "bright"}
    monkeypatch.setattr(cli, "HuggingFaceDetector", lambda name, **options: detector)
    options = "--crossover-rate=0.5", "--mutation-rate=0.1", "--cells=9", "--generations=2"
    assert command(coco, "--method=garsdc", "--max-queries=5", *options) == 0
    stored = json.loads((coco.parent / "report/settings.json").read_text())
    expected = {"crossover_rate": 0.5, "mutation_rate": 0.1, "cells": 9, "generations": 2}
    assert stored.items() >= expected.items()


def test_the_model_is_not_its_own_surrogate_under_another_spelling(coco, capsys):
    assert command(coco, "--surrogate", "./lamps/") == 1
    assert "another model" in capsys.readouterr().err
