"""Choose between factorising, a low-rank factor and the two estimators, and run the choice.

A choice that depends on the matrix's values is never abrupt. Near it both ways are run, and their
results are mixed, so that a log det is continuous in a parameter of the matrix.
"""

import math

import numpy as np

from dpp_greedy.determinants.budget import Budget, FactoriseInstead
from dpp_greedy.determinants.cholesky import NEGLIGIBLE_COST
from dpp_greedy.determinants.estimate import Estimate, NotConvergedError
from dpp_greedy.determinants.matrices.base import Matrix
from dpp_greedy.determinants.operators import LANES, Floats, Operator
from dpp_greedy.determinants.preconditioning import LowRank, preconditioner_cost
from dpp_greedy.determinants.scaling import check_within, scaled_operator
from dpp_greedy.determinants.spectrum import check_bounds, find_interval
from dpp_greedy.determinants.stochastic import StochasticTrace
from dpp_greedy.determinants.tolerances import Options

# In the rough nanoseconds of `operators`. "auto" starts no factorisation that takes longer than
# the first, and no products that take longer than the second if a low-rank factor will do.
_MOST_COST, _MOST_PRODUCTS_COST = 6e11, 1e11
# An estimate from an unknown interval seldom takes fewer block products than this.
_TYPICAL_PRODUCTS = 100

Results = tuple[Floats, Floats, str]  # The values, their errors and the method.


