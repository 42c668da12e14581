"""A stand-in for the module `cupy`, at least as strict about mixing with the host's arrays."""

import sys
import weakref
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from reduce_svm.runtime import gpu
from tests.gpu.emulation.programs import Kernel

# NumPy's functions that are passed on to CuPy's of the same name, and the methods of its arrays.
FUNCTIONS = {
    "bincount",
    "unique",
    "count_nonzero",
    "flatnonzero",
    "nonzero",
    "partition",
    "argpartition",
    "concatenate",
    "ascontiguousarray",
    "where",
}
METHODS = {"argmax", "astype", "max", "min", "sum", "take"}
ATTRIBUTES = {"T", "dtype", "ndim", "shape", "size"}


@dataclass
class GpuState:
    """`waits` counts the times that the host needs a result. `launches` records, if a list."""

    memory: float = np.inf
    used: int = 0
    refusals: int = 0
    waits: int = 0
    launched: list = field(default_factory=list)
    launches: list | None = None


state = GpuState()


class OutOfMemoryError(MemoryError):
    pass


def _release(owner, size):
    owner.used -= size


def _inside(value):
    if isinstance(value, np.ndarray):
        raise TypeError("A host array was used with the GPU's, without a transfer.")
    if isinstance(value, tuple | list):
        return type(value)(map(_inside, value))
    return value._data if isinstance(value, ndarray) else value


def _outside(value):
    """Reductions too stay on the GPU, as arrays without dimensions."""
    if isinstance(value, tuple):
        return tuple(map(_outside, value))
    value = np.asarray(value)
    if state.memory < np.inf and value.base is None:
        if state.used + value.nbytes > state.memory:
            state.refusals += 1
            raise OutOfMemoryError
        state.used += value.nbytes
        weakref.finalize(value, _release, state, value.nbytes)
    return ndarray(value)


def _call(function, *arguments, **options):
    state.waits += function in (np.flatnonzero, np.nonzero)
    with np.errstate(all="ignore"):
        options = {name: _inside(value) for name, value in options.items()}
        return _outside(function(*_inside(arguments), **options))


class ndarray(NDArrayOperatorsMixin):
    def __init__(self, data):
        self._data = data

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use .get().")

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        return _call(ufunc, *arguments, **options) if method == "__call__" else NotImplemented

    def __array_function__(self, function, _, arguments, options):
        known = function.__name__ in FUNCTIONS
        return _call(function, *arguments, **options) if known else NotImplemented

    def __getattr__(self, name):
        if name in METHODS:
            return partial(_call, getattr(self._data, name))
        if name in ATTRIBUTES:
            return ndarray(self._data.T) if name == "T" else getattr(self._data, name)
        raise AttributeError(name)

    def __len__(self):
        return len(self._data)

    def __getitem__(self, index):
        return _call(self._data.__getitem__, index)

    def __setitem__(self, index, value):
        self._data[_inside(index)] = _inside(value)

    def get(self):
        state.waits += 1
        return self._data.copy()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())


def asarray(value):
    return value if isinstance(value, ndarray) else _outside(np.array(value))


def empty(shape, dtype):
    """Filled with what no right result can come from."""
    return _outside(np.full(shape, np.nan if np.dtype(dtype).kind == "f" else -(2**30), dtype))


zeros, arange = partial(_call, np.zeros), partial(_call, np.arange)
concatenate, ascontiguousarray = (
    partial(_call, np.concatenate),
    partial(_call, np.ascontiguousarray),
)


class RawModule:
    def __init__(self, code, *, options=(), name_expressions=None):
        self._code, self._names = code, name_expressions

    def get_function(self, name):
        if self._names is None:
            assert f'extern "C" __global__ void {name}()' in self._code
            return lambda *_: None
        assert name in self._names
        return partial(_launch, name, Kernel(self._code, name))


def _launch(name, kernel, grid, block, arguments):
    arguments = _inside(arguments)
    state.launched.append(name)
    if state.launches is not None:
        state.launches.append((kernel.source, name, kernel.recorded(grid, *block, arguments)))
    kernel.run(grid, *block, arguments)


cuda = SimpleNamespace(
    Device=lambda: SimpleNamespace(attributes={"MultiProcessorCount": 1}),
    Stream=SimpleNamespace(ptds=nullcontext()),
    get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
    memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    runtime=SimpleNamespace(getDeviceCount=lambda: 1, getDevice=lambda: 0),
)
OFFERED = [
    "RawModule",
    "arange",
    "asarray",
    "ascontiguousarray",
    "concatenate",
    "cuda",
    "empty",
    "ndarray",
    "zeros",
]
_replaced = []


def _forget():
    for cached in (gpu._try_gpu, gpu.multiprocessors, gpu._compiled):
        cached.cache_clear()


def install(present=True):
    """In this process, until `uninstall`. Without `present`, CuPy cannot be imported at all."""
    global state
    state = GpuState()
    _replaced.append({name: sys.modules[name] for name in sys.modules.keys() & {"cupy"}})
    module = type(sys)("cupy")
    vars(module).update({name: globals()[name] for name in OFFERED})
    sys.modules["cupy"] = module if present else None
    _forget()


def uninstall():
    del sys.modules["cupy"]
    sys.modules.update(_replaced.pop())
    _forget()
