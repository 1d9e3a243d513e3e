"""Take the caller's arrays in, without changing them and without needless copies."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.loaded import if_loaded
from submodular.core.memory import require_memory
from submodular.core.native.threads import map_ranges

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

# Compiled code cannot take None for an array, so an empty one stands for "not in use".
NO_FLOATS: Floats = np.empty(0)
NO_INTEGERS: Indices = np.empty(0, np.int64)

_EMBED_FIRST = "; embed texts first, and pass one vector for each"
# DLPack's codes for CUDA's own and for managed memory.
_DLPACK_CUDA = 2, 13


def is_sparse(data: object) -> bool:
    """Say whether `data` is a SciPy sparse matrix or array, without importing SciPy."""
    issparse = type(data) is not np.ndarray and if_loaded("scipy.sparse", "issparse")
    return bool(issparse and issparse(data))


def is_on_gpu(data: Any) -> bool:
    """Say whether `data` lives on a CUDA device, without importing any library for one."""
    if type(data) is np.ndarray:
        return False
    if hasattr(data, "is_cuda"):  # A torch tensor, or one of our own holders of GPU data.
        return data.is_cuda is True
    if hasattr(data, "__dlpack_device__"):
        return data.__dlpack_device__()[0] in _DLPACK_CUDA
    return hasattr(data, "__cuda_array_interface__") or type(data).__module__.startswith("cupyx")


def to_host(data: Any) -> Any:
    """Return a copy of data that is on a GPU, and any other data as it is."""
    if not is_on_gpu(data):
        return data
    if hasattr(data, "detach"):
        return data.detach().cpu()
    return data.get() if hasattr(data, "get") else np.asarray(data)


def as_real_array(data: Any, name: str) -> NDArray[Any]:
    """Return a NumPy array of real numbers in native byte order, keeping its dtype and layout."""
    array = data if type(data) is np.ndarray else _to_numpy(data, name)
    dtype = array.dtype
    if dtype.kind == "O":
        _refuse_text_columns(data, array, name)
        return _parse_objects(array, name)
    if dtype.kind not in "fiub":
        found = {"c": "complex numbers", "U": "text", "S": "text"}.get(dtype.kind, "other values")
        remedy = _EMBED_FIRST if found == "text" else ""
        raise ValueError(f"{name} must hold real numbers, got {found} (dtype {dtype}){remedy}")
    if dtype.itemsize > 8:
        return array.astype(np.float64)
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))


def as_matrix(data: Any, name: str) -> Any:
    """Return a 2-D real array, or a float64 CSR array with sorted, distinct entries.

    Values are not checked: solvers do that in a pass that they make anyway, or call
    `require_finite`.
    """
    matrix = as_real_array(data, name) if not is_sparse(data) else data
    if matrix.ndim != 2:
        if matrix.shape == (0,):
            return np.empty((0, 0))
        remedy = f"; for one feature pass {name}.reshape(-1, 1)" if matrix.ndim == 1 else ""
        if matrix.ndim > 2:
            remedy = f"; for images pass {name}.reshape(len({name}), -1)"
        raise ValueError(
            f"{name} must be 2-D with one row per item, got shape {matrix.shape}{remedy}"
        )
    return matrix if type(matrix) is np.ndarray else _as_csr(matrix, name)


def as_vector(data: Any, name: str, length: int, of: str = "items") -> Floats:
    """Return one float64 per item, contiguous. Values are not checked."""
    vector = as_real_array(data, name)
    if vector.shape != (length,):
        raise ValueError(
            f"{name} must have one value for each of the {length} {of}, got shape {vector.shape}"
        )
    return np.ascontiguousarray(vector, dtype=np.float64)


def as_weights(data: Any, name: str, length: int, of: str = "items") -> Floats:
    """Return one finite, non-negative float64 per item."""
    weights = as_vector(data, name, length, of)
    if not (smallest(weights) >= 0 and largest(weights) < np.inf):
        row = int(np.argmin((weights >= 0) & (weights < np.inf)))
        raise ValueError(f"{name} must be finite and non-negative, but row {row} is {weights[row]}")
    return weights


def as_indices(data: Any, name: str, n: int) -> Indices:
    """Return distinct positions in `range(n)`, in the order in which they first appear."""
    if type(data) is not list and isinstance(data, set | frozenset):
        data = sorted(data)
    if type(data) is list and len(data) < 32:  # NumPy's checks take far longer.
        for index in data:
            if type(index) is not int or not 0 <= index < n:
                break
        else:
            return np.fromiter(dict.fromkeys(data), np.int64)
    indices = _to_numpy(data, name)
    if indices.size == 0:
        return np.empty(0, np.int64)
    if indices.dtype.kind not in "iu":
        remedy = "; for a mask pass np.flatnonzero(mask)" if indices.dtype.kind == "b" else ""
        raise TypeError(f"{name} must hold integer indices, got dtype {indices.dtype}{remedy}")
    if indices.ndim != 1:
        raise ValueError(f"{name} must be a 1-D list of indices, got shape {indices.shape}")
    ordered = np.sort(indices)
    if ordered.item(0) < 0 or ordered.item(-1) >= n:
        outside = indices[(indices < 0) | (indices >= n)]
        raise ValueError(f"{name} holds index {outside[0]}, which is out of range for {n} items")
    if np.count_nonzero(ordered[1:] == ordered[:-1]):
        indices = indices[np.sort(np.unique(indices, return_index=True)[1])]
    return indices.astype(np.int64)


def smallest(vector: NDArray[Any]) -> float:
    """Return the minimum, NaN if there is one, or 0 if empty. `min` takes far longer to start."""
    return vector.item(vector.argmin()) if vector.size else 0.0


def largest(vector: NDArray[Any]) -> float:
    """Like `smallest`."""
    return vector.item(vector.argmax()) if vector.size else 0.0


def best_first(values: Floats, count: int) -> Indices:
    """Return the positions of the `count` highest values, in order. Ties go to the lowest."""
    if not 0 < count < len(values) // 16:
        return (-values).argsort(kind="stable")[:count]
    (leading,) = (values >= np.partition(values, -count)[-count]).nonzero()
    return leading[(-values[leading]).argsort(kind="stable")[:count]]


def require_finite(matrix: Any, name: str, first_row: int = 0) -> None:
    """Raise `ValueError` naming the first row of an array or CSR array with a NaN or infinity.

    Rows are counted from `first_row`, for a block of a larger matrix.
    """
    sparse = is_sparse(matrix)
    values = matrix.data if sparse else matrix
    step = max(1, 2**20 * len(values) // max(1, values.size))
    for start in range(0, len(values), step):
        finite = np.isfinite(values[start : start + step])
        if not finite.all():
            row = start + int(np.argwhere(~finite)[0, 0])
            if sparse:
                row = int(np.searchsorted(matrix.indptr, row, side="right")) - 1
            raise ValueError(f"{name} has a NaN or infinite value in row {first_row + row}")


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return a C-ordered read-only view, so that Numba compiles one version for each dtype."""
    flags = array.flags
    view = array.view() if flags.c_contiguous and flags.aligned else _by_rows(array)
    view.setflags(write=False)
    return view


