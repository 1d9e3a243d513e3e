"""CuPy's interface on NumPy, as strict as CuPy is about which side an array is on.

Where CuPy itself is installed, each call is also held against its signature.
"""

import contextlib
import importlib
import inspect
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.linalg
import scipy.sparse

from tests.test_gpu.emulation.threads import RawModule

_MAY_TAKE_HOST_ARRAYS = {"asarray", "array"}


class Card:
    free_bytes, downloads = 0, 0

    @classmethod
    def reset(cls):
        cls.free_bytes, cls.downloads = 2**33, 0


class Device(contextlib.nullcontext):
    id = 0


class OutOfMemoryError(MemoryError):
    pass


def _real(name):
    """Return CuPy's own module, or None if it is not installed."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def _unwrap(value, host_arrays=False):
    if isinstance(value, ndarray):
        return value.host
    if isinstance(value, np.ndarray) and not host_arrays:
        raise TypeError("a NumPy array was passed where CuPy needs one of its own")
    if type(value) in (list, tuple):
        return type(value)(_unwrap(each, host_arrays) for each in value)
    return value


def _wrap(value):
    """Reductions stay on the device too, as arrays of no dimensions."""
    if isinstance(value, np.ndarray | np.generic):
        return ndarray(np.asarray(value))
    return tuple(map(_wrap, value)) if isinstance(value, tuple) else value


def _emulated(function, real=None, host_arrays=False):
    try:
        signature = inspect.signature(real) if inspect.isfunction(real) else None
    except ValueError:
        signature = None

    def call(*arguments, **options):
        if signature:
            signature.bind(*arguments, **options)
        options = {name: _unwrap(value) for name, value in options.items()}
        with np.errstate(all="ignore"):  # A GPU raises no floating-point warnings.
            return _wrap(function(*_unwrap(arguments, host_arrays), **options))

    return call


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    device = Device()
    __cuda_array_interface__ = None

    def __init__(self, host):
        self.host = host

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        result = _emulated(getattr(ufunc, method))(*inputs, **options)
        return options["out"][0] if "out" in options else result

    def __array_function__(self, function, types, arguments, options):
        module = cupy.linalg if function.__module__ == "numpy.linalg" else cupy
        return getattr(module, function.__name__)(*arguments, **options)

    def __dlpack_device__(self):
        return 2, 0

    def __getattr__(self, name):
        if name == "host" or (_REAL["cupy"] and not hasattr(_REAL["cupy"].ndarray, name)):
            raise AttributeError(name)
        value = getattr(self.host, name)
        return _emulated(value) if callable(value) else _wrap(value)

    def __len__(self):
        return len(self.host)

    def __getitem__(self, key):
        return _wrap(self.host[_unwrap(key, host_arrays=True)])

    def __setitem__(self, key, value):
        self.host[_unwrap(key, host_arrays=True)] = _unwrap(value)

    def get(self):
        Card.downloads += 1
        return self.host.copy(order="C")

    def tolist(self):
        return self.get().tolist()

    def item(self):
        return self.get().item()

    def argsort(self, axis=-1):
        return _wrap(self.host.argsort(axis, kind="stable"))  # CuPy's is always stable.

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())


def _empty(shape, dtype=float, order="C"):
    """Fresh memory holds NaN or −1, so that reading it shows."""
    if (size := int(np.prod(shape)) * np.dtype(dtype).itemsize) > Card.free_bytes:
        raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
    array = np.empty(shape, dtype, order)
    array.ravel("K").view(np.uint8)[:] = 1 if array.dtype == bool else 255
    return array


def _asarray(data, dtype=None, order=None):
    if isinstance(data, ndarray):
        return _wrap(np.asarray(data.host, dtype, order))
    return _wrap(np.array(data, dtype, order=order or "K"))


def _module(name, backing, **own):
    """A module whose other functions are those of `backing`, if CuPy has them too."""
    module, real = ModuleType(name), _REAL[name]

    def find(attribute):
        if attribute.startswith("__") or (real and not hasattr(real, attribute)):
            raise AttributeError(f"{name} has no {attribute}")
        value = getattr(backing, attribute)
        if isinstance(value, type) or not callable(value):
            return value
        return _emulated(value, getattr(real, attribute, None), attribute in _MAY_TAKE_HOST_ARRAYS)

    vars(module).update(own, __getattr__=find, __path__=[])
    return module


def _solve_triangular(a, b, trans=0, lower=False, unit_diagonal=False):
    return scipy.linalg.solve_triangular(a, b, trans, lower, unit_diagonal, check_finite=False)


class SparseMatrix:
    """Only what it takes to read one of CuPy's sparse matrices, and to multiply by it."""

    __module__ = "cupyx.scipy.sparse"

    def __init__(self, host):
        self._host = host

    def __getattr__(self, name):
        if name not in ("shape", "dtype", "data", "indices", "indptr", "has_canonical_format"):
            raise AttributeError(name)
        return _wrap(getattr(self._host, name))

    def __matmul__(self, block):
        return _wrap(np.asfortranarray(self._host @ _unwrap(block)))

    def tocsr(self):
        return SparseMatrix(self._host.tocsr())

    def copy(self):
        return SparseMatrix(self._host.copy())

    def sum_duplicates(self):
        self._host.sum_duplicates()

    def get(self):
        Card.downloads += 1
        return self._host.copy()


_NAMES = "cupy", "cupy.linalg", "cupyx", "cupyx.scipy", "cupyx.scipy.linalg", "cupyx.scipy.sparse"
_REAL = {name: _real(name) for name in _NAMES}

cupy = _module(
    "cupy",
    np,
    ndarray=ndarray,
    RawModule=RawModule,
    asarray=_asarray,
    asnumpy=lambda array: array.get(),
    from_dlpack=lambda array: ndarray(array.memory),
    empty=_emulated(_empty),
    empty_like=_emulated(lambda like, dtype=None: _empty(like.shape, dtype or like.dtype)),
    argsort=ndarray.argsort,
    linalg=_module("cupy.linalg", np.linalg),
    get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
    cuda=SimpleNamespace(
        Device=Device,
        memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        runtime=SimpleNamespace(
            getDevice=lambda: 0,
            memGetInfo=lambda: (Card.free_bytes, 2**33),
            deviceSynchronize=lambda: None,
        ),
    ),
)
modules = {
    "cupy": cupy,
    "cupyx": _module("cupyx", None, errstate=lambda *, linalg: contextlib.nullcontext()),
    "cupyx.scipy.sparse": _module(
        "cupyx.scipy.sparse",
        None,
        csr_matrix=lambda host: SparseMatrix(scipy.sparse.csr_matrix(host, copy=True)),
    ),
    "cupyx.scipy": _module("cupyx.scipy", None),
    "cupyx.scipy.linalg": _module(
        "cupyx.scipy.linalg", None, solve_triangular=_emulated(_solve_triangular)
    ),
}
