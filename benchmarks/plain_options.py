"""Each option of exact greedy, added to the one-row-per-pick loop as a NumPy user would add it."""

import numpy as np

from benchmarks.baselines import one_row_per_pick


def constrained(
    X, kernel, k, ridge, length_scale, quality, given=(), exclude=None, costs=None, **limits
):
    """Under a budget, the better of a run by gain and a run by gain per cost."""
    total = len(given) + k
    runs = []
    for by_cost in (False,) if costs is None else (False, True):
        floor = ridge * (1 if quality is None else quality.min() ** 2)
        rules = _Rules(X.shape[0], X.dtype, given, exclude, costs, floor, by_cost, **limits)
        picks = one_row_per_pick(X, kernel, total, ridge, length_scale, quality, rules.choose)
        runs.append((rules.value, picks[len(given) :]))
    return max(runs, key=lambda run: run[0])[1]


class _Rules:
    def __init__(
        self,
        n,
        dtype,
        given,
        exclude,
        costs,
        floor,
        by_cost,
        groups=None,
        max_per_group=0,
        budget=0,
    ):
        self.given, self.costs, self.left, self.groups = given, costs, budget, groups
        self.floor, self.by_cost, self.value = floor, by_cost, 0.0
        self.allowed = np.ones(n, dtype)
        if exclude is not None:
            self.allowed[exclude] = 0
        if groups is not None:
            self.room = np.full(groups.max() + 1, max_per_group)
        if costs is not None:
            self.dearest = costs.max()

    def choose(self, step, merit):
        if step < len(self.given):
            return self.given[step]
        if self.costs is not None and self.left < self.dearest:
            self.allowed[self.costs > self.left] = 0
        rank = np.maximum(merit, self.floor)  # Picks hold −inf.
        rank = np.log(rank / self.floor) / self.costs if self.by_cost else rank
        rank *= self.allowed
        pick = int(rank.argmax())
        if not self.allowed[pick]:
            return None
        self.allowed[pick] = 0
        if self.groups is not None:
            group = self.groups[pick]
            self.room[group] -= 1
            if not self.room[group]:
                self.allowed[self.groups == group] = 0
        if self.costs is not None:
            self.left -= self.costs[pick]
            self.value += np.log(merit[pick] / self.floor)
        return pick


def windowed(X, k, ridge, quality, window):
    """Keep the cosines to the recent picks, and solve against their small kernel at each step."""
    scale = np.einsum("ij,ij->i", X, X) ** -0.5
    weight = (quality**2).astype(X.dtype)
    cosines, recent = np.empty((window - 1, len(X)), X.dtype), np.empty(window - 1, np.int64)
    residual, picks, jitter = 1 + ridge, [], ridge * np.eye(window, dtype=X.dtype)
    for step in range(k):
        picks.append(pick := int((residual * weight).argmax()))
        if step == k - 1:
            break
        weight[pick], slot, held = 0, step % (window - 1), min(step + 1, window - 1)
        recent[slot], rows = pick, cosines[:held]
        np.multiply(X @ (X[pick] * scale[pick]), scale, out=cosines[slot])
        inverse = np.linalg.inv(rows[:, recent[:held]] + jitter[:held, :held])
        residual = 1 + ridge - np.einsum("ij,ij->j", inverse @ rows, rows)
    return np.array(picks)


def refined(X, kernel, k, ridge, *rest):
    """Make the best swap until none helps. For the cosine kernel without qualities."""
    picks = one_row_per_pick(X, kernel, k, ridge, *rest)
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    rows = unit[picks] @ unit.T
    while True:
        inverse = np.linalg.inv(rows[:, picks] + ridge * np.eye(k)).astype(X.dtype)
        ratios = inverse @ rows
        residual = 1 + ridge - np.einsum("ij,ij->j", ratios, rows)
        ratios *= ratios
        ratios += np.outer(inverse.diagonal(), residual)
        ratios[:, picks] = 0
        leaving, entering = divmod(int(ratios.argmax()), len(X))
        if ratios[leaving, entering] < 1 + 100 * np.finfo(X.dtype).eps:
            return picks
        picks[leaving], rows[leaving] = entering, unit @ unit[entering]


def certified(X, kernel, k, ridge, *rest):
    """Return the picks and the bounds that `certify` tries, read from the loop's own factor."""
    picks, factor, residual = one_row_per_pick(X, kernel, k, ridge, *rest, with_factor=True)
    np.square(factor, out=factor)
    pivots = 1 + ridge - np.triu(factor[:, picks], 1).sum(axis=0)
    factor[:, picks], residual[picks] = np.triu(factor[:, picks], 1) + np.diag(pivots), 0
    shrink = np.minimum(np.geomspace(pivots.min(), pivots.max(), 12)[:, None] / pivots, 1)
    largest = np.partition(residual + shrink.astype(X.dtype) @ factor, -k)[:, -k:]
    bound = (np.log(largest).sum(axis=1) - np.log(shrink).sum(axis=1)).min()
    if len(X) <= 512:
        unit = X / np.linalg.norm(X.astype(float), axis=1, keepdims=True)
        bound = min(bound, np.log(np.linalg.eigvalsh(unit @ unit.T)[-k:] + ridge).sum())
    return picks, bound


def stacked(X, k, ridge, quality):
    """The loop on a (queries, n, d) array, all queries at once."""
    scale = np.einsum("qij,qij->qi", X, X) ** -0.5
    weight, residual = (quality**2).astype(X.dtype), np.full(X.shape[:2], 1 + ridge, X.dtype)
    factor, picks = np.empty((len(X), k, X.shape[1]), X.dtype), np.empty((len(X), k), np.int64)
    for step in range(k):
        picks[:, step] = (residual * weight).argmax(axis=1)
        if step == k - 1:
            break
        at = np.arange(len(X)), picks[:, step]
        row = (X @ (X[at] * scale[at][:, None])[..., None])[..., 0] * scale
        row -= (factor[at[0], :step, at[1]][:, None] @ factor[:, :step])[:, 0]
        factor[:, step] = row = row * residual[at][:, None] ** -0.5
        residual -= row * row
        residual[at] = -np.inf
    return picks
