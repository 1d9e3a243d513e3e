"""The loops of the tuned methods and of the published ones. All take true gains from a reserve."""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from dpp_greedy.approximate.first_order import best_batch, item_estimates
from dpp_greedy.approximate.methods import ApproximateMethod, Batch
from dpp_greedy.approximate.ranking import Ranking
from dpp_greedy.approximate.reserve import Reserve, block_of
from dpp_greedy.greedy.problem import Picks, Problem
from dpp_greedy.greedy.scoring import DROPPED, lowered
from dpp_greedy.greedy.solver import greedy_picks, solve
from dpp_greedy.greedy.state import Floats
from submodular.core.checks.arguments import as_flag, as_generator
from submodular.core.checks.arrays import NO_FLOATS
from submodular.core.constraints import allowed, open_items
from submodular.core.memory import require_memory
from submodular.core.native.engine import either
from submodular.core.native.threads import WORK_PER_SECOND
from submodular.core.progress import Progress
from submodular.core.selection import Selection

# A round ranks the items once, evaluates the leaders, and makes up to so many picks.
_MOST_PICKS_A_ROUND, _BATCHES_A_ROUND, _SHORTLISTED_FOR_A_PICK = 32, 3, 5
_MOST_ENTRANTS, _KEPT = 1024, 300
# Entries in a factor that is no burden, and in one that is worth holding where it saves time.
_SMALL_FACTOR, _LARGE_FACTOR = 2**21, 2**25
# A round ends once its gains are so many nats below its first: the leaders were too much alike.
_MOST_FALL = 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class SelectionWithShortfalls(Selection):
    """`shortfalls` is how far each pick's gain was below the best eligible one: the paper's ε."""

    shortfalls: Floats = field(repr=False)


def solve_approximately(
    problem: Problem,
    method: ApproximateMethod,
    rng: int | np.random.Generator | None,
    *,
    refine: bool = False,
    certify: bool = False,
    progress: bool | None = None,
) -> Selection:
    """Return the picks of either solver, with their true gains."""
    problem, generator = problem._replace(kernel=problem.kernel.unweighted()), as_generator(rng)
    if problem.constraints.budget is not None:
        name = type(method).__name__.lower()
        raise ValueError(f"method={name!r} does not take costs and a budget; use method='exact'")
    if as_flag(refine, "refine") and method.shortfalls:
        raise ValueError("shortfalls belong to greedy steps, so they cannot go with refine")
    kernel, most, shortfalls = problem.kernel, problem.most_picks, NO_FLOATS

    def first_picks(problem: Problem, bar: Progress) -> Picks:
        nonlocal shortfalls
        picks, shortfalls = _run(problem, method, generator, bar)
        return picks

    run = partial(
        solve, problem, refine=refine, certify=certify, progress=progress, first_picks=first_picks
    )
    seconds = kernel.n * most * (most + kernel.entry_cost) / WORK_PER_SECOND
    has_array_form = _is_left_to_exact(problem, method) and not kernel.reads_by_row
    selection = either(run, run, seconds if has_array_form else math.inf)
    if method.shortfalls:
        return SelectionWithShortfalls(**vars(selection), shortfalls=shortfalls)
    return selection


