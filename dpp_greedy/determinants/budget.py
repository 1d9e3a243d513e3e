"""The work done so far, against the work limit and against the cost of factorising."""

from collections.abc import Callable, Sequence

from dpp_greedy.determinants.operators import Operator
from dpp_greedy.determinants.recurrences import Recurrence

_LEAST_MATVECS, _DEFAULT_COST = 20_000, 30e9


class FactoriseInstead(Exception):
    """Estimating has turned out to be the dearer way."""


class Budget:
    """Counts products. `factorising_beats(cost)`, if set, is asked before more are made.

    `cost` leaves out the part of a last step that was not needed, so it has no jumps.
    """

    factorising_beats: Callable[[float], bool] | None = None

    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self.matvecs, self.cost = 0, 0.0

    def set_default_limit(self, operators: list[Operator], cost_is_unknown: bool) -> None:
        if self.limit is None:
            dearest = max(operator.cost(operator.width) / operator.width for operator in operators)
            affordable = 0 if cost_is_unknown else int(_DEFAULT_COST / dearest)
            self.limit = len(operators) * max(_LEAST_MATVECS, affordable)

    def weigh(self, cost: float) -> None:
        """Raise `FactoriseInstead` if that is cheaper than the work so far and this much more."""
        if self.factorising_beats is not None and self.factorising_beats(self.cost + cost):
            raise FactoriseInstead

    def allows(self, matvecs: float) -> bool:
        return self.limit is None or self.matvecs + matvecs <= self.limit

    def run(self, recurrences: Sequence[Recurrence], steps: int) -> None:
        """Take more steps, whatever the limit."""
        for recurrence in recurrences:
            recurrence.run(steps)
            self.matvecs += steps * recurrence.count
            self.cost += steps * recurrence.operator.cost(recurrence.count)

    def deepen(self, recurrences: Sequence[Recurrence], waiting: int = 0) -> bool:
        """Take a twelfth more steps with each if that is allowed, and say whether it was.

        Room is kept for `waiting` more probes to go as deep.
        """
        first = recurrences[0]
        steps = min(max(1, first.steps // 12), first.most_steps - first.steps)
        matvecs = (steps * first.count + (first.steps + steps) * waiting) * len(recurrences)
        if steps <= 0 or not self.allows(matvecs):
            return False
        self.run(recurrences, steps)
        return True
