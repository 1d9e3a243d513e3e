import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import garsdc
from tests.test_garsdc.detectors import TemplateDetector, any_detected, random_image

every_method = pytest.mark.parametrize("method", ["auto", "garsdc", "square"])
IMAGE, BOXES, LABELS = random_image(32, 48), [[2, 2, 18, 18], [26, 12, 42, 28]], [1, 2]


def template_detector(margin=3.0):
    return TemplateDetector(IMAGE, BOXES, LABELS, margin=margin)


def run(detector, **options):
    return garsdc.attack(detector, IMAGE, BOXES, LABELS, **{"rng": 0, "max_queries": 40} | options)


@st.composite
def cases(draw):
    height, width, seed = (
        draw(st.integers(1, 24)),
        draw(st.integers(1, 24)),
        draw(st.integers(0, 99)),
    )
    rng = np.random.default_rng(seed)
    image = random_image(height, width, seed)
    if draw(st.booleans()):
        image = rng.uniform(-0.2, 1.2, image.shape).clip(0, 1)
    corners = rng.integers((width, height), size=(draw(st.integers(1, 7)), 2))
    boxes = np.hstack([corners, rng.integers(corners, (width, height)) + 1])
    priors = list(rng.integers(-1, 2, (draw(st.integers(0, 3)), *image.shape)))
    options = {
        "epsilon": draw(st.sampled_from([0, 0.001, 1 / 255, 8 / 255, 0.05, 0.3, 1])),
        "max_queries": draw(st.integers(1, 50)),
        "init": priors or None,
        "rng": seed,
    }
    return image, boxes, rng.integers(2, size=len(boxes)), options


@every_method
@settings(max_examples=15)
@given(case=cases())
def test_every_query_is_counted_and_within_bounds(method, case):
    image, boxes, labels, options = case
    detector = TemplateDetector(image, boxes, labels)
    result = garsdc.attack(detector, image, boxes, labels, method=method, **options)
    seen = np.array(detector.seen)
    assert result.queries == len(seen) == len(result.history) <= options["max_queries"]
    assert seen.dtype == np.float32
    assert np.abs(seen - image).max() <= options["epsilon"] + 2e-7
    assert 0 <= seen.min() <= seen.max() <= 1
    assert (np.diff(result.history) >= 0).all()
    assert np.allclose(image + result.perturbation, result.image, atol=2e-7)


@every_method
@settings(max_examples=15)
@given(case=cases())
def test_the_result_holds_for_the_image_as_saved(method, case):
    image, boxes, labels, options = case
    options["epsilon"] = max(options["epsilon"], 1 / 255)
    detector = TemplateDetector(image, boxes, labels)
    result = garsdc.attack(detector, image, boxes, labels, method=method, **options)
    saved = np.rint(255 * result.image).astype(np.uint8).astype(np.float32) / 255
    assert np.array_equal(saved, result.image)
    assert np.array_equal(detector(saved)[1], result.detections.scores)
    assert result.success == (not any_detected(detector(saved), boxes, labels))
    assert result.success or result.queries == options["max_queries"]


@every_method
@settings(max_examples=15)
@given(case=cases())
def test_a_seed_fixes_the_run_whatever_the_budget(method, case):
    image, boxes, labels, options = case
    short, long = TemplateDetector(image, boxes, labels), TemplateDetector(image, boxes, labels)
    garsdc.attack(short, image, boxes, labels, method=method, **options)
    garsdc.attack(long, image, boxes, labels, method=method, **options | {"max_queries": 50})
    assert np.array_equal(short.seen, long.seen[: len(short.seen)])


@every_method
def test_history_is_the_best_value_of_the_users_fitness(method):
    def fitness(matching, regions):
        return matching.detections.scores.sum()

    detector = template_detector()
    result = run(detector, method=method, fitness=fitness)
    scores = np.array([detector(image)[1] for image in list(detector.seen)])
    best = np.maximum.accumulate((scores * (scores >= 0.5)).sum(axis=1))
    assert result.history == pytest.approx(best)
    assert result.history[-1] > result.history[0]


@every_method
def test_the_search_hides_the_objects(method):
    assert run(template_detector(margin=1.0), method=method, max_queries=4000).success


def test_auto_needs_fewer_queries_than_square_on_small_objects():
    image = random_image(96, 96)
    boxes = [[x, y, x + 12, y + 12] for x in (8, 64) for y in (8, 64)]

    def queries(method, seed):
        detector = TemplateDetector(image, boxes, [1] * 4, seed=seed)
        return garsdc.attack(
            detector, image, boxes, [1] * 4, method=method, max_queries=600, rng=seed
        ).queries

    auto, square = (sum(queries(name, seed) for seed in range(3)) for name in ("auto", "square"))
    assert auto < square / 2


@every_method
def test_priors_are_queried_first(method):
    detector = template_detector()
    result = run(detector, method=method, init=[detector.template, -detector.template])
    assert (result.success, result.queries) == (True, 2)


