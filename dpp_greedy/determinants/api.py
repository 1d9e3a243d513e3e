"""The public calls."""

import contextlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from dpp_greedy.determinants.bounds import as_bounds
from dpp_greedy.determinants.estimate import Estimate
from dpp_greedy.determinants.job import Job
from dpp_greedy.determinants.matrices.reading import as_shiftable, is_linear_operator, read_matrix
from dpp_greedy.determinants.operators import NO_SHIFT, Floats
from dpp_greedy.determinants.tolerances import Options
from submodular.core.checks.arguments import Seed, as_generator
from submodular.core.checks.arrays import as_real_array, is_sparse, require_finite
from submodular.core.checks.cluster import is_dask_array
from submodular.core.gpu.runtime import running_on, uses_gpu
from submodular.core.kernels import Kernel, RBFKernel
from submodular.core.kernels.blocks import Array
from submodular.core.native.engine import either


def logdet(
    A: Array,
    *,
    method: str = "auto",
    rtol: float = 1e-3,
    atol: float | None = None,
    n_probes: int | None = None,
    degree: int | None = None,
    bounds: tuple[float, float] | None = None,
    max_matvecs: int | None = None,
    rng: Seed = None,
    device: str | None = None,
) -> Estimate:
    """Return log det A for a symmetric positive definite A, with a 95% error bar.

    The error covers truncation and rounding as well as sampling noise. The run ends when
    `error <= max(atol, rtol * abs(value))`. With a fixed seed the value is continuous in A.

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
    A: Array,
    B: Array,
    *,
    method: str = "auto",
    rtol: float = 1e-2,
    atol: float | None = None,
    n_probes: int | None = None,
    degree: int | None = None,
    bounds: tuple[float, float] | None = None,
    max_matvecs: int | None = None,
    rng: Seed = None,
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
    matrices: Iterable[Array],
    *,
    baseline: Array = None,
    method: str = "auto",
    rtol: float = 1e-3,
    atol: float | None = None,
    n_probes: int | None = None,
    degree: int | None = None,
    bounds: tuple[float, float] | None = None,
    max_matvecs: int | None = None,
    rng: Seed = None,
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


def logdet_path(
    A: Array,
    shifts: ArrayLike,
    *,
    method: str = "auto",
    rtol: float = 1e-3,
    atol: float | None = None,
    n_probes: int | None = None,
    degree: int | None = None,
    bounds: tuple[float, float] | None = None,
    max_matvecs: int | None = None,
    rng: Seed = None,
    device: str | None = None,
) -> list[Estimate]:
    """Return log det(A + t I) for each t in `shifts`, for about the products of the hardest one.

    A need only be symmetric, as long as every A + t I is positive definite. The options are
    those of `logdet`, and each result meets the tolerance. `bounds` holds the spectrum of A.

    Examples
    --------
    >>> [round(each.value, 3) for each in logdet_path([[0, 1], [1, 0]], [2, 3])]
    [1.099, 2.079]
    """
    shifts = as_real_array(shifts, "shifts").astype(np.float64)
    if shifts.ndim != 1:
        raise ValueError(f"shifts must be a 1-D list of numbers, got shape {shifts.shape}")
    require_finite(shifts, "shifts")
    if not len(shifts):
        return []
    least = float(shifts.min())
    if bounds is not None:
        bounds = as_bounds(bounds, least)
    options = Options(method, rtol, atol, n_probes, degree, bounds, max_matvecs)
    name = f"A {'+' if least > 0 else '-'} {abs(least):g} I" if least else "A"
    named = {name: as_shiftable(A, least)}
    return _run(named, np.eye(len(shifts)), options, rng, device, shifts)


def rehearse() -> None:
    """Reach the compiled code that sparse and dense matrices and distance kernels need."""
    from scipy.sparse import diags_array

    sparse = diags_array([-1.0, 3.0, -1.0], offsets=[-1, 0, 1], shape=(201, 201)).tocsr()
    kernel = RBFKernel(np.arange(20.0)[:, None], 1.0, ridge=1.0)
    for matrix in sparse, np.eye(3), kernel:
        for method in "exact", "chebyshev", "lanczos":
            logdet(matrix, method=method, rtol=0.1, rng=0)


def _run(
    named: dict[str, Array],
    signs: Floats,
    options: Options,
    rng: Seed,
    device: str | None,
    shifts: Floats = NO_SHIFT,
) -> list[Estimate]:
    generator, least = as_generator(rng), float(shifts.min())
    on_gpu, state = any(uses_gpu(device, a) for a in named.values()), generator.bit_generator.state

    def run() -> list[Estimate]:
        generator.bit_generator.state = state
        with contextlib.ExitStack() as stack:
            stack.enter_context(running_on(None) if on_gpu else contextlib.nullcontext())
            first, *_ = matrices = [
                read_matrix(a, name, on_gpu, least) for name, a in named.items()
            ]
            for matrix in matrices:
                stack.enter_context(matrix.scope())
                stack.callback(vars(matrix).pop, "plan", None)  # A cycle would keep its memory.
                matrix.shifts = shifts - least
                if matrix.n != first.n:
                    raise ValueError(
                        f"shared probes need matrices of one size, but {first.name} has "
                        f"{first.n} rows and {matrix.name} has {matrix.n}"
                    )
            if on_gpu and len({matrix.device.id for matrix in matrices}) > 1:
                raise ValueError("shared probes need every matrix on one GPU")
            return Job(matrices, signs, options, generator).run()

    # A start that is abandoned must not have called the caller's code, or used a cluster.
    if on_gpu or any(map(_calls_out, named.values())):
        return run()
    return either(run, run, sum(map(_seconds_on_arrays, named.values())), rehearse)


def _calls_out(data: object) -> bool:
    return is_linear_operator(data) or is_dask_array(data) or getattr(data, "reads_by_row", False)


def _seconds_on_arrays(data: Array) -> float:
    """Return roughly what it costs to check the entries, or to work them out, with NumPy."""
    if isinstance(data, Kernel):
        return data.n * min(data.n, 1000) * (100 + data.entry_cost) / 2e10
    return data.nnz / 3e6 if is_sparse(data) else getattr(data, "nbytes", 0) / 8e8
