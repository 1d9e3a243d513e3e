"""Add depth and probes until the error is met, with the same probes for every matrix.

Each stops between two of its steps, at the mixture of their results that just meets its goal. The
estimate therefore does not jump where a change in the matrix calls for one step more.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from dpp_greedy.determinants.budget import Budget
from dpp_greedy.determinants.operators import LANES, Floats, Operator
from dpp_greedy.determinants.quadrature import Samples, integrate
from dpp_greedy.determinants.recurrences import Chebyshev, Lanczos, Recurrence
from dpp_greedy.determinants.tolerances import (
    Options,
    Summary,
    mean_truncation,
    probes_needed,
    summarise,
)
from submodular.core.kernels.blocks import Array

# Truncation falls geometrically with work and noise only as a square root, so it gets little
# of the tolerance, unless the noise is small enough to leave more to spare. Nor may it be many
# times the noise, since its bias would then mislead an optimiser more than the noise does.
_TRUNCATION_SHARE, _SPARE_SHARE, _MOST_NOISES, _LEAST_SHARE = 0.1, 0.9, 4.0, 0.01
# A mixture has a slightly different tolerance from its parts.
_MARGIN = 0.99
_ENOUGH_TO_AGREE = 64
_FLOAT32_EPS = float(np.finfo(np.float32).eps)


class _Stage(NamedTuple):
    results: Floats
    excess: float  # The greatest ratio of an error to its goal.
    cost: float


class StochasticTrace:
    """Estimates `signs @ [log det of each operator, at each shift]`.

    After a run that missed the tolerance, `obstacle` says what stood in the way and the remedy.
    """

    def __init__(
        self,
        operators: list[Operator],
        signs: Floats,
        method: str,
        options: Options,
        rng: np.random.Generator,
        budget: Budget,
    ) -> None:
        self.operators, self.signs, self.method = operators, signs, method
        self.options, self.probes, self.budget = options, operators[0].probes(rng), budget
        self.n, self.width = operators[0].n, min(operator.width for operator in operators)
        self.obstacle, self._first_state = "", rng.bit_generator.state
        # The truncation to reach for each log det, and the steps that last fell short of it.
        self._goals = self._previous_goals = np.full(signs.shape[1], np.inf)
        degree = options.degree or 1
        self._depth = -(-degree // 2) if method == "chebyshev" else degree
        self._narrow = method == "chebyshev" and all(map(self._float32_will_do, operators))

    def run(self) -> Summary:
        options = self.options
        first, limit = options.n_probes or LANES, options.max_matvecs
        least = first * self._depth * len(self.operators)
        if (options.n_probes or options.degree) and limit is not None and limit < least:
            name = "n_probes" if options.n_probes else "degree"
            raise ValueError(f"that {name} needs max_matvecs of at least {least:,}, got {limit:,}")
        samples, before = self._sample(first), None
        while True:
            summary, count = summarise(samples, self.signs), samples.values.shape[1]
            tolerance = _MARGIN * self._tolerance(summary)
            if self._may_agree_by_chance(samples):
                samples = _joined([samples, self._sample(_ENOUGH_TO_AGREE - count)])
                continue
            stage = _Stage(np.array(summary), _excess(summary.error, tolerance), self.budget.cost)
            if options.fixes_work or stage.excess <= 1:
                return Summary(*self._between(before, stage))
            self._tighten_goals(summary)
            bias = summary.truncation + summary.rounding
            if (bias > tolerance / 2).any() and self._can_start_afresh(first):
                self.probes.rng.bit_generator.state = self._first_state
                samples, before = self._sample(first), None
                continue
            if (bias >= tolerance).any():
                return self._blame_bias(summary)
            if options.n_probes is not None:
                return self._give_up(summary, "too few probes were allowed; raise n_probes")
            missing = max(probes_needed(summary.deviation, tolerance - bias) - count, 1)
            if missing >= self.n and self._can_afford(self.n):
                return self._sum_diagonal(summary)
            if not self._can_afford(max(self.width, min(missing / 2, self.n))):
                return self._give_up(
                    summary, f"that needs about {missing:.2g} more probes; raise max_matvecs"
                )
            samples, before = _joined([samples, self._sample(self.width)]), stage

    def glance(self) -> Summary:
        """Return a rough value, for operators that may not be positive definite."""
        self.options, self._depth = dataclasses.replace(self.options, n_probes=None, degree=16), 16
        summary = summarise(self._sample(LANES), self.signs)
        self.obstacle = (
            "the smallest eigenvalue is too near 0 to rule out a singular matrix; "
            "pass bounds, add a ridge or raise max_matvecs"
        )
        return summary._replace(noise=np.full(len(self.signs), np.inf))

    def _may_agree_by_chance(self, samples: Samples) -> bool:
        """Where few rows interact, sign probes have few possible values, and may miss one."""
        gaps = np.diff(np.sort(self.signs @ samples.values), axis=1)
        agree = ((gaps > samples.rounding.mean() / 8).sum(axis=1) < 4).any()
        count = samples.values.shape[1]
        free = self.options.n_probes is None and count < _ENOUGH_TO_AGREE
        return bool(agree) and free and self._can_afford(_ENOUGH_TO_AGREE - count)

    def _sum_diagonal(self, rough: Summary) -> Summary:
        """Take all n coordinate vectors as probes, which leaves no noise."""
        summary = summarise(self._sample(self.n, random=False), self.signs)
        summary = summary._replace(noise=np.zeros(len(self.signs)), scale=rough.scale)
        if (summary.error <= self._tolerance(summary)).all():
            return summary
        self._tighten_goals(summary)
        if self._can_start_afresh(self.n):
            return self._sum_diagonal(rough)
        return self._blame_bias(summary)

    def _sample(self, count: int, random: bool = True) -> Samples:
        """Measure so many random probes, or coordinate vectors."""
        parts = []
        probes: Array
        for start in range(0, count, self.width):
            width = min(self.width, count - start)
            if not random:
                probes = self.probes.coordinates(start, width)
            elif (self.options.n_probes or LANES) < LANES:
                probes = self.probes.paired(width)
            else:
                probes = self.probes.signs(width)
            parts.append(self._measure_block(probes, random, count - start - width))
        return _joined(parts)

    def _measure_block(self, probes: Array, random: bool, waiting: int) -> Samples:
        """Run every matrix to its goal. The first block sets the goals as it goes."""
        runs, before = [self._start(each, probes, random) for each in self.operators], None
        self.budget.run(runs, self._depth)
        while True:
            samples = Samples(*np.concatenate([integrate(run, random) for run in runs], axis=1))
            goals, steps = self._goals, runs[0].steps
            if is_first := np.isinf(goals).all():
                goals = self._goals_for(summarise(samples, self.signs))
            goals = np.maximum(goals, samples.rounding.mean(axis=1) / 8)
            excess = _excess(mean_truncation(samples), goals)
            stage = _Stage(np.array(samples), excess, self.budget.cost)
            is_done = self.options.degree or excess <= 1
            if is_first and not is_done:  # The cost of a later block may yet be given back.
                self.budget.weigh(0)
            if is_done or not self.budget.deepen(runs, waiting):
                return Samples(*self._between(before, stage))
            before, self._depth = stage, steps

    def _between(self, before: _Stage | None, after: _Stage) -> Floats:
        """Mix two stages so as just to meet the goal, and give back the cost of the rest."""
        if before is None or not after.excess <= 1 < before.excess < math.inf:
            return after.results
        share = (1 - after.excess) / (before.excess - after.excess)
        self.budget.cost -= share * (after.cost - before.cost)
        return after.results + share * (before.results - after.results)

    def _start(self, operator: Operator, probes: Array, random: bool) -> Recurrence:
        squared_length = self.n if random else 1
        if self.method == "chebyshev":
            return Chebyshev(operator, probes, squared_length, self._narrow)
        return Lanczos(operator, probes, squared_length)

    def _float32_will_do(self, operator: Operator) -> bool:
        """Guess from a log det of the order of n. A wrong guess costs one block."""
        rounding = _FLOAT32_EPS * self.n * (operator.high / operator.low + 200)
        wanted = float(self.options.tolerance(self.n, self.n))
        # Differences need the digits, and so does telling a false bound from rounding.
        delicate = (self.signs < 0).any() or operator.bounds is not None
        return not delicate and 4 * rounding < min(wanted, 0.01 * self.n)

    def _tolerance(self, summary: Summary) -> Floats:
        return self.options.tolerance(summary.value, self.n, summary.scale)

    def _goals_for(self, summary: Summary) -> Floats:
        tolerance = self._tolerance(summary)
        spare = _SPARE_SHARE * (tolerance - summary.noise - summary.rounding)
        most = np.maximum(_MOST_NOISES * summary.noise, _LEAST_SHARE * tolerance)
        goals = np.minimum(np.maximum(_TRUNCATION_SHARE * tolerance, spare), most)
        shares = goals / np.abs(self.signs).sum(axis=1)
        return np.where(self.signs != 0, shares[:, None], np.inf).min(axis=0)

    def _tighten_goals(self, summary: Summary) -> None:
        self._previous_goals = self._goals
        self._goals = np.minimum(self._goals, self._goals_for(summary))

    def _can_start_afresh(self, count: int) -> bool:
        """Say whether new probes would have less bias: in float64, or run to a tighter goal."""
        was_narrow, self._narrow = self._narrow, False
        tightened = self.options.degree is None and (self._goals < self._previous_goals / 2).any()
        return (was_narrow or tightened) and self._can_afford(count)

    def _can_afford(self, count: float) -> bool:
        """Only a part of the last block is sure to be needed."""
        cost = sum(each.cost(max(0, math.ceil(count) - self.width)) for each in self.operators)
        self.budget.weigh(self._depth * cost)
        depth = self._depth + (0 if self.options.degree else 1 + self._depth // 12)
        return self.budget.allows(depth * count * len(self.operators))

    def _blame_bias(self, summary: Summary) -> Summary:
        if summary.rounding.max() > summary.truncation.max():
            return self._give_up(summary, "rounding errors are larger than that; add a ridge")
        remedy = "use method='lanczos'" if self.method == "chebyshev" else "add a ridge"
        limit = "max_matvecs" if self.options.degree is None else "degree"
        return self._give_up(summary, f"the spectrum is too wide; {remedy} or raise {limit}")

    def _give_up(self, summary: Summary, obstacle: str) -> Summary:
        self.obstacle = obstacle
        return summary


def _excess(errors: Floats, goals: Floats) -> float:
    with np.errstate(over="ignore"):
        return float((errors / np.maximum(goals, 1e-300)).max())


def _joined(parts: list[Samples]) -> Samples:
    return Samples(*np.concatenate(parts, axis=-1))
