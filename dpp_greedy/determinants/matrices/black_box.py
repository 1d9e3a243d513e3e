"""A SciPy `LinearOperator`, known only through its products."""

from typing import TYPE_CHECKING

import numpy as np

from dpp_greedy.determinants.matrices.base import Matrix, Plan, precision_of
from dpp_greedy.determinants.matrices.dense import factorise_array, factorising_cost
from dpp_greedy.determinants.operators import Floats
from submodular.core.checks.arrays import as_real_array
from submodular.core.checks.cluster import current_client, is_dask_array

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

_COLUMNS_PER_PRODUCT = 256


class BlackBox(Matrix):
    """The operator plus `shift` · I. While a Dask client is current, it may be using that."""

    is_opaque = True

    def __init__(self, operator: "LinearOperator", name: str, shift: float = 0.0) -> None:
        from scipy.sparse.linalg import LinearOperator

        super().__init__(name, int(operator.shape[0]), precision_of(np.dtype(operator.dtype), name))
        self._operator, self._shift = operator, shift
        self.costs, self.factorising_matvecs = (0.0, 4.0 * self.n), self.n
        self.may_be_remote = current_client() is not None
        # SciPy's fallback would pass (n, 1) columns, which `lambda v: d * v` makes n × n.
        self._takes_blocks = type(operator)._matmat is not LinearOperator._matmat and (
            getattr(operator, "_CustomLinearOperator__matmat_impl", True) is not None
        )

    def product(self, block: Floats) -> Floats:
        # It gets copies, since a solver may be set to overwrite its argument.
        with np.errstate(invalid="ignore"):  # Callers raise a clearer error for what is not finite.
            if self._takes_blocks:
                image = self._operator.matmat(block.copy())
            else:
                image = self._by_columns(block)
        image = as_real_array(image, f"a product with {self.name}")
        if image.shape != block.shape:
            raise ValueError(f"{self.name} maps shape {block.shape} to shape {image.shape}")
        return image + self._shift * block if self._shift else image.astype(np.float64, copy=False)

    def _by_columns(self, block: Floats) -> Floats:
        # The public method would compute each lazy Dask result in a round trip of its own.
        matvec = self._operator._matvec if self.may_be_remote else self._operator.matvec
        # Copied at once, since an operator may return the same buffer every time.
        images = [v if is_dask_array(v) else np.array(v) for v in map(matvec, block.T.copy())]
        if self.may_be_remote:
            import dask

            images = [np.ravel(image) for image in dask.compute(*images)]
        return np.array(images).T

    def _plan(self) -> Plan:
        cost = factorising_cost(self.n, self.shifts) + self.n * self.costs[1]
        return Plan(cost, (13.0 if len(self.shifts) == 1 else 32.0) * self.n**2, self._factorise)

    def _factorise(self) -> Floats:
        matrix = np.empty((self.n, self.n), order="F")
        for start in range(0, self.n, _COLUMNS_PER_PRODUCT):
            width = min(_COLUMNS_PER_PRODUCT, self.n - start)
            matrix[:, start : start + width] = self.product(np.eye(self.n, width, -start))
        return factorise_array(matrix, self.name, self.precision, self.shifts)
