"""Farthest-point selection: its first pick, the driver's run, and the certificate."""

import math
from typing import TYPE_CHECKING

import numpy as np

from dpp_greedy.greedy.centre import farthest_from_mean
from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.rules.max_min import MaxMin
from dpp_greedy.greedy.solver import greedy_picks
from dpp_greedy.greedy.state import Floats, Integers
from submodular.core.checks.arrays import NO_FLOATS, NO_INTEGERS
from submodular.core.constraints import Constraints, allowed
from submodular.core.kernels import Kernel
from submodular.core.kernels.distances import to_distance
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason, share_in_words

if TYPE_CHECKING:
    from dpp_greedy.greedy.sharded.gathered import Shards

_QUIET = Progress(None, False)


def spread_out(
    problem: Problem, rule: MaxMin, shards: "Shards | None", certify: bool, progress: bool | None
) -> Selection:
    constraints, first, first_gain = problem.constraints, NO_INTEGERS, NO_FLOATS
    with problem.kernel.on_its_device(), Progress(constraints.k, progress) as bar:
        if constraints.most_picks and not constraints.given.size:
            first, first_gain = _first_pick(problem, rule, shards)
        rest = problem._replace(constraints=constraints.continued(first))
        picks = greedy_picks(rest, bar, shards=shards)
        indices, distances = np.append(first, picks.indices), problem.gains(picks)
        bar.update(len(indices))
        constraints.require_minimums(indices)
        gains = np.append(first_gain, distances)
        value = float(distances.min() if distances.size else gains.sum())
        bound = words = None
        if certify and distances.size:
            bound = max(value, _upper_bound(problem, rule, shards, indices, value))
            words = share_in_words(value, bound)
    reason = constraints.stop_reason(indices, StopReason.TOLERANCE)
    bound, passes = value if certify and bound is None else bound, shards and shards.passes
    return Selection(indices, gains, value, reason, bound, passes=passes, certificate=words)


def _first_pick(problem: Problem, rule: MaxMin, shards: "Shards | None") -> tuple[Integers, Floats]:
    """Return the allowed item that is farthest from the mean or from row 0, and that distance."""
    kernel, n = problem.kernel, problem.constraints.n
    barred = np.flatnonzero(~allowed(problem.constraints.start()))
    if len(barred) == n:
        return NO_INTEGERS, NO_FLOATS
    if rule.metric in ("tanimoto", "precomputed"):
        items, gains = _farthest_from(problem, shards, np.zeros(1, np.int64), barred)
        return (items, gains) if gains.any() or 0 in barred[:1] else (np.array([0]), np.zeros(1))
    over_blocks = shards.map_blocks if shards else lambda function: [function(0, kernel)]
    item, square, mean = farthest_from_mean(over_blocks, n, barred)
    if rule.metric != "cosine":
        return np.array([item]), to_distance(np.array([max(square, 0)]), rule.metric)
    length = math.sqrt(mean @ mean)
    cosine = (1 + length**2 - square) / (2 * length) if length > 1e-8 else 0.0
    return np.array([item]), np.array([min(max(1 - cosine, 0), 2) if square >= 0 else 0.0])


def _farthest_from(
    problem: Problem, shards: "Shards | None", chosen: Integers, barred: Integers
) -> tuple[Integers, Floats]:
    one_more = Constraints(problem.constraints.n, 1, chosen, barred)
    picks = greedy_picks(
        Problem(problem.kernel, one_more, rule=problem.rule), _QUIET, shards=shards
    )
    return picks.indices, problem.gains(picks)


def _upper_bound(
    problem: Problem, rule: MaxMin, shards: "Shards | None", picks: Integers, radius: float
) -> float:
    """Every row lies within a radius of a given item or of a pick before the last.

    So any set as large has a member that close to a given item, or two that close to one pick.
    """
    constraints = problem.constraints
    centres = np.append(constraints.given, picks[:-1])
    if constraints.has_limits:  # The last pick was only the farthest of those still allowed.
        radius = float(_farthest_from(problem, shards, centres, constraints.exclude)[1][0])
    if rule.metric == "cosine":  # Angles obey the triangle inequality, where 1 − cosine does not.
        return 1 - math.cos(min(2 * math.acos(max(1 - radius, -1)), math.pi))
    if rule.metric == "precomputed":  # Nor need the caller's distances.
        return max(2 * radius, _widest_cell(problem.kernel, centres, constraints.exclude))
    return 2 * radius


def _widest_cell(kernel: Kernel, centres: Integers, excluded: Integers) -> float:
    """Return the largest distance between two items that have the same nearest centre."""
    items, widest = np.setdiff1d(np.arange(kernel.n), excluded), 0.0
    cells = kernel.block(items, centres).argmin(axis=1)
    for cell in np.unique(cells):
        members = kernel.xp.asarray(items[cells == cell])
        widest = max(
            widest, *(float(tile.max()) for _, tile in kernel.base_tiles(members, members))
        )
    return widest
