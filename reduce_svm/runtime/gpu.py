"""The one way this package reaches CuPy, which is imported only when a GPU is wanted."""

import re
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from reduce_svm.runtime.threads import check_stop

WARP = 32
NVRTC_OPTIONS = ("--std=c++17",)
_INSTALL = "pip install 'reduce-svm[cuda13]', or [cuda12] for an older driver"
_PROBE = 'extern "C" __global__ void probe() {}'


def cupy() -> Any:
    return import_module("cupy")


def missing_gpu() -> str | None:
    """What keeps this thread from using a GPU, or None if nothing does."""
    if not (missing := _try_gpu()) and cupy().cuda.runtime.getDevice():
        # A task's helper threads would still be on GPU 0.
        return "the current GPU is not GPU 0; choose one with CUDA_VISIBLE_DEVICES instead"
    return missing


@cache
def _try_gpu() -> str | None:
    try:
        cp = cupy()
    except ImportError as error:
        return f"CuPy cannot be imported ({str(error).strip()}); {_INSTALL}"
    # CuPy reports an absent driver or library by many kinds of error.
    try:
        if not cp.cuda.runtime.getDeviceCount():
            return "CuPy finds no CUDA GPU"
    except Exception as error:
        return f"CuPy finds no CUDA GPU, or no driver for it ({error})"
    try:
        cp.RawModule(code=_PROBE).get_function("probe")((1,), (1,), ())
        square = cp.zeros((2, 2), np.float32)
        (square @ square).get()
    except Exception as error:
        return f"the GPU cannot run a kernel or cuBLAS ({error}); {_INSTALL}"
    return None


def on_gpu(array: Any) -> bool:
    """Whether this is a dense CuPy array. There can be none unless CuPy was imported."""
    return isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))


def to_host(value: Any) -> Any:
    """A CuPy array or sparse matrix as NumPy's or SciPy's; anything else as it is."""
    sparse = type(value).__module__.startswith("cupyx.scipy.sparse")
    return value.get() if sparse or on_gpu(value) else value


@cache
def multiprocessors() -> int:
    return cupy().cuda.Device().attributes["MultiProcessorCount"]


def source_of(path: Path) -> str:
    """With its includes written out, since CuPy's cache would not notice a change in them."""
    text = path.read_text(encoding="utf-8")
    return re.sub(r'#include "(.+)"', lambda found: source_of(path.with_name(found[1])), text)


@cache
def _compiled(path: Path, name: str) -> Any:
    """One instance of a template at a time, so that a fit compiles only what it uses."""
    module = cupy().RawModule(code=source_of(path), options=NVRTC_OPTIONS, name_expressions=[name])
    return module.get_function(name)


def c_type(dtype: Any) -> str:
    return "float" if dtype == np.float32 else "double"


def launch(path: Path, name: str, grid: tuple[int, ...], threads: int, *arguments: Any) -> None:
    """CuPy checks no types: arrays must be contiguous, and all numbers have 64 bits."""
    _compiled(path, name)(grid, (threads,), arguments)


def in_parts(count: int, step: int, work: Callable[[slice], None]) -> None:
    """Call `work` on consecutive slices. One that the GPU has no room for is halved and redone."""
    start, step = 0, max(1, min(step, count))
    while start < count:
        check_stop()
        try:
            work(slice(start, min(start + step, count)))
        except cupy().cuda.memory.OutOfMemoryError:
            if step == 1:
                raise
            step = (step + 1) // 2
            continue
        if (start := start + step) < count:
            cupy().cuda.get_current_stream().synchronize()  # queued work could not be stopped
