"""The paper's estimates: log det to first order, around the mean of a random part."""

from collections.abc import Callable, Iterable

import numpy as np

from dpp_greedy.approximate.methods import ApproximateMethod, Batch
from dpp_greedy.determinants.chebyshev import chebyshev_samples
from dpp_greedy.determinants.probes import sign_probes
from dpp_greedy.greedy.state import Floats, Integers
from submodular.core.kernels.pairs import pair_buffer, products
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.vectors import add_multiple, dot

Tiles = Iterable[tuple[slice, Floats]]  # Spans of the items, with their entries against the picks.

# The Chebyshev interval starts at this share of its end. Degree 15 could resolve no less.
_LOWEST = 1e-4


def deal(
    count: int, method: ApproximateMethod, rng: np.random.Generator
) -> tuple[Integers, Floats]:
    """Return each of so many things' random part, and the weights that give the parts' means."""
    part = rng.permutation(count) % (method.partitions or 5)
    sizes = np.bincount(part)
    return part, (part == np.arange(len(sizes))[:, None]) / sizes[:, None]


def conjugate_gradients(matrix: Floats, targets: Floats, method: ApproximateMethod) -> Floats:
    """Solve `matrix @ solution = target` for each row of `targets`."""
    count, size = targets.shape
    tolerance = max(1e-10 if method.cg_tolerance is None else method.cg_tolerance, 1e-16)
    solutions, remainders = np.zeros((count, size)), targets.copy()
    scratch = targets.copy(), pair_buffer(count, size), np.empty(count), np.arange(max(count, size))
    _iterate(matrix, method.cg_steps or 30, tolerance, solutions, remainders, *scratch)
    return solutions


@jit_in_place
def _iterate(
    matrix: Floats,
    steps: int,
    tolerance: float,
    solutions: Floats,
    remainders: Floats,
    directions: Floats,
    images: Floats,
    goals: Floats,
    numbers: Integers,
) -> None:
    count, size = solutions.shape
    for system in range(count):
        goals[system] = tolerance**2 * dot(remainders[system], remainders[system])
    for _ in range(steps):
        products(matrix, numbers[:size], directions, numbers[:count], size, images)
        goes_on = False
        for system in range(count):
            remainder, direction, image = remainders[system], directions[system], images[system]
            square, curvature = dot(remainder, remainder), dot(direction, image)
            if square > goals[system] and curvature > 0:
                add_multiple(solutions[system], square / curvature, direction)
                add_multiple(remainder, -square / curvature, image)
                share = dot(remainder, remainder) / square
                for i in range(size):
                    direction[i] = remainder[i] + share * direction[i]
                goes_on |= share * square > goals[system]
        if not goes_on:
            return


@np.errstate(invalid="ignore")  # Entries that are not finite are refused later.
def item_estimates(
    between: Floats,
    tiles: Callable[[], Tiles],
    variances: Floats,
    items: Integers,
    method: ApproximateMethod,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Return r and σ for these items, given the kernel between the picks, and all the variances.

    With w solved for the mean of its part, r_i = K_ii − 2 wᵀ K_Xi + wᵀ K_X w bounds its residual,
    and σ is the mean's own residual. The paper's estimate of its gain is log σ + r / σ − 1.
    """
    part, shares = deal(len(items), method, rng)
    weights, unit = np.zeros((len(shares), len(variances))), between.diagonal().max() or 1.0
    weights[:, items] = shares
    means = np.sum([weights[:, span] @ tile.T for span, tile in tiles()], axis=0)
    solutions = conjugate_gradients(between / unit, means / unit, method)  # No square overflows.
    overlaps = np.hstack([solutions @ tile for _, tile in tiles()])[part, items]
    energies = (solutions * (solutions @ between)).sum(axis=1)
    sigmas = weights @ variances - (means * solutions).sum(axis=1)
    return variances[items] - 2 * overlaps + energies[part], sigmas[part]


def batch_estimates(
    bordered: Floats, batches: Integers, method: Batch, rng: np.random.Generator
) -> Floats:
    """Estimate log det of the picks together with each batch, by the tangent at a part's mean M.

    `bordered` is the kernel on the picks and then the shortlist, and `batches` are places on that.
    The parts' log det M share their probes, so most of their error cancels in a ranking.
    """
    size, made = method.size, len(bordered) - method.leaders
    part, weights = deal(len(batches), method, rng)
    rows = np.hstack([np.broadcast_to(np.arange(made), (len(batches), made)), batches + made])
    borders = bordered[rows[:, made:, None], rows[:, None, :]]  # The last rows, for each batch.
    means, mean = np.tensordot(weights, borders, 1), bordered[: made + size, : made + size].copy()
    row_sums = abs(mean[:made, :made]).sum(axis=1) + abs(means[:, :, :made]).sum(axis=1)
    high = max(row_sums.max(initial=0), abs(means).sum(axis=2).max())  # No eigenvalue exceeds it.
    probes, interval = sign_probes(rng, made + size, method.probes or 20), (_LOWEST * high, high)
    inverses, log_dets = np.empty(means.shape), np.empty(len(means))
    for each, border in enumerate(means):  # The parts' means differ only in their borders.
        mean[made:], mean[:, made:] = border, border.T
        inverses[each] = conjugate_gradients(mean, np.eye(size, made + size, made), method)
        samples = chebyshev_samples(
            mean.__matmul__, probes.astype(float), interval, method.degree or 15
        )
        log_dets[each] = samples.mean()
    terms = inverses[part] * (borders - means[part])
    return log_dets[part] + 2 * terms.sum(axis=(1, 2)) - terms[:, :, made:].sum(axis=(1, 2))


def best_batch(
    bordered: Floats, conditioned: Floats, bonus: Floats, method: Batch, rng: np.random.Generator
) -> tuple[Integers, float]:
    """Draw batches, evaluate those with the best estimates, and return the best and its gain.

    `conditioned` is the kernel on the shortlist given the picks, and `bonus` adds to each gain.
    """
    batches = rng.random((method.batches or 50, method.leaders)).argsort()[:, : method.size]
    scores = batch_estimates(bordered, batches, method, rng) + bonus[batches].sum(axis=1)
    batches = batches[np.argsort(-scores, kind="stable")[: method.leaders]]
    signs, gains = np.linalg.slogdet(conditioned[batches[:, :, None], batches[:, None, :]])
    gains = np.where(signs > 0, gains + bonus[batches].sum(axis=1), -np.inf)
    return batches[gains.argmax()], float(gains.max())
