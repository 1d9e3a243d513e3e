"""What `cover` needs to start on a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from submodular.core.gpu.rows import GpuRows
from submodular.core.gpu.runtime import running_on
from submodular.facility.search.gpu import passes  # noqa: F401  It registers the GPU's sweeps.
from submodular.facility.search.gpu.space import GpuData, GpuSpace


@contextmanager
def gpu_space(
    X: Any, kernel: str, length_scale: float | None, show: bool | None
) -> Iterator[GpuSpace]:
    """Work on the GPU that holds the rows, or else on the current one."""
    with running_on(X.device if isinstance(X, GpuRows) else None):
        yield GpuSpace(GpuData(X, kernel, length_scale, show))
