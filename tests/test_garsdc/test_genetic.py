"""The paper's search, step by step, from the images that it queries."""

import numpy as np
import pytest

import garsdc

IMAGE = np.full((200, 200, 3), 128, np.uint8)
WHOLE = [[0, 0, 200, 200]]
PRIORS = np.stack([np.ones(IMAGE.shape), -np.ones(IMAGE.shape)])


def queried_signs(box, score, max_queries, rng=0, **options):
    """Start from all raised and all lowered entries; `score` takes the query's number."""
    seen = []

    def detector(image):
        seen.append(image > 128 / 255)
        return box, [score(len(seen) - 1)], [1]

    options |= {"init": PRIORS, "max_queries": max_queries, "rng": rng}
    garsdc.attack(detector, IMAGE, box, [1], method="garsdc", **options)
    return seen


def extent(first, second):
    rows, columns, _ = np.nonzero(first != second)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


def test_a_round_flips_a_square_then_evolves_its_four_cells():
    seen = queried_signs(WHOLE, lambda query: 0.9, 12)
    left, top, right, bottom = extent(seen[0], seen[2])
    assert (right - left, bottom - top) == (10, 10)
    assert extent(seen[1], seen[3]) == (left, top, right, bottom)
    cells = [(x, y, x + 5, y + 5) for y in (top, top + 5) for x in (left, left + 5)]
    assert [extent(seen[3], child) for child in seen[4:12:2]] == cells


def test_the_merge_takes_each_cells_best_generation_not_its_last():
    # Queries 4 and 5 evolve the first cell, 6 and 7 the second; 12 and 13 are the merged pair.
    scores = {4: 0.6, 5: 0.8, 7: 0.7}
    seen = queried_signs(WHOLE, lambda query: scores.get(query, 0.9), 14, fitness=second_loses)
    expected = seen[3] ^ (seen[4] != seen[3]) ^ (seen[7] != seen[3])
    assert np.array_equal(seen[12], seen[2])
    assert np.array_equal(seen[13], expected)


def second_loses(matching, regions):
    return garsdc.score_fitness(matching) if regions is None else 0.0


def test_a_square_away_from_every_detection_costs_two_queries():
    seen = queried_signs([[0, 0, 1, 1]], lambda query: 0.9, 12)
    for first, second in zip(seen[2::2], seen[3::2], strict=True):
        assert extent(seen[0], first) == extent(seen[1], second)


def test_the_cells_and_generations_set_a_rounds_queries():
    options = {"cells": 9, "generations": 4, "mutation_rate": 1, "crossover_rate": 0}
    seen = queried_signs(WHOLE, lambda query: 0.9, 36, fitness=second_loses, **options)
    left, top, right, bottom = extent(seen[0], seen[2])
    assert (right - left, bottom - top) == (9, 9)
    cells = [(x, y, x + 3, y + 3) for y in range(top, bottom, 3) for x in range(left, right, 3)]
    assert [extent(seen[3], child) for child in seen[4:31:3]] == cells
    assert np.array_equal(seen[31], seen[2])  # The merge follows 9 cells of 3 generations.
    assert extent(seen[0], seen[34]) == extent(seen[1], seen[35]) != (left, top, right, bottom)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cells": 3}, "cells must be a square number"),
        ({"generations": 0}, "generations must be at least 1"),
        ({"mutation_rate": 1.5}, r"mutation_rate must be in \[0, 1\]"),
        ({"crossover_rate": 0.8, "method": "auto"}, "crossover_rate applies to method='garsdc'"),
    ],
)
def test_parameters_that_cannot_be_honoured_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        garsdc.attack(print, IMAGE, WHOLE, [1], **{"method": "garsdc", **options})


@pytest.mark.parametrize(
    ("options", "share"),
    [({}, 0.8 * 0.7 + 0.2 * 0.3), ({"crossover_rate": 0.2, "mutation_rate": 0.1}, 0.26)],
)
def test_the_loser_copies_and_mutates_at_the_stated_rates(options, share):
    agreements = []
    for seed in range(40):
        winner, loser, child = queried_signs(WHOLE, lambda query: 0.9, 5, seed, **options)[2:]
        left, top, _, _ = extent(winner, PRIORS[0] > 0)
        cell = np.s_[top : top + 5, left : left + 5]
        agreements.extend((child == winner)[cell][(loser != winner)[cell]])
    assert np.mean(agreements) == pytest.approx(share, abs=0.04)