class Job:
    """One call's matrices, and the results `signs @ [log det of each, at each shift]`."""

    def __init__(
        self, matrices: list[Matrix], signs: Floats, options: Options, rng: np.random.Generator
    ) -> None:
        self.matrices, self.signs, self.options, self.rng = matrices, signs, options, rng
        self.n, self.budget = matrices[0].n, Budget(options.max_matvecs)
        self._has_ridges = options.bounds is None and all(m.ridged is not None for m in matrices)
        self._preconditions = self._has_ridges and not matrices[0].shifts.any()
        self._negligible = options.negligible(self.n, bool((signs < 0).any()))

    def run(self) -> list[Estimate]:
        options = self.options
        if self.n == 0:
            results = np.zeros(len(self.signs)), np.zeros(len(self.signs)), "exact"
        elif options.method == "exact":
            results = self._factorise()
        elif options.method != "auto" or options.n_probes or options.degree:
            results = self._estimate()
        else:
            results = self._cheapest()
        return self._estimates(results)

    def _cheapest(self) -> Results:
        products = 1 if self._has_ridges else _TYPICAL_PRODUCTS
        costs = [m.costs[0] + LANES * m.costs[1] for m in self.matrices if not m.is_sparse]
        if self._factorising_beats(NEGLIGIBLE_COST + products * sum(costs)):
            return self._factorise()
        low_rank, weight = self._from_low_rank()
        if low_rank is not None and weight == 1:
            return low_rank
        # A path has no preconditioner, and so takes some ten times the products.
        cost = sum(map(preconditioner_cost, self.matrices)) * (3 if self._preconditions else 30)
        if self._has_ridges and self._factorising_beats(cost):
            return low_rank or self._factorise()
        self.budget.factorising_beats = self._factorising_beats
        try:
            results = self._estimate()
        except FactoriseInstead:
            return low_rank or self._factorise()
        finally:  # A cycle would keep the matrices until the next garbage collection.
            self.budget.factorising_beats = None
        # The factorisation takes over as the estimate's cost goes from half of its own to all.
        share = 2 * self.budget.cost / self._factorising_cost(2 * self.budget.cost) - 1
        if share > 0:
            results = _mixed(results, self._factorise(), share) if share < 1 else self._factorise()
        return results if low_rank is None else _mixed(results, low_rank, weight)

    def _factorising_beats(self, cost: float) -> bool:
        return self._factorising_cost(cost) < math.inf

    def _factorising_cost(self, limit: float) -> float:
        """Return the cost of factorising all the matrices, or infinity if it is above `limit`."""
        limit, most = min(limit, _MOST_COST), self.options.max_matvecs
        matvecs = self.budget.matvecs + sum(each.factorising_matvecs for each in self.matrices)
        if most is not None and matvecs > max(most, self.budget.matvecs):
            return math.inf
        total = sum(matrix.plan.cost for matrix in self.matrices)
        for matrix in self.matrices:  # Each may plan only with what the others' least costs leave.
            total -= matrix.plan.cost
            total += matrix.factorising_cost(limit - total)
            if total > limit:
                return math.inf
        return total

    def _factorise(self) -> Results:
        found = [matrix.factorise() for matrix in self.matrices]
        for matrix, (values, _) in zip(self.matrices, found, strict=True):
            for means in np.exp(values[matrix.shifts == 0] / self.n), matrix.diagonal:
                check_within(self.options.bounds if means is not None else None, means, matrix.name)
            self.budget.matvecs += matrix.factorising_matvecs
        values, errors = np.hstack(found)
        results = self.signs @ values, np.abs(self.signs) @ errors, "exact"
        # Nothing does better than this, so the default atol gives way to it.
        if self.options.atol is not None:
            self._require(results, 0.0, "rounding errors are larger than that")
        return results

    def _from_low_rank(self) -> tuple[Results | None, float]:
        """Return what the kernels' low-rank factors give, if that will do, and its weight."""
        if not self._has_ridges or any(m.ridged and m.ridged.is_supplied for m in self.matrices):
            return None, 0.0
        has_choice = sum(map(preconditioner_cost, self.matrices)) < _MOST_PRODUCTS_COST
        found = []
        for matrix in self.matrices:
            result = LowRank(matrix, self._negligible).log_dets(gives_up=has_choice)
            if result is None or (has_choice and not result.weight):
                return None, 0.0
            found.append(result)
        values, errors = np.hstack([result[:2] for result in found])
        values, errors = self.signs @ values, np.abs(self.signs) @ errors
        if not (errors <= self.options.tolerance(values, self.n)).all():
            return None, 0.0
        return (values, errors, "lanczos"), min(each.weight for each in found) if has_choice else 1

    def _estimate(self) -> Results:
        options, budget, matrices = self.options, self.budget, self.matrices
        memory = sum(matrix.least_memory for matrix in matrices)
        matrices[0].require(memory, f"estimating with {self.n:,} rows", "free some memory")
        # Whatever else is drawn leaves the probes as they are.
        seed = int(self.rng.integers(2**63))
        operators = self._operators(seed)
        budget.set_default_limit(operators, any(matrix.may_be_remote for matrix in matrices))

        definite = min(self._has_interval(operator, seed) for operator in operators)
        if options.bounds is None:  # With one interval, close matrices share their bias too.
            low, high = min(op.low for op in operators), max(op.high for op in operators)
            for operator in operators:
                operator.low, operator.high = low, high
        method = options.method if definite else "lanczos"
        if method == "auto":
            method = "chebyshev" if all(map(_suits_chebyshev, operators)) else "lanczos"
        trace = StochasticTrace(operators, self.signs, method, options, self.rng, budget)
        summary = trace.run() if definite else trace.glance()
        results = summary.value, summary.error, method
        if trace.obstacle:
            budget.weigh(np.inf)  # Any factorisation that is possible is now the better way.
            self._require(results, summary.scale, trace.obstacle)
        return results

    def _operators(self, seed: int) -> list[Operator]:
        """Treat every matrix alike, or close ones would no longer share their noise."""
        matrices, budget = self.matrices, self.budget
        if self._preconditions:
            for matrix in matrices:
                if matrix.is_opaque:
                    scaled_operator(matrix, None, False, seed, budget)  # For its checks.
                budget.cost += preconditioner_cost(matrix)
            return [LowRank(matrix, self._negligible).whitened() for matrix in matrices]
        probed = any(matrix.diagonal is None for matrix in matrices)
        operators = [
            scaled_operator(m, self.options.bounds, probed, seed, budget) for m in matrices
        ]
        known = min(len(operator.traces) for operator in operators)
        for operator in operators:
            operator.traces = operator.traces[:known]
        return operators

    def _has_interval(self, operator: Operator, seed: int) -> bool:
        """Find an interval if there is none, or if Chebyshev would have to use a loose one."""
        rng = np.random.default_rng([seed, 2])
        if operator.bounds is not None:
            if not operator.definite:
                check_bounds(operator, rng, self.budget)
            return True
        proven = operator.low > 0
        if proven and (self.options.method != "chebyshev" or _suits_chebyshev(operator)):
            return True
        return find_interval(operator, rng, self.budget) or proven

    def _estimates(self, results: Results) -> list[Estimate]:
        values, errors, method = results
        return [
            Estimate(float(value), float(error), method, self.budget.matvecs)
            for value, error in zip(values, errors, strict=True)
        ]

    def _require(self, results: Results, scale: Floats | float, obstacle: str) -> None:
        tolerances = self.options.tolerance(results[0], self.n, scale)
        for estimate, tolerance in zip(self._estimates(results), tolerances, strict=True):
            if not estimate.error <= tolerance:
                raise NotConvergedError(
                    f"the best result is {estimate.value:.8g} ± {estimate.error:.2g}, but an error "
                    f"of {tolerance:.2g} was asked for, and {obstacle}. You can also loosen rtol "
                    "or atol" + ("" if estimate.method == "exact" else ", or use method='exact'"),
                    estimate,
                )


def _mixed(estimated: Results, other: Results, share: float) -> Results:
    share = share * share * (3 - 2 * share)  # Its slope has no jumps either.
    values, errors = (1 - share) * np.array(estimated[:2]) + share * np.array(other[:2])
    return values, errors, estimated[2]


def _suits_chebyshev(operator: Operator) -> bool:
    """Its cheaper steps win on a sparse matrix, unless a few large eigenvalues stand apart."""
    return operator.is_sparse and operator.high <= max(4, 1e3 * operator.low)
