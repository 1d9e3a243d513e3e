"""Choose between factorising and the two estimators, and run the choice."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.determinants.budget import Budget, FactoriseInstead
from dpp_greedy.determinants.estimate import Estimate, NotConvergedError
from dpp_greedy.determinants.exact import Exact
from dpp_greedy.determinants.inputs import BlackBox, Source, sparse_matrix
from dpp_greedy.determinants.operators import LANES, Operator
from dpp_greedy.determinants.preconditioning import Preconditioner, can_precondition
from dpp_greedy.determinants.products import product_costs
from dpp_greedy.determinants.sampling import Sampler
from dpp_greedy.determinants.scaling import check_within, scaled_operator
from dpp_greedy.determinants.spectrum import check_bounds, find_interval
from dpp_greedy.determinants.tolerances import Options
from submodular.core.kernels import CallableKernel
from submodular.core.memory import require_memory

# In the rough nanoseconds of `operators`. Nobody would trade exactness to save the first, and
# "auto" does not start a factorisation that takes longer than the second.
_NEGLIGIBLE_COST, _MOST_COST = 5e7, 6e11
# An estimate from an unknown interval seldom takes fewer block products than this.
_TYPICAL_PRODUCTS = 100


class Job:
    """One call's matrices, and the results `signs @ [log det of each]` that it asks for."""

    exact_type, preconditioner_type = Exact, Preconditioner

    def __init__(
        self,
        sources: dict[str, Source],
        signs: NDArray[np.float64],
        options: Options,
        rng: np.random.Generator,
    ) -> None:
        self.sources, self.signs, self.options = sources, signs, options
        (first, reference), *others = sources.items()
        self.n = reference.n
        for name, source in others:
            if source.n != self.n:
                raise ValueError(
                    f"shared probes need matrices of one size, but {first} has {self.n} rows "
                    f"and {name} has {source.n}"
                )
        self.rng = rng
        self.budget = Budget(options.max_matvecs)
        self.exact = [self.exact_type(source, name) for name, source in sources.items()]

    def run(self) -> list[Estimate]:
        options = self.options
        if self.n == 0:
            return self._estimates(np.zeros(len(self.signs)), np.zeros(len(self.signs)), "exact")
        if options.method == "exact":
            return self._factorise()
        if options.method != "auto" or options.n_probes or options.degree:
            return self._estimate()
        if not self._factorising_beats(self._least_cost_of_estimating()):
            self.budget.factorising_beats = self._factorising_beats
            try:
                return self._estimate()
            except FactoriseInstead:
                pass
            finally:  # A cycle would keep the matrices until the next garbage collection.
                self.budget.factorising_beats = None
        return self._factorise()

    def _least_cost_of_estimating(self) -> float:
        cost = _NEGLIGIBLE_COST
        for source in self.sources.values():
            if not self._is_sparse(source):
                block_cost, vector_cost = product_costs(source)
                products = 1 if can_precondition(source) else _TYPICAL_PRODUCTS
                cost += products * (block_cost + LANES * vector_cost)
        return cost

    def _factorising_beats(self, cost: float) -> bool:
        cost, limit = min(cost, _MOST_COST), self.options.max_matvecs
        if limit is not None and sum(e.matvecs for e in self.exact) > limit - self.budget.matvecs:
            return False
        cost -= sum(exact.plan.cost for exact in self.exact)
        for exact in self.exact:  # Each may plan only with what the others' least costs leave.
            cost += exact.plan.cost
            cost -= exact.cost(cost)
            if cost < 0:
                return False
        return True

    def _factorise(self) -> list[Estimate]:
        values, errors = np.array([exact.run() for exact in self.exact]).T
        for (name, source), value in zip(self.sources.items(), values, strict=True):
            if self.options.bounds is not None:
                diagonal = np.empty(0) if isinstance(source, BlackBox) else source.diagonal()
                check_within(self.options.bounds, np.append(diagonal, np.exp(value / self.n)), name)
        values, errors = self.signs @ values, np.abs(self.signs) @ errors
        self.budget.matvecs += sum(exact.matvecs for exact in self.exact)
        estimates = self._estimates(values, errors, "exact")
        # Nothing does better than this, so the default atol gives way to it.
        if self.options.atol is not None:
            tolerance = self.options.tolerance(values, self.n)
            _require(estimates, tolerance, "rounding errors are larger than that")
        return estimates

    def _estimate(self) -> list[Estimate]:
        options, budget = self.options, self.budget
        self._require_room(f"estimating with {self.n:,} rows")
        operators = self._operators()
        budget.set_default_limit(operators, self._may_be_remote())

        offsets, radii = np.array([(each.offset, each.radius) for each in operators]).T
        if options.method == "auto" and not (options.n_probes or options.degree):
            values, errors = self.signs @ offsets, np.where(self.signs, radii, 0).sum(axis=1)
            if (errors <= options.tolerance(values, self.n)).all():
                return self._estimates(values, errors, "lanczos")

        definite = min(self._has_interval(operator) for operator in operators)
        if options.bounds is None:  # With one interval, close matrices share their bias too.
            low, high = min(op.low for op in operators), max(op.high for op in operators)
            for operator in operators:
                operator.low, operator.high = low, high
        method = options.method if definite else "lanczos"
        if method == "auto":
            method = "chebyshev" if all(map(_suits_chebyshev, operators)) else "lanczos"
        sampler = Sampler(operators, self.signs, method, options, self.rng, budget)
        summary = sampler.run() if definite else sampler.glance()
        estimates = self._estimates(summary.value, summary.error, method)
        if sampler.obstacle:
            budget.weigh(np.inf)  # Any factorisation that is possible is now the better way.
            tolerance = options.tolerance(summary.value, self.n, summary.scale)
            _require(estimates, tolerance, sampler.obstacle)
        return estimates

    def _is_sparse(self, source: Source) -> bool:
        return sparse_matrix(source) is not None

    def _require_room(self, what: str) -> None:
        require_memory(sum(map(_least_memory, self.sources.values())), what, "free some memory")

    def _scaled(self, source: Source, name: str, seed: int) -> Operator:
        probed = any(isinstance(each, BlackBox) for each in self.sources.values())
        return scaled_operator(source, name, self.options.bounds, probed, seed, self.budget)

    def _may_be_remote(self) -> bool:
        return any(isinstance(s, BlackBox) and s.may_be_remote for s in self.sources.values())

    def _operators(self) -> list[Operator]:
        """Treat every matrix alike, or close ones would no longer share their noise."""
        sources, options, budget = self.sources, self.options, self.budget
        seed = int(self.rng.integers(2**63))
        if options.bounds is None and all(map(can_precondition, sources.values())):
            for name, source in sources.items():
                if isinstance(source, CallableKernel):
                    scaled_operator(source, name, None, False, seed, budget)  # For its checks.
            # A difference's size is not known from one of its terms.
            share = 0.0 if (self.signs < 0).any() else 1.0
            return self.preconditioner_type().operators(
                sources,
                lambda value: options.tolerance(share * value, self.n) / (2 - share),
                budget,
            )
        operators = [self._scaled(source, name, seed) for name, source in sources.items()]
        known = min(len(operator.traces) for operator in operators)
        for operator in operators:
            operator.traces = operator.traces[:known]
        return operators

    def _has_interval(self, operator: Operator) -> bool:
        """Find an interval if there is none, or if Chebyshev would have to use a loose one."""
        if operator.bounds is not None:
            if not operator.definite:
                check_bounds(operator, self.rng, self.budget)
            return True
        proven = operator.low > 0
        fits = self.options.method != "chebyshev" or _suits_chebyshev(operator)
        if proven and fits:
            return True
        return find_interval(operator, self.rng, self.budget) or proven

    def _estimates(self, values: Any, errors: Any, method: str) -> list[Estimate]:
        return [
            Estimate(float(value), float(error), method, self.budget.matvecs)
            for value, error in zip(values, errors, strict=True)
        ]


def _least_memory(source: Source) -> float:
    """A sparse matrix needs two blocks and its entries in float32; others make new blocks."""
    matrix = sparse_matrix(source)
    return 40.0 * LANES * source.n if matrix is None else 12.5 * LANES * source.n + 4 * matrix.nnz


def _suits_chebyshev(operator: Operator) -> bool:
    """Its cheaper steps win on a sparse matrix, unless a few large eigenvalues stand apart."""
    return operator.is_sparse and operator.high <= max(4, 1e3 * operator.low)


def _require(estimates: list[Estimate], tolerances: Any, obstacle: str) -> None:
    for estimate, tolerance in zip(estimates, tolerances, strict=True):
        if not estimate.error <= tolerance:
            raise NotConvergedError(
                f"the best result is {estimate.value:.8g} ± {estimate.error:.2g}, but an error of "
                f"{tolerance:.2g} was asked for, and {obstacle}. You can also loosen rtol or atol"
                + ("" if estimate.method == "exact" else ", or use method='exact'"),
                estimate,
            )
