import numpy as np
import pytest

import dpp_greedy as dg

# With no parameter, they would leave jobs this small to exact greedy.
TUNED = dg.Partitioned(reserve=100), dg.Batch(reserve=100)
both = pytest.mark.parametrize("method", TUNED, ids=["partitioned", "batch"])
PUBLISHED = dg.Partitioned.published(), dg.Batch.published()
all_four = pytest.mark.parametrize("method", [*TUNED, *PUBLISHED])
both_types = pytest.mark.parametrize("make", [dg.Partitioned, dg.Batch])


def by_callback(K, **options):
    return dg.CallableKernel(K.diagonal(), K.__getitem__, **options)


def true_gains(L, order):
    """Each step's gains for all items, with one more row for after the last pick."""
    schur, steps = np.array(L, dtype=float), []
    free = np.ones(len(L), bool)
    for item in [*order, None]:
        steps.append(np.where(free, np.log(np.maximum(schur.diagonal(), 1e-300)), -np.inf))
        if item is not None:
            schur -= np.outer(schur[item], schur[item] / schur[item, item])
            free[item] = False
    return np.array(steps)


def assert_true_gains(result, L, given=(), max_loss=np.inf):
    steps = true_gains(L, [*given, *result.indices])[len(given) : -1]
    gains = steps[np.arange(len(result)), result.indices]
    assert result.gains == pytest.approx(gains, abs=1e-8)
    assert result.value == pytest.approx(gains.sum(), abs=1e-7)
    assert np.all(gains >= steps.max(axis=1) - max_loss - 1e-8)
