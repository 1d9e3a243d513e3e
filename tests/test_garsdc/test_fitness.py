import numpy as np
import pytest

import garsdc
from garsdc.detections import as_detections

TRUTH = garsdc.Truth(np.array([[0.0, 0, 10, 10], [20, 0, 30, 10]]), np.array([1, 1]), 0.5)
FIRST, SECOND = TRUTH.boxes.tolist()


def match(*rows):
    return TRUTH.match(as_detections(tuple(zip(*rows, strict=True))))


def test_matching_is_one_to_one_by_falling_score():
    matching = match((FIRST, 0.6, 1), ([0, 0, 10, 5], 0.9, 1), (SECOND, 0.8, 2), (SECOND, 0.4, 1))
    assert matching.detections.scores.tolist() == [0.9, 0.8, 0.6]
    assert matching.correct.tolist() == [True, False, False]
    assert garsdc.score_fitness(matching) == pytest.approx((0.8 + 0.6 - 0.9) / 2)


def test_regions_weigh_each_detection_by_its_share_inside():
    matching = match((FIRST, 0.8, 1), (SECOND, 0.6, 2))
    regions = np.array([[0, 0, 5, 5], [25, 0, 40, 10]])
    assert garsdc.score_fitness(matching, regions) == pytest.approx((0.6 / 2 - 0.8 / 4) / 2)
    assert garsdc.margin_fitness(matching, regions[1:]) == 0


def test_margin_fitness_orders_by_objects_then_score_and_overlap():
    from_worst_to_best = [
        match((FIRST, 0.51, 1), (SECOND, 0.51, 1)),
        match((FIRST, 1.0, 1)),
        match((FIRST, 0.9999, 1)),
        match(([0, 0, 10, 6], 0.9999, 1)),
        match(([0, 0, 10, 4], 0.9999, 1)),
    ]
    values = [garsdc.margin_fitness(matching) for matching in from_worst_to_best]
    assert (np.diff(values) > 0).all()
    assert values[-1] == 0
