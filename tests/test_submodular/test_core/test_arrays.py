import numpy as np
import pytest

from submodular.core.checks.arrays import best_first, read_only


@pytest.mark.parametrize("count", [0, 1, 30, 500, 2000])
def test_the_highest_values_come_first_and_ties_go_to_the_lowest_position(count):
    values = np.random.default_rng(0).integers(50, size=1000).astype(float)
    expected = sorted(range(1000), key=lambda position: (-values[position], position))
    assert best_first(values, count).tolist() == expected[:count]


@pytest.mark.parametrize("shape", [(3, 20_001), (20_001, 3), (701, 703)])
def test_a_large_array_in_fortran_order_keeps_its_values(shape):
    array = np.asfortranarray(np.random.default_rng(1).normal(size=shape))
    copy = read_only(array)
    assert copy.flags.c_contiguous
    np.testing.assert_array_equal(copy, array)
