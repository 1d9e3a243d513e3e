"""Turn the arguments of `select` and `cover` into a kernel."""

from collections.abc import Callable

from numpy.typing import ArrayLike

from submodular.core.checks.arguments import as_choice, as_number
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.blocks import Matrix, stored_rows
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.matrices import MatrixKernel
from submodular.core.kernels.precomputed import RadialMatrixKernel
from submodular.core.kernels.profiles import PROFILES
from submodular.core.kernels.scales import (
    Purpose,
    Readable,
    as_readable,
    column_scales,
    looks_like_embeddings,
    radial_similarity,
)
from submodular.core.kernels.similarities import Cosine, Linear, Similarity
from submodular.core.kernels.tanimoto import tanimoto_for

_WITHOUT_LENGTH: dict[str, Callable[[Readable], Similarity]] = {
    "cosine": lambda rows: Cosine(),
    "linear": lambda rows: Linear(),
    "tanimoto": tanimoto_for,
}
KERNEL_NAMES = ("auto", *_WITHOUT_LENGTH, *PROFILES, "precomputed")
METRICS = ("euclidean", "haversine", "precomputed")


def build_kernel(
    X: Matrix | Kernel,
    kernel: str = "auto",
    *,
    length_scale: ArrayLike | None = None,
    metric: str = "euclidean",
    quality: ArrayLike | None = None,
    ridge: float | None = None,
    default_ridge: float = 0.0,
    k: int | None = None,
    purpose: Purpose = "select",
) -> Kernel:
    """Return a kernel object as it is, or the kernel that the options ask for on a matrix.

    The ridge is a share of the mean diagonal. A default length scale suits `k` picks, given
    items included, and without `k` it is the median distance.
    """
    named = None if _is(kernel, "auto") else kernel
    measured = None if _is(metric, "euclidean") else metric
    if isinstance(X, Kernel):
        options = {"length_scale": length_scale, "quality": quality, "ridge": ridge}
        _refuse("a kernel object, which has its own", kernel=named, metric=measured, **options)
        return X
    built: Kernel
    if _is(kernel, "precomputed"):
        _refuse("kernel='precomputed'", length_scale=length_scale, metric=measured)
        built = MatrixKernel(X, quality=quality, name="X")
    elif _is(metric, "precomputed"):
        name = _checked_name(kernel, length_scale, metric)
        built = RadialMatrixKernel(X, name, length_scale, k, purpose, quality)
    else:
        rows = stored_rows(X, "X")
        similarity = choose_similarity(
            rows, kernel, length_scale=length_scale, metric=metric, k=k, purpose=purpose
        )
        built = FeatureKernel(rows, similarity, quality=quality)
    unit = 1.0 if built.is_normalised or not built.n else float(built.base_diagonal.mean()) or 1.0
    built.ridge = unit * as_number(default_ridge if ridge is None else ridge, "ridge", minimum=0)
    return built


def choose_similarity(
    rows: Readable | Matrix,
    kernel: str = "auto",
    *,
    length_scale: ArrayLike | None = None,
    metric: str = "euclidean",
    k: int | None = None,
    purpose: Purpose = "select",
) -> Similarity:
    """Return the similarity that `build_kernel` would use. It reads a fixed sample of the rows."""
    name, rows = _checked_name(kernel, length_scale, metric), as_readable(rows)
    if "precomputed" in (name, metric):
        raise ValueError("'precomputed' needs a square matrix that is in memory or on a GPU")
    if name in _WITHOUT_LENGTH:
        return _WITHOUT_LENGTH[name](rows)
    if name != "auto":
        return radial_similarity(rows, name, length_scale, metric, k, purpose)
    if looks_like_embeddings(rows):
        return Cosine()
    scales = column_scales(rows)
    units = 1.0 if (scales == 1).all() else scales
    return radial_similarity(rows, "rbf", None, metric, k, purpose, units)


def _checked_name(kernel: str, length_scale: object, metric: str) -> str:
    """Return the kernel's name, which is "rbf" for "auto" beside an option of radial kernels."""
    if _is(kernel, "euclidean") or _is(kernel, "haversine"):
        raise ValueError(
            f"kernel={kernel!r} names a distance; pass kernel='rbf' with metric={kernel!r}"
        )
    if _is(metric, "cosine") or _is(metric, "tanimoto"):
        raise ValueError(f"metric={metric!r} names a similarity; pass kernel={metric!r}")
    as_choice(kernel, "kernel", ("auto", *_WITHOUT_LENGTH, *PROFILES, "precomputed"))
    if as_choice(metric, "metric", METRICS) == "euclidean" and length_scale is None:
        return kernel
    if kernel in _WITHOUT_LENGTH:
        option = "metric" if length_scale is None else "length_scale"
        raise ValueError(f"{option} applies to 'rbf' and Matérn kernels, not to {kernel!r}")
    return "rbf" if kernel == "auto" else kernel


def _is(value: object, name: str) -> bool:
    return isinstance(value, str) and value == name


def _refuse(situation: str, **options: object) -> None:
    for name, option in options.items():
        if option is not None:
            raise ValueError(f"{name} does not apply to {situation}")
