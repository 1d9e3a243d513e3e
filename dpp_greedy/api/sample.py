"""`sample` and `marginals`: random sets from a determinantal point process."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_greedy.sampling.process import Process
from submodular.core.checks.arguments import as_count, as_generator
from submodular.core.constraints import parse_constraints
from submodular.core.kernels import Kernel
from submodular.core.kernels.matrices import as_kernel
from submodular.core.selection import Selection


def sample(
    L: ArrayLike | Kernel,
    k: int | None = None,
    *,
    size: int | None = None,
    rng: int | np.random.Generator | None = None,
    given: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    progress: bool | None = None,
) -> Selection | list[Selection]:
    """Draw a set S exactly, with probability proportional to det L_S.

    L is decomposed once a call: in O(n · d²) time for a linear or cosine kernel on d features, and
    otherwise in O(n³) time and O(n²) memory. Each draw then reads only a few of the rows.

    Parameters
    ----------
    L : (n, n) array, sparse matrix or kernel object
        A positive semidefinite kernel.
    k : int, optional
        Draw only sets of k items, as a k-DPP does. A k above L's rank is lowered to it, and the
        stop reason is then "rank". Without k, the size is random.
    size : int, optional
        Return a list of so many independent draws.
    rng : int or Generator, optional
        The seed.
    given : list of int, optional
        Condition on these being in the set. They are neither returned nor counted in k.
    exclude : list of int, optional
        Condition on these being absent.
    progress : bool, optional
        As for `select`.

    References
    ----------
    Barthelmé, Tremblay and Amblard (2022), "A faster sampler for discrete determinantal point
    processes".

    Examples
    --------
    >>> sorted(sample([[1, 1, 0], [1, 1, 0], [0, 0, 1]], 2, exclude=[0]))
    [1, 2]
    """
    count, generator = 1 if size is None else as_count(size, "size"), as_generator(rng)
    kernel = _on_host(L, "sample")
    process = Process(kernel, parse_constraints(kernel.n, k, given, exclude))
    draws = process.draws(count, generator, progress)
    return draws[0] if size is None else draws


def marginals(
    L: ArrayLike | Kernel, *, given: ArrayLike | None = None, exclude: ArrayLike | None = None
) -> NDArray[np.float64]:
    """Return each item's probability of being in `sample(L)`: the diagonal of L (L + I)⁻¹.

    The arguments and the cost are `sample`'s. A given item has 1, and an excluded one 0.

    Examples
    --------
    >>> marginals([[1, 0], [0, 3]])
    array([0.5 , 0.75])
    """
    kernel = _on_host(L, "marginals")
    constraints = parse_constraints(kernel.n, None, given, exclude)
    process, chances = Process(kernel, constraints), np.zeros(kernel.n)
    chances[process.items], chances[constraints.given] = process.marginals(), 1
    return chances


def _on_host(L: ArrayLike | Kernel, verb: str) -> Kernel:
    kernel = as_kernel(L)
    if kernel.is_cuda:
        raise RuntimeError(f"{verb} has no GPU path; build L from host data")
    return kernel
