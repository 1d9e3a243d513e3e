"""The public calls."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from dpp_greedy.determinants.bands import DaskKernel
from dpp_greedy.determinants.dispatch import Job
from dpp_greedy.determinants.estimate import Estimate
from dpp_greedy.determinants.gpu.job import run_on_gpu
from dpp_greedy.determinants.inputs import read_matrix
from dpp_greedy.determinants.tolerances import Options
from submodular.core.checks.arrays import to_host
from submodular.core.gpu.runtime import uses_gpu
from submodular.core.kernels.gpu import GpuKernel


def logdet(
    A: Any,
    *,
    method: str = "auto",
    rtol: float = 1e-3,
    atol: float | None = None,
    n_probes: int | None = None,
    degree: int | None = None,
    bounds: tuple[float, float] | None = None,
    max_matvecs: int | None = None,
    rng: Any = None,
    device: str | None = None,
) -> Estimate:
    """Return log det A for a symmetric positive definite A, with a 95% error bar.

    The error covers truncation and rounding as well as sampling noise. The run ends when
    `error <= max(atol, rtol * abs(value))`.

    Parameters
    ----------
    A : (n, n) array, sparse matrix, Dask array, LinearOperator or kernel object
    method : {"auto", "exact", "chebyshev", "lanczos"}
        "auto" factorises whenever that is the cheaper way. The two estimators need only products
        with A, and O(n) memory beyond a kernel's preconditioner.
    rtol, atol : float
        The tolerances. By default atol is rtol times the part of Σ log λ that cancels, so that a
        log det near 0 converges too.
    n_probes : int, optional
        The number of random probes. By default they are added until the error is met.
    degree : int, optional
        The Chebyshev degree, at half as many products per probe, or the number of Lanczos steps.
        With both `n_probes` and `degree` the work is fixed, and the tolerances are not enforced.
    bounds : (low, high), optional
        A known interval around A's spectrum, for the estimators. A is then neither scaled nor
        preconditioned. It is still checked for being singular, even when the work is fixed.
    max_matvecs : int, optional
        The work limit, checked between blocks of products. By default it is 20,000 products for
        each matrix, or more when they are cheap.
    rng : int or numpy.random.Generator, optional
    device : {"cpu", "cuda"}, optional
        By default, where the matrix is. The GPU takes dense and sparse matrices, and kernels on
        dense features. It draws other probes from a seed than the CPU does.

    Returns
    -------
    Estimate

    Raises
    ------
    ValueError
        If A is singular, indefinite, not symmetric or not finite, or its spectrum is seen to
        leave `bounds`. The message says which.
    NotConvergedError
        If the tolerance is out of reach. It carries the best estimate.
    RuntimeError
        If the GPU is asked for, and there is none or it cannot take this kind of matrix.

    Examples
    --------
    >>> from scipy.sparse import diags_array
    >>> A = diags_array([-1.0, 3.0, -1.0], offsets=[-1, 0, 1], shape=(1000, 1000))
    >>> exact = logdet(A)
    >>> round(exact.value, 3), exact.method
    (962.581, 'exact')
    >>> estimate = logdet(A, method="chebyshev", rng=0)
    >>> abs(estimate.value - exact.value) < estimate.error < 1
    True
    """
    options = Options(method, rtol, atol, n_probes, degree, bounds, max_matvecs)
    return _run({"A": A}, np.ones((1, 1)), options, rng, device)[0]


def logdet_difference(
    A: Any,
    B: Any,
    *,
    method: str = "auto",
    rtol: float = 1e-2,
    atol: float | None = None,
    n_probes: int | None = None,
    degree: int | None = None,
    bounds: tuple[float, float] | None = None,
    max_matvecs: int | None = None,
    rng: Any = None,
    device: str | None = None,
) -> Estimate:
    """Return log det A − log det B, with the same probes for both.

    The noise then shrinks with ‖A − B‖ (see `difference_variance_bound`), where that of two
    separate estimates would not. The options are those of `logdet`, and `bounds` must hold both
    spectra. By default atol is 10 · rtol times the standard deviation of one probe's result.

    Examples
    --------
    >>> from scipy.sparse import diags_array
    >>> A = diags_array([-1.0, 3.0, -1.0], offsets=[-1, 0, 1], shape=(1000, 1000))
    >>> change = logdet_difference(A + 1e-6 * np.eye(1000), A, method="lanczos", rng=0)
    >>> f"{change.value:.1e}"
    '4.5e-04'
    """
    options = Options(method, rtol, atol, n_probes, degree, bounds, max_matvecs)
    return _run({"A": A, "B": B}, np.array([[1.0, -1.0]]), options, rng, device)[0]


def logdet_many(
    matrices: Iterable[Any],
    *,
    baseline: Any = None,
    method: str = "auto",
    rtol: float = 1e-3,
    atol: float | None = None,
    n_probes: int | None = None,
    degree: int | None = None,
    bounds: tuple[float, float] | None = None,
    max_matvecs: int | None = None,
    rng: Any = None,
    device: str | None = None,
) -> list[Estimate]:
    """Return the log det of several matrices of one size, with the same probes for all.

    Close matrices then err together, so their order is far more certain than their error bars.
    With a `baseline` matrix, each result is the log det minus the baseline's, and its error bar
    is that of the difference. The other options are those of `logdet`.

    Examples
    --------
    >>> [round(estimate.value, 3) for estimate in logdet_many([np.eye(3), 2 * np.eye(3)])]
    [0.0, 2.079]
    """
    options = Options(method, rtol, atol, n_probes, degree, bounds, max_matvecs)
    if len(getattr(matrices, "shape", ())) == 2 or not isinstance(matrices, Iterable):
        raise TypeError("matrices must be a list of matrices; for a single one use logdet")
    named = {f"matrices[{index}]": matrix for index, matrix in enumerate(matrices)}
    if not named:
        return []
    signs = np.eye(len(named))
    if baseline is not None:
        named["baseline"], signs = baseline, np.hstack([signs, np.full((len(signs), 1), -1)])
    return _run(named, signs, options, rng, device)


def _on_host(matrix: Any, name: str) -> Any:
    if isinstance(matrix, GpuKernel):
        raise ValueError(
            f"{name} was built on a GPU; for device='cpu', build it from data on the host"
        )
    return to_host(matrix)


def _run(
    matrices: dict[str, Any], signs: Any, options: Options, rng: Any, device: str | None
) -> list[Estimate]:
    rng = np.random.default_rng(rng)
    if any(uses_gpu(device, matrix) for matrix in matrices.values()):
        return run_on_gpu(matrices, signs, options, rng)
    with contextlib.ExitStack() as stack:
        sources = {
            name: read_matrix(_on_host(matrix, name), name) for name, matrix in matrices.items()
        }
        for source in sources.values():
            if isinstance(source, DaskKernel):  # A traceback would keep the workers' memory.
                stack.callback(source.bands.clear)
        return Job(sources, signs, options, rng).run()
