"""Log-determinants beside imate and dense Cholesky.

python -m benchmarks.logdet grid | kernel | path | coverage
"""

import json
import sys
import time
import warnings

import numpy as np
import scipy.sparse as sp
from scipy.io import mmread
from scipy.linalg import eigvalsh_tridiagonal
from scipy.sparse.linalg import aslinearoperator

import dpp_greedy as dg
from benchmarks.harness import best_time, data_folder, format_seconds, print_header, print_row


def diffusion(side, spread="uniform", shift=0.1):
    """A 2-D grid with varying coefficients. As a Kronecker sum, its spectrum is known."""
    rng, lines, spectra = np.random.default_rng(0), [], []
    for _ in range(2):
        links = (
            rng.uniform(0.5, 1.5, side + 1) if spread == "uniform" else rng.lognormal(size=side + 1)
        )
        diagonal, beside = links[1:] + links[:-1], -links[1:-1]
        lines.append(sp.diags_array([beside, diagonal, beside], offsets=[-1, 0, 1]))
        spectra.append(eigvalsh_tridiagonal(diagonal, beside))
    matrix = sp.csr_matrix(sp.kronsum(*lines) + shift * sp.eye_array(side**2))
    return matrix, np.log(np.add.outer(*spectra) + shift).sum()


def ours(matrix, seed, **options):
    estimate = dg.logdet(matrix, rng=seed, **options)
    return estimate.value, estimate.error


def imate_slq(matrix, seed):
    import imate

    with warnings.catch_warnings(action="ignore"):
        value, info = imate.logdet(matrix, method="slq", seed=seed, return_info=True)
    return value, info["error"]["absolute_error"]


def over_seeds(run, matrix, truth, seeds, **options):
    """Return the median time, the measured and the stated error, and how often that held."""
    time.sleep(0.2)
    seconds, results = [], []
    for seed in range(seeds):
        start = time.perf_counter()
        results.append(run(matrix, seed, **options))
        seconds.append(time.perf_counter() - start)
    values, errors = np.transpose(results)
    rms_error = np.sqrt(np.mean((values - truth) ** 2))
    return [
        format_seconds(np.median(seconds)),
        *(f"{float(f'{size:.3g}'):,g}" for size in (rms_error, np.median(errors))),
        f"{np.sum(np.abs(values - truth) <= errors)}/{seeds}",
    ]


def grid():
    print_header("1,000,000 rows", "solver", "median time", "RMS error", "stated", "covered")
    for spread in "uniform", "lognormal":
        matrix, truth = diffusion(1000, spread)
        for name, run in ("dg.logdet", ours), ("imate", imate_slq):
            print_row([spread, name, *over_seeds(run, matrix, truth, 5)])


def kernel(n=20_000):
    """The dense side is LAPACK in panels: one threaded call of this size can crash OpenBLAS."""
    print_header(
        "RBF + 0.01 I", "dense Cholesky", "dg.logdet", "log det", "error", "stated", "matvecs"
    )
    for dimension, length_scale in (2, 0.1), (8, 0.7):
        points = np.random.default_rng(0).random((n, dimension))
        matrix = dg.RBFKernel(points, length_scale, ridge=0.01)
        dg.logdet(dg.RBFKernel(points[:500], ridge=0.01), method="lanczos")  # To compile.
        start = time.perf_counter()
        estimate = dg.logdet(matrix, rng=0)
        middle = time.perf_counter()
        truth = dg.logdet(matrix, method="exact").value
        times = map(format_seconds, [time.perf_counter() - middle, middle - start])
        errors = f"{abs(estimate.value - truth):.2g}", f"{estimate.error:.2g}"
        name = f"{dimension}-D, length {length_scale}"
        print_row([name, *times, f"{truth:.0f}", *errors, estimate.matvecs])


def coverage():
    folder = data_folder() / "matrices"
    truths = json.loads((folder / "reference.json").read_text())
    print_header("matrix", "solver", "RMS error", "stated", "covered")
    for path in sorted(folder.glob("*.mtx")):
        matrix, truth = (
            sp.csr_matrix(mmread(path, spmatrix=False)),
            truths[path.name]["logdet_cholesky"],
        )
        for name, run, given, options in [
            ("defaults", ours, matrix, {}),
            ("chebyshev", ours, matrix, {"method": "chebyshev"}),
            ("operator, lanczos", ours, aslinearoperator(matrix), {"method": "lanczos"}),
            ("imate", imate_slq, matrix, {}),
        ]:
            print_row([path.stem, name, *over_seeds(run, given, truth, 20, **options)[1:]])


def path(side=700):
    """Time log det(I − ρW) on a grid at 40 values of ρ, for the same errors."""
    line = sp.diags_array([0.25, 0.25], offsets=[-1, 1], shape=(side, side))
    W, rhos, n = sp.csr_array(sp.kronsum(line, line)), np.linspace(0.05, 0.95, 40), side**2
    halves = np.cos(np.pi * np.arange(1, side + 1) / (side + 1)) / 2
    truths = [np.log(1 / rho - np.add.outer(halves, halves)).sum() for rho in rhos]
    shifted = [sp.eye_array(n) / rho - W for rho in rhos]
    print_header(f"{n:,} rows, 40 shifts", "time", "worst error", "covered")
    for name, run in [
        ("`logdet_path`", lambda: dg.logdet_path(-W, 1 / rhos, rng=0)),
        ("40 calls of `logdet`", lambda: [dg.logdet(each, rng=0) for each in shifted]),
    ]:
        seconds, estimates = best_time(run, 0.3)
        misses = np.abs([each.value for each in estimates] - np.array(truths))
        covered = (misses <= [each.error for each in estimates]).sum()
        print_row([name, format_seconds(seconds), f"{misses.max():.3g}", f"{covered}/40"])


if __name__ == "__main__":
    {part.__name__: part for part in (grid, kernel, path, coverage)}[sys.argv[1]]()
