"""Choose a batch from a shortlist: draw at random, rank by estimates, evaluate the leaders.

Everything here works on the kernel between the shortlisted items given the picks, scaled to a
unit diagonal. A batch's gain is its members' own gains plus the log det of its block.
"""

import math
from typing import Any

import numpy as np

from dpp_greedy.approximate.bounds import Floats, Indices
from dpp_greedy.approximate.methods import Batch
from dpp_greedy.determinants.chebyshev import chebyshev_samples
from dpp_greedy.determinants.probes import sign_probes
from submodular.core.native.compiling import jit

# Added to the diagonal of each mean, which is singular when the shortlist holds only copies.
_JITTER = 1e-6


def choose_batch(
    correlations: Floats, gains: Floats, least: float, method: Batch, rng: np.random.Generator
) -> Indices:
    """Return places on the shortlist in pick order. None gains less than `least` in its turn."""
    batches = rng.random((method.batches, len(gains))).argsort()[:, : method.size]
    batches.sort()
    blocks = correlations[batches[:, :, None], batches[:, None, :]]
    scores = gains[batches].sum(axis=1) + first_order_log_dets(blocks, method, rng)
    leading = np.argsort(-scores, kind="stable")[: method.leaders]
    return _best_of(batches[leading], blocks[leading], gains, least)


def first_order_log_dets(blocks: Floats, method: Batch, rng: np.random.Generator) -> Floats:
    """Estimate each block's log det by the tangent at the mean M of its random part.

    That is log det M + ⟨M⁻¹, block − M⟩, an upper bound but for the error in log det M. The
    parts share their probes, so most of that error is common to them and leaves the ranking alone.
    """
    count, size, _ = blocks.shape
    parts = min(method.partitions, count)
    part = np.arange(count) % parts  # The blocks come in random order.
    shares = (part == np.arange(parts)[:, None]) / np.bincount(part)[:, None]
    means = np.einsum("ps,sij->pij", shares, blocks) + _JITTER * np.eye(size)
    inverses = np.linalg.inv(means)
    # No eigenvalue exceeds the largest absolute row sum.
    interval = 0.99 / abs(inverses).sum(axis=2).max(), 1.01 * abs(means).sum(axis=2).max()
    probes = sign_probes(rng, size, method.probes) * np.ones((parts, 1, 1))
    log_dets = chebyshev_samples(means.__matmul__, probes, interval, method.degree).mean(axis=1)
    return log_dets[part] + np.einsum("sij,sij->s", inverses[part], blocks) - size


@jit
def _best_of(batches: Any, blocks: Any, gains: Any, least: float) -> Any:
    """Take each batch greedily down to `least`, and return the one that gains most above it."""
    size = batches.shape[1]
    best, most, order = batches[0, :0].copy(), -1.0, np.empty(size, np.int64)
    for place in range(len(batches)):
        batch, block, taken, excess = batches[place], blocks[place], 0, 0.0
        while taken < size:
            top, top_gain = -1, -np.inf
            for i in range(size):
                gain = gains[batch[i]] + math.log(block[i, i]) if block[i, i] > 0 else -np.inf
                if gain > top_gain:
                    top, top_gain = i, gain
            if not top_gain >= least:
                break
            order[taken] = batch[top]
            taken += 1
            excess += top_gain - least
            for i in range(size):
                if i != top:
                    share = block[i, top] / block[top, top]
                    for j in range(size):
                        block[i, j] -= share * block[top, j]
            block[top, top] = 0.0
        if excess > most:
            best, most = order[:taken].copy(), excess
    return best
