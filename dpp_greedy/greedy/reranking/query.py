"""One list of candidates to re-rank, and the problem that it states."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.reranking.tradeoff import (
    LARGEST_MMR_SCORE,
    Tradeoff,
    near_copy_limit,
    standardised,
)
from dpp_greedy.greedy.rules.mmr import MMR
from dpp_greedy.greedy.solver import solve
from dpp_greedy.greedy.state import Floats, Integers
from submodular.core.checks.arrays import NO_INTEGERS, best_first, largest, smallest
from submodular.core.constraints import Constraints, open_items
from submodular.core.gpu.rows import on_device
from submodular.core.kernels import CosineKernel, Kernel
from submodular.core.kernels.blocks import Matrix
from submodular.core.selection import Selection, StopReason


def solve_query(
    embeddings: Matrix,
    scores: Floats,
    constraints: Constraints,
    tradeoff: Tradeoff,
    progress: bool | None,
    refine: bool,
    certify: bool,
) -> Selection:
    if tradeoff.is_mmr and (refine or certify):
        raise ValueError("refine and certify need a set function, so they need method='dpp'")
    if not largest(scores) < np.inf:
        row = int(np.argmin(scores < np.inf))
        raise ValueError(f"scores must be finite or -inf, but row {row} is {scores[row]}")
    is_kept = scores > -np.inf
    if smallest(scores) == -np.inf:
        constraints = constraints.without(np.flatnonzero(~is_kept))
    kernel = CosineKernel(embeddings, ridge=tradeoff.ridge, name="embeddings")
    if tradeoff.is_mmr:
        bonus = tradeoff.weight * _raw(scores, is_kept)
    else:
        bonus = tradeoff.weight * standardised(scores)
    if not tradeoff.diversity:
        k, is_free = constraints.k, not (constraints.has_limits or constraints.exclude.size)
        is_plain = refine is certify is False and not (constraints.given.size or progress)
        if k and k <= kernel.n and is_free and is_plain:
            gains = bonus[best := best_first(scores, k)]
            return Selection(best, gains, math.fsum(gains.tolist()), StopReason.SIZE)
    problem = _problem(kernel, scores, constraints, bonus, tradeoff)
    if tradeoff.near_copy_share:
        limit = _measure_limit(kernel, is_kept, tradeoff.near_copy_share)
        problem = problem._replace(max_similarity=limit)
    result = solve(problem, refine=refine, certify=certify, progress=progress, scale=tradeoff.scale)
    if problem.rule is not MMR:
        return result
    gains = result.gains - tradeoff.scale  # The rule's gain is 1 − cosine, and 2 with no pick.
    gains[: len(problem.forced)] = tradeoff.scale * bonus[problem.forced]
    return replace(result, gains=gains, value=float(gains.sum()))


def _problem(
    kernel: Kernel, scores: Floats, constraints: Constraints, bonus: Floats, tradeoff: Tradeoff
) -> Problem:
    problem = Problem(kernel, constraints, bonus, window=tradeoff.window or None)
    if not tradeoff.diversity:  # Under this kernel every set has log det 0.
        zeros = np.zeros((kernel.n, 1), np.float32)
        blank = CosineKernel(on_device(zeros, "", "cuda" if kernel.is_cuda else None), ridge=1.0)
        return problem._replace(kernel=blank, precedence=_ranks(scores)).with_lowest_baseline()
    problem = problem._replace(max_similarity=tradeoff.max_similarity)
    if not tradeoff.is_mmr:
        precedence = _ranks(scores) if tradeoff.diversity == 1 else NO_INTEGERS
        return problem._replace(precedence=precedence, repeats_last=True).with_lowest_baseline()
    eligible = open_items(constraints.start())
    if len(eligible) and constraints.most_picks and not constraints.given.size:
        problem = problem._replace(forced=eligible[scores[eligible].argmax()][None])
    return problem._replace(rule=MMR, baseline=problem.lowest_bonus)


def _raw(scores: Floats, is_kept: NDArray[np.bool_]) -> Floats:
    """Return the scores, with the lowest of the others in place of −inf."""
    kept = scores[is_kept]
    if largest(abs(kept)) > LARGEST_MMR_SCORE:
        row = int(np.argmax(is_kept & (abs(scores) > LARGEST_MMR_SCORE)))
        raise ValueError(f"method='mmr' adds scores to cosines, but row {row} is {scores[row]}")
    return np.where(is_kept, scores, smallest(kept))


def _ranks(scores: Floats) -> Integers:
    ranks = np.empty(len(scores), np.int64)
    ranks[best_first(scores, len(scores))] = np.arange(len(scores))
    return ranks


def _measure_limit(kernel: Kernel, is_kept: NDArray[np.bool_], share: float) -> float:
    """Return `near_copy_limit` for these rows of a cosine kernel."""
    with kernel.on_its_device():
        weights = kernel.xp.asarray(is_kept.astype(np.float64))
        blocks = (points.T @ weights[span] for span, points in kernel.feature_blocks())
        total = sum(blocks, kernel.xp.zeros(kernel.data.shape[1]))
        counts = np.count_nonzero(is_kept), kernel.base_diagonal @ is_kept
        return float(near_copy_limit(share, *counts, float(total @ total)))