def _by_rows(array: NDArray[Any]) -> NDArray[Any]:
    """Copy into C order, on several threads. Data frames come column by column."""
    shape = " × ".join(f"{side:,}" for side in array.shape)
    require_memory(array.nbytes, f"a copy of {shape} in C order", "store the data by rows")
    copy = np.empty(array.shape, array.dtype)
    map_ranges(lambda a, b: np.copyto(copy[a:b], array[a:b]), len(array), 16 * array.size)
    return copy


def _to_numpy(data: Any, name: str) -> NDArray[Any]:
    if is_on_gpu(data):
        if len(data.shape) > 1:  # Scores, labels and indices are small, so they may come over.
            raise RuntimeError(
                f"{name} is on a GPU, but this feature has no GPU path; copy it to the host"
            )
        data = to_host(data)
    if hasattr(data, "detach"):  # A torch tensor. NumPy has no bfloat16.
        data = data.detach()
        data = data.float() if str(data.dtype) == "torch.bfloat16" else data
        return data.numpy(force=True)
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        row = np.argwhere(np.atleast_1d(data.mask))[0, 0]
        raise ValueError(f"{name} has a masked value in row {row}")
    try:
        return np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array: {error}") from None


def _refuse_text_columns(frame: Any, array: NDArray[Any], name: str) -> None:
    if array.ndim == 2 and hasattr(frame, "columns"):
        for column, values in zip(frame.columns, array[:64].T, strict=False):
            if any(isinstance(value, str) for value in values):
                raise ValueError(
                    f"{name} has text in column {column!r}; drop that column, or turn the table "
                    "into numbers with dpp_greedy.table_features"
                )


def _parse_objects(array: NDArray[Any], name: str) -> NDArray[Any]:
    """Convert mixed frames and columns of vectors, which NumPy sees as objects."""
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array of numbers, got {type(array.item()).__name__}")
    if array.ndim == 1 and len(array) and np.ndim(array[0]):
        return as_real_array(list(array), name)
    if array.size and all(isinstance(value, str) for value in array.flat[:8]):
        raise ValueError(f"{name} must hold real numbers, got text{_EMBED_FIRST}")
    converted = np.empty(array.shape)
    for row, values in enumerate(array.reshape(len(array), -1) if array.size else ()):
        try:
            if any(isinstance(value, str | bytes | complex) for value in values):
                raise TypeError
            converted[row] = values.astype(np.float64).reshape(array.shape[1:])
        except (TypeError, ValueError):
            raise ValueError(
                f"{name} has a missing value, or one that is not a real number, in row {row}"
            ) from None
    return converted


def _as_csr(matrix: Any, name: str) -> Any:
    from scipy.sparse import csr_array

    if matrix.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, got dtype {matrix.dtype}")
    csr = csr_array(matrix)
    # A new object, so that nothing below can reach the caller's, whose buffers it may share.
    csr = csr_array((csr.data, csr.indices, csr.indptr), shape=csr.shape)
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return csr.astype(np.float64, copy=False)