@every_method
def test_epsilon_of_eight_levels_allows_all_eight(method):
    change = run(template_detector(), method=method, epsilon=8 / 255).perturbation
    assert np.allclose(abs(change[(IMAGE > 0.1) & (IMAGE < 0.9)]), 8 / 255, atol=1e-6)


@every_method
def test_a_detector_may_overwrite_its_input_and_reuse_its_output(method):
    honest, scores = template_detector(), np.empty(2)

    def careless(image):
        scores[:] = honest(image)[1]
        image[:] = 0
        return BOXES, scores, LABELS

    result, expected = run(careless, method=method), run(template_detector(), method=method)
    assert np.array_equal(result.image, expected.image)
    assert np.array_equal(result.detections.scores, expected.detections.scores)


@every_method
def test_scores_of_exactly_one_are_searched_to_the_end(method):
    result = run(lambda image: (BOXES, [1, 1], LABELS), method=method)
    assert (result.success, result.queries) == (False, 40)
    assert np.isfinite(result.history).all()


@every_method
def test_an_image_without_objects_is_left_alone(method):
    result = garsdc.attack(template_detector(), IMAGE, [], [], method=method)
    assert (result.success, result.queries) == (True, 1)
    assert np.array_equal(result.image, IMAGE)


@every_method
def test_a_detector_that_finds_nothing(method):
    result = run(lambda image: ([], [], []), method=method)
    assert (result.success, result.queries, result.detections.boxes.shape) == (True, 1, (0, 4))


def test_a_uint8_image_is_read_as_levels():
    levels = np.rint(IMAGE * 255).astype(np.uint8)
    result = garsdc.attack(template_detector(), levels, BOXES, LABELS, max_queries=40, rng=0)
    assert np.array_equal(result.image, run(template_detector()).image)


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (None, r"must return \(boxes, scores, labels\).*NoneType"),
        ((BOXES, [1, 1]), "tuple of length 2"),
        (([1, 2, 3, 4], [1], [1]), r"boxes must have shape \(n, 4\)"),
        (([[1, 2, 3, 4], [1, 2]], [1, 1], LABELS), "boxes must be a rectangular"),
        (([[9, 9, 3, 3]], [1], [1]), "not x, y, width"),
        (([[0, 0, np.inf, 3]], [1], [1]), "must be finite"),
        ((BOXES, [1], LABELS), "scores must have shape"),
        ((BOXES, [1, np.nan], LABELS), "score 1 is nan"),
        ((BOXES, [97, 80], LABELS), r"in \[0, 1\]"),
        ((BOXES, [1, 1], [1]), "labels must have shape"),
        ((BOXES, LABELS[:1] * 2, [0.9, 0.8]), "whole numbers or strings"),
        ((BOXES, [1, 1], ["cat", "dog"]), "none could match"),
    ],
)
def test_malformed_detector_output_names_the_cause(output, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        run(lambda image: output)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"detector": "detr"}, "detector must be callable"),
        ({"image": IMAGE[..., 0]}, "image must be RGB"),
        ({"image": IMAGE * 255}, r"floats in \[0, 1\]"),
        ({"image": IMAGE * np.nan}, "row 0, column 0 holds nan"),
        ({"boxes": np.add(BOXES, 100)}, "48 x 32 image; box 0"),
        ({"labels": [1]}, "labels must have shape"),
        ({"epsilon": 8}, "epsilon"),
        ({"max_queries": 0}, "max_queries"),
        ({"max_queries": 2.5}, "max_queries"),
        ({"score_threshold": 50}, "score_threshold"),
        ({"method": "best"}, "'auto', 'garsdc', 'square'"),
        ({"init": IMAGE[1:]}, "init must be perturbations"),
        ({"init": IMAGE * np.nan}, "init must be finite"),
        ({"fitness": lambda matching, regions: np.nan}, "fitness must be finite"),
    ],
)
def test_bad_arguments_are_named(change, cause):
    arguments = {"detector": template_detector(), "image": IMAGE, "boxes": BOXES, "labels": LABELS}
    with pytest.raises((TypeError, ValueError), match=cause):
        garsdc.attack(**arguments | change)


def test_the_search_imports_no_optional_library():
    script = (
        "import sys, numpy, garsdc\n"
        "garsdc.attack(lambda x: ([], [], []), numpy.zeros((4, 4, 3)), [[0, 0, 2, 2]], [1])\n"
        "assert not {'torch', 'PIL', 'matplotlib', 'pycocotools'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_empty_list_of_priors_is_none():
    def detector(image):
        return [[0, 0, 8, 8]], [0.5 + image.mean() / 2], [1]

    arguments = detector, np.full((8, 8, 3), 0.5), [[0, 0, 8, 8]], [1]
    empty, none = (garsdc.attack(*arguments, max_queries=5, init=x, rng=0) for x in ([], None))
    assert np.array_equal(empty.image, none.image)
