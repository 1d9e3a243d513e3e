"""Add depth and probes until the error is met, with the same probes for every matrix."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.determinants.budget import Budget
from dpp_greedy.determinants.chebyshev import Block
from dpp_greedy.determinants.operators import LANES, Operator
from dpp_greedy.determinants.quadrature import Samples, integrate
from dpp_greedy.determinants.recurrences import Chebyshev, Lanczos, Recurrence
from dpp_greedy.determinants.tolerances import Options, Summary, probes_needed, summarise

# Truncation falls geometrically with work and noise only as a square root, so it gets little
# of the tolerance, unless the noise is small enough to leave more to spare.
_TRUNCATION_SHARE, _SPARE_SHARE = 0.2, 0.6
_ENOUGH_TO_AGREE = 64
_FLOAT32_EPS = float(np.finfo(np.float32).eps)


class Sampler:
    """Estimates `signs @ [log det of each operator]`.

    Attributes
    ----------
    obstacle : str
        After a run that missed the tolerance, what stood in the way and the remedy.
    """

    def __init__(
        self,
        operators: list[Operator],
        signs: NDArray[np.float64],
        method: str,
        options: Options,
        rng: np.random.Generator,
        budget: Budget,
    ) -> None:
        self.operators, self.signs, self.method = operators, signs, method
        self.options, self.probes, self.budget = options, operators[0].probes(rng), budget
        self.n, self.width = operators[0].n, min(operator.width for operator in operators)
        self.obstacle = ""
        # The truncation to reach for each matrix, and the steps that last reached it.
        self._goals = self._previous_goals = np.full(len(operators), np.inf)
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
        samples = self._sample(first)
        while True:
            summary, count = summarise(samples, self.signs), samples.values.shape[1]
            tolerance = self._tolerance(summary)
            if self._may_agree_by_chance(samples):
                samples = _joined([samples, self._sample(_ENOUGH_TO_AGREE - count)])
                continue
            if options.fixes_work or (summary.error <= tolerance).all():
                return summary
            self._tighten_goals(summary)
            bias = summary.truncation + summary.rounding
            if (bias > tolerance / 2).any() and self._can_start_afresh(first):
                samples = self._sample(first)
                continue
            if (bias >= tolerance).any():
                return self._blame_bias(summary)
            if options.n_probes is not None:
                return self._give_up(summary, "too few probes were allowed; raise n_probes")
            missing = max(probes_needed(summary.deviation, tolerance - bias) - count, 1)
            if missing >= self.n and self._can_afford(self.n):
                return self._sum_diagonal(summary)
            # The need is only known roughly, so it is approached in stages.
            more = math.ceil(min(missing, 3 * count) / self.width) * self.width
            if not self._can_afford(max(more, min(missing / 2, self.n))):
                return self._give_up(
                    summary, f"that needs about {missing:.2g} more probes; raise max_matvecs"
                )
            samples = _joined([samples, self._sample(more)])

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
        probes: Block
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

    def _measure_block(self, probes: Block, random: bool, waiting: int) -> Samples:
        """Run every matrix to its goal. The first block sets the goals as it goes."""
        runs = [self._start(operator, probes, random) for operator in self.operators]
        self.budget.run(runs, self._depth)
        while True:
            samples = Samples(*np.stack([integrate(run, random) for run in runs], axis=1))
            goals = self._goals
            if np.isinf(goals).all():
                goals = self._goals_for(summarise(samples, self.signs))
            goals = np.maximum(goals, samples.rounding.mean(axis=1) / 8)
            reached = self.options.degree or (samples.truncation.mean(axis=1) <= goals).all()
            if reached or not self.budget.deepen(runs, waiting):
                self._depth = runs[0].steps
                return samples

    def _start(self, operator: Operator, probes: Block, random: bool) -> Recurrence:
        squared_length = self.n if random else 1
        if self.method == "chebyshev":
            return Chebyshev(operator, probes, squared_length, self._narrow)
        return Lanczos(operator, probes, squared_length)

    def _float32_will_do(self, operator: Operator) -> bool:
        """Guess from a log det of the order of n. A wrong guess costs one block."""
        rounding = _FLOAT32_EPS * self.n * (operator.high / operator.low + 200)
        wanted = self.options.tolerance(self.n, self.n)
        # Differences need the digits, and so does telling a false bound from rounding.
        delicate = (self.signs < 0).any() or operator.bounds is not None
        return not delicate and 4 * rounding < min(wanted, 0.01 * self.n)

    def _tolerance(self, summary: Summary) -> NDArray[np.float64]:
        return self.options.tolerance(summary.value, self.n, summary.scale)

    def _goals_for(self, summary: Summary) -> NDArray[np.float64]:
        tolerance = self._tolerance(summary)
        spare = _SPARE_SHARE * (tolerance - summary.noise - summary.rounding)
        shares = np.maximum(_TRUNCATION_SHARE * tolerance, spare) / np.abs(self.signs).sum(axis=1)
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
        cost = sum(operator.cost(math.ceil(count)) for operator in self.operators)
        return self.budget.allows(self._depth * count * len(self.operators), self._depth * cost)

    def _blame_bias(self, summary: Summary) -> Summary:
        if summary.rounding.max() > summary.truncation.max():
            return self._give_up(summary, "rounding errors are larger than that; add a ridge")
        remedy = "use method='lanczos'" if self.method == "chebyshev" else "add a ridge"
        limit = "max_matvecs" if self.options.degree is None else "degree"
        return self._give_up(summary, f"the spectrum is too wide; {remedy} or raise {limit}")

    def _give_up(self, summary: Summary, obstacle: str) -> Summary:
        self.obstacle = obstacle
        return summary


def _joined(parts: list[Any]) -> Samples:
    return Samples(*np.concatenate(parts, axis=-1))
