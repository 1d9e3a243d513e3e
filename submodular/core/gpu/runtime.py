"""Find the GPU, take arrays to and from it, and refuse what it cannot do."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NoReturn

import numpy as np

from submodular.core.checks.arguments import as_choice
from submodular.core.checks.arrays import as_real_array, is_on_gpu, is_sparse

# On the GPU, uint16 always stands for bfloat16, which NumPy lacks. Other dtypes are widened.
BFLOAT16 = np.dtype(np.uint16)
_STORED = tuple(map(np.dtype, ("float16", "float32", "float64", "int8", "uint8")))


def uses_gpu(device: object, data: object) -> bool:
    """Say whether a call runs on the GPU: as asked or, by default, if the data is there."""
    if device is None:
        return is_on_gpu(data)
    if as_choice(device, "device", ("cpu", "cuda")) == "cpu":
        return False
    cupy()
    return True


def cupy() -> Any:
    """Return the module, or raise `RuntimeError` if there is no CuPy or no GPU."""
    try:
        import cupy
    except ImportError as error:
        raise RuntimeError(
            f"device='cuda' needs a GPU and CuPy ({error}): pip install 'dpp-greedy[cuda12]' or "
            "'dpp-greedy[cuda13]', or pass device='cpu'"
        ) from None
    try:
        cupy.cuda.runtime.getDevice()
    except RuntimeError as error:
        raise RuntimeError(
            f"device='cuda' found no GPU that CuPy can use ({error}); pass device='cpu'"
        ) from None
    return cupy


def refuse_on_gpu(feature: str) -> NoReturn:
    raise RuntimeError(f"{feature} has no GPU path; pass device='cpu'")


def stored_dtype(dtype: Any, name: str) -> np.dtype[Any]:
    """Return the dtype in which the GPU holds values of this one."""
    dtype = as_real_array(np.empty(0, dtype), name).dtype
    return dtype if dtype in _STORED else np.promote_types(dtype, np.float32)


def as_gpu_array(data: Any, name: str) -> Any:
    """Return a C-ordered CuPy array in a stored dtype. It may be the caller's: only read it."""
    cp = cupy()
    if is_sparse(data) or type(data).__module__.startswith("cupyx"):
        refuse_on_gpu(f"a sparse {name}")
    if not is_on_gpu(data):
        array = as_real_array(data, name)
        return cp.asarray(np.ascontiguousarray(array, stored_dtype(array.dtype, name)))
    is_bfloat16 = str(data.dtype).endswith("bfloat16")
    if hasattr(data, "detach"):  # DLPack refuses a tensor that requires a gradient.
        import torch

        data = data.detach().view(torch.int16) if is_bfloat16 else data.detach()
    elif is_bfloat16:
        data = data.view(np.int16)
    if not isinstance(data, cp.ndarray):
        data = cp.from_dlpack(data) if hasattr(data, "__dlpack__") else cp.asarray(data)
    with running_on(data.device):
        if is_bfloat16:
            return cp.ascontiguousarray(data).view(BFLOAT16)
        return cp.ascontiguousarray(data, dtype=stored_dtype(data.dtype, name))


@contextmanager
def running_on(device: Any) -> Iterator[None]:
    """Work on this CuPy device, or the current one, and say what to do if its memory runs out."""
    try:
        with device or nullcontext():
            yield
    except cupy().cuda.memory.OutOfMemoryError as error:
        raise MemoryError(
            f"the GPU ran out of memory ({error}); free some of it, pass data that is on the host "
            "so that it can stream, or pass device='cpu'"
        ) from None


def free_gpu_memory() -> int:
    cp = cupy()
    return cp.cuda.runtime.memGetInfo()[0] + cp.get_default_memory_pool().free_bytes()


def require_gpu_memory(size: float, what: str, remedy: str) -> None:
    """Raise `MemoryError`, naming the size and the remedy, unless `size` bytes fit on the GPU."""
    if size > (free := free_gpu_memory()):
        raise MemoryError(
            f"{what} needs {size / 1e9:,.1f} GB of GPU memory, but only {free / 1e9:,.1f} GB is "
            f"free; {remedy}"
        )


def is_quick_in_float64() -> bool:
    """Cards for data centres take twice as long as in float32, and most others 32 or 64 times."""
    return cupy().cuda.Device().attributes["SingleToDoublePrecisionPerfRatio"] <= 4
