"""The two routes to the rows that cover best: exact greedy, and a search on samples and graphs."""

from functools import partial
from typing import NamedTuple

import numpy as np

from submodular.core.checks.arrays import is_sparse, to_host
from submodular.core.constraints import Constraints, open_items
from submodular.core.gpu.runtime import free_gpu_memory
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.blocks import Indices, Matrix
from submodular.core.memory import fits_in_memory
from submodular.core.native.engine import Rehearsal, either
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason
from submodular.facility.cells import closest_of_all
from submodular.facility.comparing import Floats, best_on_arrays
from submodular.facility.objective import FacilityLocation
from submodular.facility.sampled import sampled_picks, seconds_on_arrays
from submodular.facility.samples import Demand
from submodular.facility.space import Space
from submodular.facility.stored import Stored, exact_greedy
from submodular.facility.streamed import Streamed
from submodular.facility.totals import Totals, nearest_items, totals
from submodular.objectives.lagrangian import Similarities, upper_bound
from submodular.objectives.similarities import kernel_matrix
from submodular.optimisers.greedy import greedy_selection
from submodular.optimisers.swaps import refine_by_swaps

# Exact greedy takes about a second for so many, and half a gigabyte.
_MOST_PAIRS_FOR_EXACT = 8000**2
_MOST_ROUNDS_AT_ONCE = 512
_SECONDS_TO_COMPILE = 3


class CoverOptions(NamedTuple):
    refine: bool
    certify: bool
    show: bool | None


class Covering(NamedTuple):
    picks: Indices
    gains: Floats
    assignments: Indices  # (targets,), a pick or a given item, or −1 if there is none
    is_exact: bool  # whether each target was compared with every pick
    upper_bound: float | None


def route_for(route: str, pairs: int, on_gpu: bool, has_rows: bool) -> str:
    """Return "exact" or "sampled", for so many pairs of an item and a target."""
    if route == "sampled" and not has_rows:
        raise ValueError(
            "route='sampled' needs rows of features, and does not apply to precomputed "
            "similarities or to a kernel object with quality or a ridge"
        )
    if route != "auto" or not has_rows:
        return "exact" if route == "auto" else route
    if pairs > _MOST_PAIRS_FOR_EXACT:
        return "sampled"
    fits = 16 * pairs < free_gpu_memory() if on_gpu else fits_in_memory(8 * pairs)
    return "exact" if fits else "sampled"


def is_searchable(kernel: Kernel) -> bool:
    """Say whether the kernel depends only on rows of features, among which a search can move."""
    return kernel.X is not None and kernel.quality is None and not kernel.ridge


def cover_exactly(
    items: Kernel, targets: Kernel, weights: Floats, constraints: Constraints, options: CoverOptions
) -> Covering:
    """Run exact greedy on all the similarities."""
    by_target = matrix_of(targets, items)
    matrix = by_target if targets is items else by_target.T
    with Progress(constraints.most_picks, options.show) as bar:
        if is_sparse(matrix):
            f = FacilityLocation(_weighted(matrix, weights), "precomputed")
            picks = greedy_selection(f, constraints, bar, pads=True).indices
        else:
            picks = exact_greedy(matrix, by_target, weights, constraints, bar)
    if options.refine and len(picks):
        f = FacilityLocation(to_host(_weighted(matrix, weights)), "precomputed")
        gains = Stored(f.matrix).totals(picks, np.ones(targets.n)).gains
        start = Selection(picks, gains, float(gains.sum()), StopReason.SIZE)
        picks = refine_by_swaps(f, constraints, start, options.show).indices
    chosen = np.append(constraints.given, picks)
    found = Stored(matrix).totals(chosen, weights)
    if targets is not items:
        demand = Demand.of(Space.of(items), Space.of(targets), weights)
        picks = _gone_round(demand, constraints, picks, found, by_target)
        found = Stored(matrix).totals(chosen := np.append(constraints.given, picks), weights)
    elif items.is_normalised:
        found.owners[chosen] = np.arange(len(chosen))
    if items.profile is not None and is_searchable(items) and not found.covered.all():
        # Where the similarity has underflowed, the distance still tells.
        others = None if targets is items else Space.of(targets)
        found = found._replace(owners=nearest_items(Demand.of(Space.of(items), others), chosen))
    similarities = Stored(_weighted(matrix, weights)) if options.certify else None
    return _covering(picks, found, constraints, similarities, options)


