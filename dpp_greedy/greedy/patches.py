"""Cheap bounds for log det where the kernel is local, so that few items need every pick.

An item's variance given some of the picks bounds its variance given all. So the points are cut
into *patches*, and each patch follows only the picks near it, in a small run of its own.
"""

import weakref

import numpy as np

from dpp_greedy.greedy.factors.recomputed import RecomputedStore
from dpp_greedy.greedy.picker import Picker
from dpp_greedy.greedy.refresh import open_all, refresh_many
from dpp_greedy.greedy.repeats import new_repeats
from dpp_greedy.greedy.rules.base import has_short_rows
from dpp_greedy.greedy.state import Floats, Integers, new_state
from submodular.core.checks.arrays import NO_FLOATS
from submodular.core.kernels.blocks import squared_distances, widened
from submodular.core.native.threads import map_tasks

_PICKS_PER_PATCH, _LEAST_PATCHES, _LEAST_POINTS = 16, 8, 256
# A pick is near a patch if it could be this similar to a point in it.
_NEAR = 0.04
# Patches pay if each follows no more than this share of the picks, and if all their factors are no
# larger than so many of the whole run's.
_MOST_SHARE, _MOST_FACTORS = 0.3, 3.5


class Patches:
    def __init__(self, home: Picker, count: int) -> None:
        # The home holds its patches. A cycle would keep their factors long after the call.
        self._home, self._points = weakref.proxy(home), widened(home.problem.kernel.X)
        parts = [np.arange(len(self._points))]
        while 2 * len(parts) <= count:
            parts = [half for part in parts for half in _halves(self._points, part)]
        self._patch_of = np.empty(len(self._points), np.uint16)
        self._low, self._high = np.empty((2, len(parts), self._points.shape[1]))
        for number, part in enumerate(parts):
            self._patch_of[part], points = number, self._points[part].T.copy()
            self._low[number], self._high[number] = points.min(axis=1), points.max(axis=1)
        self._bounds = new_state(home.run.state.variance, 0)
        open_all(self._bounds, home.run.scoring)
        self._is_near = np.empty((0, len(parts)), np.bool_)  # a row for each pick
        self._runs = [self._new_run(2 * _PICKS_PER_PATCH) for _ in parts]

    def are_near(self, items: Integers, reach: Floats | float = 0.0) -> np.ndarray:
        """Say which patches each item is near, or within that squared distance of."""
        kernel, points = self._home.problem.kernel, self._points[items, None]
        gaps = np.maximum(np.maximum(self._low - points, points - self._high), 0)
        squares = (gaps * gaps).sum(axis=2)
        return (kernel.similarity.from_closeness(-squares) > _NEAR) | (squares <= reach)  # type: ignore[union-attr]

    def tighten(self, items: Integers) -> None:
        """Lower these items' priorities to what the picks near them leave."""
        state = self._home.run.state
        picks = state.picks[: self._home.made]
        self._hear(picks)
        patches = self._patch_of[items]
        edges = np.bincount(patches, minlength=len(self._runs)).cumsum()
        parts = np.split(items[patches.argsort(kind="stable")], edges[:-1])

        def update(patch: int) -> None:
            near, own, part = picks[self._is_near[:, patch]], self._runs[patch], parts[patch]
            if len(part) and len(near):
                if len(near) > len(own.run.state.picks):
                    own = self._runs[patch] = self._new_run(
                        min(3 * len(near) // 2, len(state.picks))
                    )
                own.condition_on(near[own.made :])
                refresh_many(own.run, part, own.store)
                state.priority[part] = np.minimum(state.priority[part], self._bounds.priority[part])

        map_tasks(update, len(parts))

    def _hear(self, picks: Integers) -> None:
        """Ties go by the nearest pick, so a pick also counts as far as the nearest before it."""
        for first in range(len(self._is_near), len(picks), 256):
            new, known = picks[first : first + 256], picks[: first + 256]
            squares = squared_distances(self._points[new], self._points[known])
            is_earlier = np.tri(len(new), len(known), first - 1, np.bool_)
            reach = squares.min(axis=1, where=is_earlier, initial=np.inf, keepdims=True)
            self._is_near = np.concatenate([self._is_near, self.are_near(new, reach)])

    def _new_run(self, capacity: int) -> Picker:
        home, own = self._home, new_state(NO_FLOATS, capacity)
        patch = Picker(home.problem, RecomputedStore(home.problem.kernel, capacity))
        patch.allowance = home.allowance
        patch.run = home.run._replace(
            state=self._bounds._replace(picks=own.picks, pivots=own.pivots, made=own.made),
            updater=patch.store.updater,
            repeats=new_repeats(home.run.repeats.rows, 0, 0),
        )
        return patch


def patches_for(home: Picker) -> Patches | None:
    """Return patches for this run, if they would pay."""
    kernel, most = home.problem.kernel, home.problem.most_picks
    if not (isinstance(home.store, RecomputedStore) and has_short_rows(kernel)):
        return None
    count = min(most // _PICKS_PER_PATCH, kernel.n // _LEAST_POINTS, 1024)
    while count >= _LEAST_PATCHES:
        patches = Patches(home, count)
        shares = patches.are_near(np.arange(256) * kernel.n // 256).mean(axis=0)
        if shares.mean() > _MOST_SHARE:
            break
        if shares @ shares <= _MOST_FACTORS:
            return patches
        count //= 4
    return None


def _halves(points: Floats, items: Integers) -> list[Integers]:
    column = np.ptp(points[items[:: 1 + len(items) // 256]], axis=0).argmax()
    return np.array_split(items[points[items, column].argpartition(len(items) // 2)], 2)
