"""What `logdet` asks of a matrix. Nothing outside this folder tests a matrix's class."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from types import ModuleType

import numpy as np

from dpp_greedy.determinants.cholesky import Factorise, log_dets
from dpp_greedy.determinants.operators import LANES, NO_SHIFT, Floats, Operator
from submodular.core.checks.arrays import to_host
from submodular.core.gpu.runtime import free_gpu_memory, require_gpu_memory
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Array
from submodular.core.memory import fits_in_memory, require_memory


class Plan:
    """A factorisation. Until it `is_complete`, `cost` and `memory` are only lower bounds."""

    is_complete = True

    def __init__(self, cost: float, memory: float, run: Callable[[], Floats]) -> None:
        self.cost, self.memory, self._run = cost, memory, run

    def run(self) -> Floats:
        """Return the log dets, one for each shift, above their rounding errors."""
        return self._run()

    def step(self) -> None:
        """Do some milliseconds of planning."""


class Matrix(ABC):
    """A checked symmetric matrix A, which stands for A + tI at each t in `shifts`."""

    xp: ModuleType = np
    operator_type = Operator
    shifts = NO_SHIFT
    diagonal: Array = None  # None if it is not known
    costs: tuple[float, float]  # of a product: for each block, and for each vector in it
    ridged: Kernel | None = None  # A as a dense kernel, if its ridge stands clear of rounding
    device: Array = None  # CuPy's
    is_sparse = False
    is_opaque = False  # Only products can show that it is symmetric.
    may_be_remote = False  # A product may be a round trip to a cluster, whose cost is unknown.
    factorising_matvecs = 0  # the products that it takes to write it out
    remedy = "use method='auto' or 'lanczos' to estimate"

    def __init__(self, name: str, n: int, precision: float) -> None:
        self.name, self.n, self.precision = name, n, precision

    @abstractmethod
    def product(self, block: Array) -> Array:
        """Return A times an (n, m) block."""

    @abstractmethod
    def _plan(self) -> Plan: ...

    def new_operator(self, scale: Array) -> Operator:
        """Return S A S for the diagonal S."""
        operator = self.operator_type(self.name, self.n, *self.costs)
        if bool(scale.min() == scale.max()):
            operator.product, operator.gain = self.product, float(scale[0]) ** 2
        else:
            operator.product = lambda block: scale[:, None] * self.product(scale[:, None] * block)
        return operator

    def survey(self, operator: Operator, scale: Array, centres: Array) -> None:  # noqa: B027
        """Tell that operator what is known of its spectrum. `centres` is its diagonal, unless 1."""

    def scope(self) -> AbstractContextManager[object]:
        """Return the context within which it may be used."""
        return nullcontext()

    @property
    def least_memory(self) -> float:
        """The bytes that an estimator needs."""
        return 40.0 * LANES * self.n

    @cached_property
    def plan(self) -> Plan:
        return self._plan()

    def factorising_cost(self, limit: float) -> float:
        """Return the cost or a lower bound above `limit`, and infinity if it is not practical."""
        plan = self.plan
        while plan.cost <= limit:
            if self.may_be_remote or not self.fits(plan.memory):
                return math.inf
            if plan.is_complete:
                break
            plan.step()
        return plan.cost

    def factorise(self) -> Floats:
        plan, what = self.plan, f"factorising {self.name}"
        while not plan.is_complete:
            self._require_for_plan(plan.memory, f"even a part of {what}", self.remedy)
            plan.step()
        self._require_for_plan(plan.memory, what, self.remedy)
        return plan.run()

    def log_dets(self, factorise: Factorise, row_length: int) -> Floats:
        diagonal = to_host(self.diagonal)
        return log_dets(factorise, diagonal, self.shifts, self.name, self.precision, row_length)

    def fits(self, size: float) -> bool:
        return fits_in_memory(size) if self.xp is np else size <= free_gpu_memory()

    def require(self, size: float, what: str, remedy: str) -> None:
        (require_memory if self.xp is np else require_gpu_memory)(size, what, remedy)

    _require_for_plan = require


def precision_of(dtype: np.dtype[np.generic], name: str) -> float:
    if dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, got dtype {dtype}")
    return float(np.finfo(dtype.name if dtype.kind == "f" else "float64").eps)