def _is_left_to_exact(problem: Problem, method: ApproximateMethod) -> bool:
    """Say whether no parameter was given, and exact greedy is quicker and needs little memory."""
    kernel, n, k = problem.kernel, problem.kernel.n, problem.most_picks
    entries = n * (k // 4 if problem.constraints.k is None else k)
    is_small = entries <= _SMALL_FACTOR or n <= 4 * (problem.constraints.k or 0)
    # In feature space a true gain costs no more than a pair estimate, and needs no factor.
    has_directions = kernel.feature_count is not None and not kernel.is_sparse
    is_quicker = kernel.feature_count is not None or kernel.matrix is not None
    is_affordable = is_quicker and entries <= _LARGE_FACTOR
    is_default = method == type(method)(shortfalls=method.shortfalls)
    return is_default and (is_small or has_directions or is_affordable)


def _run(
    problem: Problem, method: ApproximateMethod, rng: np.random.Generator, bar: Progress
) -> tuple[Picks, Floats]:
    if _is_left_to_exact(problem, method):
        picks = greedy_picks(problem, bar)
        return picks, np.zeros(len(picks.indices))
    if method.is_published:  # Its batches may hold a negative gain, so it judges gains itself.
        reserve = Reserve(
            problem._replace(stops_at_baseline=False), max(_MOST_ENTRANTS, method.leaders)
        )
        _as_published(reserve, problem.stops_at_baseline, method, rng, bar)
    else:
        reserve = _as_tuned(problem, method, rng, bar)
    picks = reserve.finish()
    shortfalls = _shortfalls(reserve, picks) if method.shortfalls else NO_FLOATS
    if (rest := problem.constraints.filling(picks.indices)) is None:
        return picks, shortfalls
    more, later = _run(
        problem._replace(constraints=rest, stops_at_baseline=False), method, rng, bar
    )
    indices, pivots = np.append(picks.indices, more.indices), np.append(picks.pivots, more.pivots)
    return Picks(indices, pivots, picks.given), np.append(shortfalls, later)


def _as_tuned(
    problem: Problem, method: ApproximateMethod, rng: np.random.Generator, bar: Progress
) -> Reserve:
    kernel, most, allowed_loss = problem.kernel, problem.most_picks, method.max_loss + 1e-9
    kept = method.reserve or max(_KEPT, method.leaders)
    # Near the rank every item must be evaluated, and each round ranks them all.
    most_entrants = max(_MOST_ENTRANTS, method.leaders, 32 * kernel.n // (most + 512))
    reserve = Reserve(problem, kept + most_entrants)
    ranking, largest, per_pick = Ranking(reserve, method, rng), _MOST_PICKS_A_ROUND, method.leaders
    if isinstance(method, Batch):
        largest = method.size * (1 if method.batches else _BATCHES_A_ROUND)
        per_pick = method.screened
    size, count, added = 1, 1, 0
    while (made := reserve.made) < most:
        ranking.take_back(*reserve.release(kept))
        # Bounds are needed only once the members may be too far below an item outside.
        is_safe = added and reserve.best_priority >= lowered(ranking.beyond, allowed_loss)
        count = max(method.leaders, min(count, most_entrants))
        reserve.admit(ranking.by_estimate(count) if is_safe else ranking.by_bound(count))
        has_rivals, least = ranking.beyond != DROPPED, lowered(ranking.beyond, allowed_loss)
        if not (has_rivals or len(reserve.members)):
            break
        if isinstance(method, Batch) and method.batches and largest <= made < most - largest:
            _add_batch(reserve, method, rng, least)
        if reserve.made == made:
            _add_best(reserve, ranking, min(size, most - made), least, has_rivals)
        added = reserve.made - made
        size = max(1, min(largest if has_rivals else _MOST_PICKS_A_ROUND, 2 * added))
        # While the picks are few, many more true gains cost little beside the ranking.
        cheap = int(kernel.n / 32 / (made + 1) / (1 + made / 2 / kernel.entry_cost))
        usual = size * max(per_pick, min(cheap, 8 * per_pick))
        count = max(usual, 0 if is_safe else count // 2) if added else 4 * count
        bar.update(len(reserve.new_picks))
    return reserve


def _add_best(reserve: Reserve, ranking: Ranking, size: int, least: int, has_rivals: bool) -> None:
    """Make up to `size` greedy picks among the members, a shortlist at a time."""
    made, stop, spare = reserve.made, reserve.made + size, 8
    while True:
        slots, left_out = reserve.shortlist(_SHORTLISTED_FOR_A_PICK * (stop - reserve.made) + spare)
        best = int(reserve.run.state.priority[slots].max(initial=DROPPED))
        if not reserve.take(slots, max(least, left_out), 1):
            if left_out > least:  # Their gains were rounding, so the next best must be tried.
                spare = min(2 * spare, 128)
                continue
            return
        least = max(least, lowered(best, _MOST_FALL)) if has_rivals else least
        reserve.take(slots, max(least, left_out), stop - reserve.made)
        if 2 * reserve.made > made + stop or left_out <= least:
            return
        ranking.take_back(*reserve.release(len(reserve.members)))


def _as_published(
    reserve: Reserve,
    stops_at_no_gain: bool,
    method: ApproximateMethod,
    rng: np.random.Generator,
    bar: Progress,
) -> None:
    kernel, bonus, most = reserve.kernel, reserve.problem.bonus, reserve.problem.most_picks
    everything, variances = np.arange(kernel.n), kernel.base_diagonal + kernel.ridge
    rows, fetched, count = np.empty((0, kernel.n)), 0, method.leaders
    least_gain = 0.0 if stops_at_no_gain else -np.inf
    while (made := reserve.made) < most:
        picks, (gone, _, priorities) = reserve.picks, reserve.release(0)
        reserve.whole.free[picks] = reserve.whole.free[gone[priorities == DROPPED]] = False
        if not len(items := open_items(reserve.whole)):
            return
        if made > len(rows):  # Like the paper, it holds the picks' rows.
            require_memory(16.0 * made * kernel.n, "the picks' rows", "use the tuned method")
            rows = np.concatenate([rows, np.empty((2 * made - len(rows), kernel.n))])
        rows[fetched:made], fetched = block_of(kernel, picks[fetched:], everything), made
        between = rows[:made].take(picks, axis=1)
        between.flat[:: made + 1] += kernel.ridge
        bounds = sigmas = variances[items]
        if made:
            tiles = [(slice(None), rows[:made])].__iter__
            bounds, sigmas = item_estimates(between, tiles, variances, items, method, rng)
        sigmas = np.maximum(sigmas, max(1e-300, 1e-16 * variances.max() * bool(made)))
        scores = np.log(sigmas) + bounds / sigmas - 1 + (bonus[items] if bonus.size else 0.0)
        place = max(0, len(items) - count)
        near = np.flatnonzero(~(scores < np.partition(scores, place)[place]))
        reserve.admit(items[near[np.argsort(-scores[near], kind="stable")[:count]]])

        if isinstance(method, Batch) and method.size <= min(len(reserve.new_picks), most - made):
            _add_batch(reserve, method, rng, DROPPED, least_gain, (between, rows[:made]))
        if reserve.made == made:
            slots, _ = reserve.shortlist(count)
            if stops_at_no_gain and not (reserve.gains(slots) > 0).any():
                return
            reserve.take(slots, DROPPED, 1)
        # At the rank, every item has to be evaluated to show it.
        count = method.leaders if reserve.made > made else max(count, _MOST_ENTRANTS)
        bar.update(len(reserve.new_picks))


def _add_batch(
    reserve: Reserve,
    method: Batch,
    rng: np.random.Generator,
    least_priority: int,
    least_gain: float = -np.inf,
    border: tuple[Floats, Floats] | None = None,
) -> None:
    """Add the best of some random batches. `border` is K between the picks, and their rows.

    Without it, batches are estimated on the kernel given the picks, which is far smaller.
    """
    slots, left_out = reserve.shortlist(method.leaders)
    if len(slots) < method.leaders:
        return
    kernel, items, unit = reserve.kernel, reserve.items[slots], reserve.scoring.unit
    gram, coordinates = kernel.block(items, items), reserve.coordinates(slots)
    bordered = conditioned = gram - coordinates @ coordinates.T
    if border is not None:
        bordered = np.block([[border[0], border[1][:, items]], [border[1][:, items].T, gram]])
    bonus = reserve.problem.bonus[items] if reserve.problem.bonus.size else np.zeros(len(items))
    batch, gain = best_batch(bordered / unit, conditioned, bonus, method, rng)
    if border is None:  # A member joins only while its gain would keep it on the shortlist.
        best = int(reserve.run.state.priority[slots].max())
        least_priority = max(least_priority, left_out, lowered(best, method.max_loss + 1e-9))
    if gain > least_gain:
        reserve.take(slots[np.sort(batch)], least_priority, method.size)


def _shortfalls(reserve: Reserve, picks: Picks) -> Floats:
    """Replay the picks against every item that was eligible, a block of items at a time."""
    problem, kernel, state = reserve.problem, reserve.kernel, reserve.run.state
    allowance, steps = problem.constraints.start(), np.zeros(kernel.n, np.int64)
    for item in picks.indices:
        steps += allowed(allowance)  # An item is eligible for so many steps.
        allowance.take(item)
    best, given = problem.gains(picks), len(problem.constraints.given)
    others = np.setdiff1d(np.flatnonzero(steps), picks.indices)
    for first in range(-_MOST_ENTRANTS, len(others), _MOST_ENTRANTS):
        reserve.release(0)
        slots = state.picks[given : reserve.made]
        slots = slots if first < 0 else reserve.admit(others[first : first + _MOST_ENTRANTS])
        items, squares = reserve.items[slots], reserve.coordinates(slots)
        is_open = np.arange(reserve.made) < given + steps[items, None]
        squares = np.where(is_open, squares, 0) ** 2
        left = (state.variance[slots, None] - squares.cumsum(axis=1) + squares)[:, given:]
        gains = np.log(np.maximum(left, kernel.ridge or 5e-324))
        gains += problem.bonus[items, None] if problem.bonus.size else 0.0
        best = np.maximum(best, gains.max(axis=0, where=is_open[:, given:], initial=-np.inf))
    return best - problem.gains(picks)
