"""The one way this package compiles a function."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

from reduce_svm.runtime.compile_cache import cache_on_disk

# Without "nnan" and "ninf", so that infinities and NaN keep their meaning.
_FAST_MATH = {"contract", "nsz"}


def _compile(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    options = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH, **options}
    compiled = numba.njit(function, no_cfunc_wrapper=True, **options)
    with suppress(RuntimeError):  # no folder is writable, so every process compiles for itself
        cache_on_disk(compiled)
    return compiled


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial function that releases the GIL.

    Numba's own `parallel=True` can abort a process that enters it from two threads, as Dask does.
    """
    return _compile(function)


def no_alloc(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `jit`, for a function that neither allocates nor returns an array.

    It keeps no reference counts, which threads sharing an array would fight over.
    """
    return _compile(function, _nrt=False)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `no_alloc`, for a step of an inner loop that only compiled code calls."""
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def summing(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `no_alloc`, and free to reorder sums so that they vectorise."""
    return _compile(function, _nrt=False, fastmath={*_FAST_MATH, "reassoc"})
