"""The paper's estimates: log det to first order, around the mean of a random part."""

from collections.abc import Callable, Iterable

import numpy as np

from dpp_greedy.approximate.methods import ApproximateMethod, Batch
from dpp_greedy.determinants.chebyshev import chebyshev_samples
from dpp_greedy.determinants.probes import sign_probes
from dpp_greedy.greedy.state import Floats, Integers

Tiles = Iterable[tuple[slice, Floats]]  # Spans of the items, with their entries against the picks.

# The Chebyshev interval starts at this share of its end. Degree 15 could resolve no less.
_LOWEST_SHARE = 1e-4


def deal(
    count: int, method: ApproximateMethod, rng: np.random.Generator
) -> tuple[Integers, Floats]:
    """Return each of so many things' random part, and the weights that give the parts' means."""
    part = rng.permutation(count) % (method.partitions or 5)
    sizes = np.bincount(part)
    return part, (part[:, None] == np.arange(len(sizes))) / sizes


def conjugate_gradients(matrix: Floats, targets: Floats, method: ApproximateMethod) -> Floats:
    """Solve `matrix @ solutions = targets`, column by column, for a matrix or a stack of them."""
    solutions, remainders, directions = np.zeros(targets.shape), targets, targets
    squares = (targets * targets).sum(axis=-2, keepdims=True)
    goals = max(1e-10 if method.cg_tolerance is None else method.cg_tolerance, 1e-16) ** 2 * squares
    for _ in range(method.cg_steps or 30):
        images = matrix @ directions
        curvatures = (directions * images).sum(axis=-2, keepdims=True)
        if not (goes_on := (squares > goals) & (curvatures > 0)).any():
            break
        lengths = goes_on * squares / np.where(goes_on, curvatures, 1)
        solutions, remainders = solutions + lengths * directions, remainders - lengths * images
        earlier, squares = squares, (remainders * remainders).sum(axis=-2, keepdims=True)
        directions = remainders + goes_on * squares / np.where(goes_on, earlier, 1) * directions
    return solutions


@np.errstate(invalid="ignore")  # Entries that are not finite are refused later.
def item_estimates(
    between: Floats,
    tiles: Callable[[], Tiles],
    variances: Floats,
    method: ApproximateMethod,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Return r and σ for each item, given the kernel between the picks.

    With w solved for the mean of its part, r_i = K_ii − 2 wᵀ K_Xi + wᵀ K_X w bounds its residual,
    and σ is the mean's own residual. The paper's estimate of its gain is log σ + r / σ − 1.
    """
    part, weights = deal(len(variances), method, rng)
    unit = between.diagonal().max() or 1.0  # So that no square overflows.
    means = np.sum([tile @ weights[span] for span, tile in tiles()], axis=0)
    solutions = conjugate_gradients(between / unit, means / unit, method)
    bounds = variances + (solutions * (between @ solutions)).sum(axis=0)[part]
    for span, tile in tiles():
        bounds[span] -= 2 * np.take_along_axis(solutions.T @ tile, part[None, span], axis=0)[0]
    return bounds, (variances @ weights - (means * solutions).sum(axis=0))[part]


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
    columns = bordered[rows[:, :, None], rows[:, None, made:]]  # The last ones, for each batch.
    means = np.empty((weights.shape[1], made + size, made + size))
    means[:, :made, :made] = bordered[:made, :made]
    means[:, :, made:] = np.tensordot(weights.T, columns, 1)
    means[:, made:, :made] = means[:, :made, made:].swapaxes(1, 2)

    last = np.broadcast_to(np.eye(made + size, size, -made), means[:, :, made:].shape)
    terms = conjugate_gradients(means, last, method)[part] * (columns - means[part, :, made:])
    high = abs(means).sum(axis=2).max()  # No eigenvalue exceeds it.
    probes = sign_probes(rng, made + size, method.probes or 20) * np.ones((len(means), 1, 1))
    interval = _LOWEST_SHARE * high, high
    log_dets = chebyshev_samples(means.__matmul__, probes, interval, method.degree or 15)
    slopes = 2 * terms.sum(axis=(1, 2)) - terms[:, made:].sum(axis=(1, 2))
    return log_dets.mean(axis=1)[part] + slopes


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
