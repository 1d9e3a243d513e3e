"""CuPy's interface on NumPy, as strict as CuPy is about which side an array is on.

Where CuPy itself is installed, each call is also held against its signature.
"""

import collections
import contextlib
import importlib
import inspect
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.linalg
import scipy.sparse

from tests.test_gpu.emulation.threads import RawModule

_MAY_TAKE_HOST_ARRAYS = {"asarray", "array"}
# The host must hear the size of what these return.
_ARITHMETIC = {"sum", "min", "max", "mean", "einsum", "argmax"}
_WAITING = {np.flatnonzero, np.nonzero, np.unique, np.bincount}


class Card:
    """Its settings, and counts of what a real one would have done."""

    @classmethod
    def reset(cls):
        cls.free_bytes, cls.float64_slowness, cls.current = 2**33, 2, 0
        cls.waits = cls.bytes_moved = cls.float64_operations = 0


class Device:
    def __init__(self, id=None):
        self.id, self._outer = Card.current if id is None else id, []

    def __enter__(self):
        self._outer.append(Card.current)
        Card.current = self.id

    def __exit__(self, *error):
        Card.current = self._outer.pop()

    @property
    def attributes(self):
        return {"SingleToDoublePrecisionPerfRatio": Card.float64_slowness}


class Stream:
    """Its copies happen as late as they may: once the host waits for them."""

    def __init__(self, non_blocking=False):
        self.copies = collections.deque()

    def record(self):
        last = self.copies[-1] if self.copies else None
        return SimpleNamespace(synchronize=lambda: self.synchronize(last))

    def wait_event(self, event):
        pass

    def synchronize(self, last=None):
        Card.waits += 1
        while self.copies:
            np.copyto(*(copy := self.copies.popleft()), casting="no")
            if copy is last:
                break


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
        if value.device_id != Card.current:
            raise ValueError("the array is not on the current device")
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
        arguments = _unwrap(arguments, host_arrays)
        with np.errstate(all="ignore"):  # A GPU raises no floating-point warnings.
            result = function(*arguments, **options)
        Card.waits += function in _WAITING
        owner = getattr(function, "__self__", function)  # of a method: an array, or a ufunc
        doubles = [a.size for a in (*arguments, owner) if type(a) is np.ndarray and a.dtype == "d"]
        if doubles and owner is np.matmul:
            Card.float64_operations += 2 * result.size * arguments[0].shape[-1]
        elif doubles and function is _solve_triangular:
            Card.float64_operations += result.size * len(result)
        elif doubles and (isinstance(owner, np.ufunc) or function.__name__ in _ARITHMETIC):
            Card.float64_operations += max(*doubles, getattr(result, "size", 0))
        return _wrap(result)

    return call


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    __cuda_array_interface__ = None

    def __init__(self, host):
        self.host, self.device_id = host, Card.current

    @property
    def device(self):
        return Device(self.device_id)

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
        if name in ("reshape", "view", "ravel"):  # These launch nothing, so any device will do.
            return lambda *arguments: self._view(value(*arguments))
        if isinstance(value, np.ndarray):
            return self._view(value)
        return _emulated(value) if callable(value) else value

    def _view(self, host):
        view = ndarray(np.asarray(host))
        view.device_id = self.device_id
        return view

    def __len__(self):
        return len(self.host)

    def __getitem__(self, key):
        Card.waits += getattr(key, "dtype", None) == np.bool_
        return self._view(self.host[_unwrap(key, host_arrays=True)])

    def __setitem__(self, key, value):
        self.host[_unwrap(key, host_arrays=True)] = _unwrap(value)

    def get(self):
        Card.waits += 1
        Card.bytes_moved += self.host.nbytes
        return self.host.copy(order="C")

    def set(self, arr, stream):
        assert arr.shape == self.host.shape
        Card.bytes_moved += arr.nbytes
        stream.copies.append((self.host, arr))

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
    Card.bytes_moved += (array := np.array(data, dtype, order=order or "K")).nbytes
    return _wrap(array)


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
        if name in ("tocsr", "tocoo", "copy", "astype", "sum_duplicates"):
            return lambda *arguments: SparseMatrix(getattr(self._host, name)(*arguments))
        if name in (
            "shape",
            "dtype",
            "data",
            "indices",
            "indptr",
            "row",
            "col",
            "has_canonical_format",
        ):
            return _wrap(getattr(self._host, name))
        raise AttributeError(name)

    @property
    def T(self):
        return SparseMatrix(self._host.T)

    def __sub__(self, other):
        return SparseMatrix(self._host - other._host)

    def __matmul__(self, block):
        return _wrap(np.asfortranarray(self._host @ _unwrap(block)))

    def get(self):
        Card.waits += 1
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
    shape=lambda array: array.shape,
    empty_like=_emulated(lambda like, dtype=None: _empty(like.shape, dtype or like.dtype)),
    argsort=ndarray.argsort,
    linalg=_module("cupy.linalg", np.linalg),
    get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
    cuda=SimpleNamespace(
        Device=Device,
        Stream=Stream,
        get_current_stream=Stream,
        memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        runtime=SimpleNamespace(
            getDevice=lambda: Card.current,
            memGetInfo=lambda: (Card.free_bytes, 2**33),
            deviceSynchronize=lambda: None,
        ),
    ),
)
modules = {
    "cupy": cupy,
    "cupyx": _module(
        "cupyx", None, errstate=lambda *, linalg: contextlib.nullcontext(), empty_pinned=np.empty
    ),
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
