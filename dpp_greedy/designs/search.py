"""Search for the design with the largest log det of its information, and bound that from above."""

import math
from functools import partial

import numpy as np

from dpp_greedy.designs.exchange import Designs
from dpp_greedy.designs.faint import careful_design
from dpp_greedy.designs.tabu import tabu_search
from dpp_greedy.greedy.conditioning import Floats, Indices
from dpp_greedy.greedy.relaxation import Ascent
from submodular.core.constraints import Constraints, fitted_shares
from submodular.core.progress import Progress

_GOOD_ENOUGH = 0.995  # A design that is proven this efficient ends the search.
_FOR_SEARCH, _FOR_BOUND = 768, 2048  # so many candidates are shortlisted
_BOUND_ROUNDS, _BOUND_STEPS = 6, 15
_FAINT = 1e-4  # With less information in a direction, `Designs` cannot tell gains from rounding.


def best_design(
    rows: Floats, done: Floats, size: int, replicates: bool, progress: bool | None
) -> tuple[Indices, float]:
    """Return `size` runs to add to the rows `done`, and a bound on any design's log det."""
    prior = done.T @ done
    with Progress(None, progress, unit="step") as bar:
        whole = Designs(rows, prior, replicates, min(size, 2 * len(prior)))
        if size < np.count_nonzero(np.linalg.eigvalsh(prior) < _FAINT):
            whole.runs = careful_design(rows, done, size, replicates)[None]
            return whole.runs[0], _relax(whole, size)[0]
        bound, variance = _relax(whole, size)
        goal = bound + len(prior) * math.log(_GOOD_ENOUGH)
        # Runs that the ideal design predicts well are of no use to a good one.
        listed = np.union1d(_shortlist(variance, size, _FOR_SEARCH), whole.runs)
        greedy = Designs(rows[listed], prior, replicates, size)
        greedy.settle()
        if greedy.values(best := greedy.runs[0]) < goal:
            # A larger design takes more steps to improve, but its local optima differ less.
            scale = size * greedy.rows.size / 5e5
            steps = round(np.clip(105 * scale**0.6, 70, 400))
            count = round(np.clip(24 * scale**-0.2, 6, 40))
            many = Designs(greedy.rows, prior, replicates, size, np.geomspace(0.003, 0.3, count))
            many.runs[0] = best
            best = tabu_search(many, steps, goal, bar)
        whole.runs = listed[best][None]
        if whole.values(whole.runs)[0] < goal:
            whole.settle()
    return whole.runs[0], bound


def _shortlist(variance: Floats, size: int, least: int) -> Indices:
    count = min(max(least, 4 * size), len(variance))
    return np.flatnonzero(variance >= 0.97 * np.partition(variance, -count)[-count])


def _relax(start: Designs, size: int) -> tuple[float, Floats]:
    """Let runs be fractional. Return a bound, and each candidate's variance under the last design.

    For any positive definite A, log det M ≤ log det A + p · log(tr(A⁻¹ M) / p), and that trace is
    a sum over the runs. It is tight when A is the best fractional design's information.
    """
    rows, prior, (runs,) = start.rows, start.prior, start.runs
    terms, bound = len(prior), math.inf

    def weigh(information: Floats, candidates: Floats) -> tuple[float, float, Floats]:
        root = np.linalg.inv(np.linalg.cholesky(information))
        whitened = candidates @ root.T
        variance = np.vecdot(whitened, whitened)
        most = size * variance.max() if start.replicates else np.sort(variance)[-size:].sum()
        value, trace = -2 * np.linalg.slogdet(root)[1], most + np.vdot(root @ prior, root)
        return value, value + terms * math.log(trace / terms), variance

    information = start.information(runs)
    shares, ceiling = 0.5 * np.bincount(runs, minlength=len(rows)), size if start.replicates else 1
    for done in range(_BOUND_ROUNDS + 1):
        value, proven, variance = weigh(information, rows)
        bound = min(bound, proven)
        if done == _BOUND_ROUNDS or bound - value < 1e-4 * terms:
            break
        live = np.union1d(_shortlist(variance, size, _FOR_BOUND), np.flatnonzero(shares > 1e-2))
        limits, candidates = Constraints(len(rows), size), rows[live]
        fit = partial(fitted_shares, limits, live, sizes=(size, size), ceiling=ceiling)
        ascent = Ascent(shares[live] + max(size - shares[live].sum(), 1e-2) / len(live), fit)
        for _ in range(_BOUND_STEPS):
            x = ascent.shares
            information = prior + candidates.T @ (x[:, None] * candidates)
            value, _, slopes = weigh(information, candidates)
            price = np.average(slopes, weights=x * (ceiling + 1e-6 - x))
            ascent.step(value, (slopes - price) / np.average(slopes, weights=x))
        shares[:] = 0
        shares[live] = ascent.shares
    return bound, variance
