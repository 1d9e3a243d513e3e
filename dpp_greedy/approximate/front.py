"""Find the leaders before each pick without a pass over all items."""

import math
from collections.abc import Callable

import numpy as np

from dpp_greedy.approximate.bounds import Indices
from dpp_greedy.greedy.leaders import leaders
from dpp_greedy.greedy.scoring import DROPPED, SUSPECT, Scoring
from submodular.core.constraints import Allowance

_ROUNDS_PER_PASS = 8


class Front:
    """The items that ranked above a rival at the last full pass. No other can rise past it.

    `priority` and `reserved` are read as they change, and `gain` gives an item's present bound.
    """

    def __init__(
        self,
        priority: Indices,
        reserved: Indices,
        scoring: Scoring,
        allowance: Allowance,
        gain: Callable[[int], float],
    ) -> None:
        self._rules, self._reserved, self._gain = (priority, scoring, allowance), reserved, gain
        self._priority, self._everything = priority, np.arange(len(priority))
        self._members, self._found = self._everything[:0], np.empty(len(priority), np.int64)
        self._rival, self._rival_gain = (0, SUSPECT), math.inf

    def leaders(self, count: int) -> tuple[Indices, float]:
        """Return up to `count` leaders, and a bound on the gains of the items behind them."""
        items = self._ahead_of_rival()
        if len(items) < count and self._rival[1] != DROPPED:
            self._pass_over_all(_ROUNDS_PER_PASS * count + len(self._everything) // 512)
            items = self._ahead_of_rival()
        items = items[np.argsort(-self._priority[items], kind="stable")]
        if len(items) <= count:
            return items, self._rival_gain
        return items[:count], self._bound(items[count], self._priority[items[count]])

    def _ahead_of_rival(self) -> Indices:
        members = self._members
        found, _, _ = leaders(*self._rules, members, len(members), *self._rival, self._found)
        return self._found[:found]

    def _pass_over_all(self, size: int) -> None:
        found, *rival = leaders(*self._rules, self._everything, size, 0, DROPPED, self._found)
        # A member of the reserve comes back with a high rank if it is displaced.
        self._members = np.union1d(self._found[:found], self._reserved)
        self._rival, self._rival_gain = (rival[0], rival[1]), self._bound(*rival)

    def _bound(self, item: int, priority: int) -> float:
        if priority in (DROPPED, SUSPECT):
            return math.copysign(math.inf, priority)
        return self._gain(item)
