"""What a run knows about some of its items, and how that ranks them. It follows scoring.py."""

import math
from typing import NamedTuple

import numpy as np

from dpp_greedy.greedy.scoring import STEPS_PER_NAT, UNTOUCHED, Scoring
from submodular.core.constraints import Allowance, allowed, counters, restricted, with_counters
from submodular.core.kernels.blocks import Array, array_module

# The leaders' bar is found in a sample that holds about so many of them.
_SAMPLED_LEADERS = 64


class Cutoff(NamedTuple):
    """The standing of the best item that was left out."""

    priority: float = -math.inf
    place: int = -1

    def is_below(self, priority: Array, place: Array) -> Array:
        return (priority > self.priority) | ((priority == self.priority) & (place < self.place))


class Candidates(NamedTuple):
    """An entry for each of some items. None stands for an option that is not in use."""

    items: Array
    places: Array  # the lowest wins a tie
    variance: Array  # the residual before any pick
    residual: Array
    may_go: Array  # false while the item must wait, as a repeat of a pick
    bonus: Array | None
    per_cost: Array | None
    remoteness: Array | None  # the squared distance to the nearest pick, while untouched
    allowance: Allowance

    def subset(self, chosen: Array | slice) -> "Candidates":
        """Return copies of these entries or, for a slice, views."""
        own = (None if array is None else array[chosen] for array in self[:-1])
        return Candidates._make([*own, restricted(self.allowance, chosen)])

    def branch(self) -> "Candidates":
        """Return the same items, with copies of all that picks change."""
        allowance = with_counters(self.allowance, counters(self.allowance))
        return self._replace(
            residual=self.residual.copy(),
            may_go=self.may_go.copy(),
            remoteness=None if self.remoteness is None else self.remoteness.copy(),
            allowance=allowance._replace(free=allowance.free.copy()),
        )

    def follow(self, other: "Candidates") -> None:
        """Take over what a sweep has found of the same items."""
        self.residual[:], self.may_go[:] = other.residual, other.may_go
        if self.remoteness is not None:
            self.remoteness[:] = other.remoteness

    def untouched(self) -> Array:
        return self.residual >= UNTOUCHED * self.variance

    def priorities(self, scoring: Scoring, error: float = 0.0) -> Array:
        """Return −inf for a dropped item, and +inf for a suspect. `error` is that of screening."""
        residual, variance = self.residual, self.variance
        if error:
            residual = residual + error * np.sqrt(variance * np.maximum(variance - residual, 0))
        share = np.maximum(residual, scoring.ridge) * (1 / scoring.unit)
        gain = share if scoring.is_linear else np.log(np.maximum(share, 2.0**-1022))
        if self.bonus is not None:
            gain += self.bonus
        if scoring.stops_at_baseline or self.per_cost is not None:
            gain -= scoring.baseline
        priority = np.rint(gain * STEPS_PER_NAT)
        is_open = self.may_go & allowed(self.allowance)
        is_worthy = is_open & (priority > 0) if scoring.stops_at_baseline else is_open
        if scoring.ridge == 0:
            is_worthy = is_worthy & (residual > scoring.rank_floor * variance)
        if self.remoteness is not None:
            spread = np.log(1 + np.minimum(self.remoteness * scoring.tie_scale, 1e300))
            priority += self.untouched() * np.rint(spread * (STEPS_PER_NAT / 8)) / STEPS_PER_NAT
        if self.per_cost is not None:
            priority = np.where(priority > 0, priority * self.per_cost, priority)
        priority = np.where(is_worthy, priority, -math.inf)
        if scoring.negative_floor == math.inf:
            return priority
        is_sound = residual >= -scoring.negative_floor * variance
        return np.where(is_open & ~is_sound, math.inf, priority)

    def leaders(self, priority: Array, count: int, cutoff: Cutoff) -> tuple[Array, Cutoff]:
        """Return the positions of the best that beat `cutoff`, in tie order, and their own."""
        xp, is_ahead = array_module(priority), cutoff.is_below(priority, self.places)
        stride = max(1, count // _SAMPLED_LEADERS)
        sample, rank = priority[::stride], 1 + 3 * count // (2 * stride)
        bar = xp.sort(sample)[-rank] if len(sample) > rank else -math.inf
        found = xp.flatnonzero(is_ahead & (priority >= bar))
        if len(found) <= count:  # The sample misled, or few are left.
            found = xp.flatnonzero(is_ahead)
        if len(found) > count:
            found = found[xp.lexsort(xp.stack([self.places[found], -priority[found]]))]
            last, found = found[count : count + 1], found[:count]
            cutoff = Cutoff(priority[last].item(), self.places[last].item())
        return found[self.places[found].argsort()], cutoff
