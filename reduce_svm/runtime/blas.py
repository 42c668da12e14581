"""Keeping BLAS to the calling thread, for work that brings its own threads.

After each call OpenBLAS's threads spin for a while, on the very cores that the next loop needs.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (it loads a BLAS of its own)
from threadpoolctl import ThreadpoolController

_lock, _limit = threading.Lock(), ExitStack()
_inside: list[None] = []
_libraries = cache(ThreadpoolController)  # finding them takes milliseconds


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limit BLAS to one thread in the whole process, until the last thread leaves the block."""
    with _lock:
        if not _inside:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _inside.append(None)
    try:
        yield
    finally:
        with _lock:
            _inside.pop()
            if not _inside:
                _limit.close()
