"""Turn the arguments of `select` and `cover` into a kernel."""

from typing import Literal

from numpy.typing import ArrayLike

from submodular.core.checks.arguments import as_choice, as_number
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.blocks import Matrix, stored_rows
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.matrices import MatrixKernel
from submodular.core.kernels.profiles import PROFILES
from submodular.core.kernels.scales import Readable, radial_similarity
from submodular.core.kernels.similarities import Cosine, Linear, Similarity

Purpose = Literal["select", "cover"]

_WITHOUT_LENGTH = {"cosine": Cosine(), "linear": Linear()}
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
    as_choice(kernel, "kernel", ("auto", *_WITHOUT_LENGTH, *PROFILES, "precomputed"))
    if "precomputed" in (kernel, as_choice(metric, "metric", METRICS)):
        raise ValueError("'precomputed' needs a square matrix that is in memory or on a GPU")
    readable = rows if hasattr(rows, "blocks") else stored_rows(rows, "X")
    is_radial = length_scale is not None or metric != "euclidean"
    if kernel == "auto":
        kernel = "rbf" if is_radial else "cosine"
    if kernel in PROFILES:
        return radial_similarity(readable, kernel, length_scale, metric)
    if is_radial:
        option = "metric" if length_scale is None else "length_scale"
        raise ValueError(f"{option} applies to 'rbf' and Matérn kernels, not to {kernel!r}")
    return _WITHOUT_LENGTH[kernel]


def _is(value: object, name: str) -> bool:
    return isinstance(value, str) and value == name


def _refuse(situation: str, **options: object) -> None:
    for name, option in options.items():
        if option is not None:
            raise ValueError(f"{name} does not apply to {situation}")