def cover_by_search(
    demand: Demand,
    constraints: Constraints,
    options: CoverOptions,
    rng: "np.random.Generator",
    rehearsal: Rehearsal,
) -> Covering:
    """Search with memory that is linear in the rows."""
    seconds, state = seconds_on_arrays(demand, constraints), rng.bit_generator.state

    def search(demand: Demand) -> Covering:
        rng.bit_generator.state = state  # An abandoned search may have drawn from it.
        return _searched(demand, constraints, options, rng)

    if options.refine or options.certify or seconds > _SECONDS_TO_COMPILE:
        return search(demand)
    return either(partial(search, demand), partial(search, demand.on_arrays()), seconds, rehearsal)


def _searched(
    demand: Demand, constraints: Constraints, options: CoverOptions, rng: "np.random.Generator"
) -> Covering:
    if not (constraints.most_picks and demand.targets.n):
        picks, found = constraints.given[:0], totals(demand, constraints.given)
    else:
        picks, found = sampled_picks(demand, constraints, rng, options.refine, options.show)
    if not demand.covers_itself:
        more = _gone_round(demand, constraints, picks, found)
        if more is not picks:
            picks, found = more, totals(demand, np.append(constraints.given, more))
    similarities = Streamed(demand) if options.certify else None
    return _covering(picks, found, constraints, similarities, options)


def matrix_of(rows: Kernel, columns: Kernel) -> Matrix:
    """Return the similarities between two kernels' items. A stored matrix is read in place."""
    if rows.is_supplied:
        rows.check()
    if rows.matrix is not None and rows.quality is None and not (rows.ridge or rows.is_cuda):
        return rows.matrix
    remedy = "pass route='sampled'" if is_searchable(rows) else "pass rows of features as X"
    return kernel_matrix(rows, columns, np.float64, remedy)


def _weighted(matrix: Matrix, weights: Floats) -> Matrix:
    if (weights == 1).all():
        return matrix
    return matrix.multiply(weights).tocsr() if is_sparse(matrix) else to_host(matrix) * weights


def _gone_round(
    demand: Demand,
    constraints: Constraints,
    picks: Indices,
    found: Totals,
    by_target: Matrix = None,
) -> Indices:
    """Once every target has its nearest item, give each its next nearest, and so on, up to k.

    Those picks take the place of any that gain nothing.
    """
    gains, wanted = found.gains[len(constraints.given) :], np.flatnonzero(demand.weights)
    is_useful = gains > 1e-12 * gains.max(initial=0)
    if constraints.k is None or is_useful.all() or not len(wanted):
        return picks
    allowance, taken = constraints.after(picks[is_useful]), picks[is_useful].tolist()
    while (missing := constraints.k - len(taken)) and len(items := open_items(allowance)):
        count = min(8 + 2 * missing // len(wanted), _MOST_ROUNDS_AT_ONCE, len(items))
        if by_target is None:
            places, values = closest_of_all(demand.targets, wanted, demand.items, items, count)
        else:
            places, values = best_on_arrays(to_host(by_target[wanted][:, items]), count)
        by_rank = np.take_along_axis(places, (-values).argsort(axis=0, kind="stable"), 0).T
        for item in items[by_rank].ravel().tolist():
            if len(taken) < constraints.k and allowance.allows(item):
                allowance.take(item)
                taken.append(item)
    return np.array(taken, np.int64)


def _covering(
    picks: Indices,
    found: Totals,
    constraints: Constraints,
    similarities: Similarities | None,
    options: CoverOptions,
) -> Covering:
    constraints.require_minimums(picks)
    gains, bound = found.gains[len(constraints.given) :], None
    if similarities is not None:
        bound = max(float(gains.sum()), upper_bound(similarities, constraints, picks, options.show))
    assignments = np.concatenate([constraints.given, picks, [-1]])[found.owners]
    return Covering(picks, gains, assignments, found.is_exact, bound)
