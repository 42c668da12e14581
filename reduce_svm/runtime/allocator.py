"""Freed memory: returning it under a limit, and keeping it for the next block on a worker.

Dask starts its workers with MALLOC_TRIM_THRESHOLD_, so glibc maps each large array afresh, and a
pass then spends a fifth of its time on page faults.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's names for them
_GLIBC_MMAP_THRESHOLD = 128 << 10
_KEPT, _LARGEST_KEPT_ARRAY = 64 << 20, 24 << 20

_lock = threading.Lock()
_users: list[None] = []


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@cache
def _eager_allocator() -> ctypes.CDLL | None:
    return _glibc() if os.environ.get("MALLOC_TRIM_THRESHOLD_", "").isdigit() else None


def return_freed_memory() -> None:
    """glibc keeps what one thread has freed for that thread alone, where it stays resident."""
    if libc := _glibc():
        libc.malloc_trim(0)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """The last thread to leave restores the process's settings, and returns what was kept."""
    if (libc := _eager_allocator()) is None:
        yield
        return
    with _lock:
        _users.append(None)
        libc.mallopt(_TRIM_THRESHOLD, _KEPT)
        libc.mallopt(_MMAP_THRESHOLD, _LARGEST_KEPT_ARRAY)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                mmap = os.environ.get("MALLOC_MMAP_THRESHOLD_", _GLIBC_MMAP_THRESHOLD)
                libc.mallopt(_TRIM_THRESHOLD, int(os.environ["MALLOC_TRIM_THRESHOLD_"]))
                libc.mallopt(_MMAP_THRESHOLD, int(mmap))
                libc.malloc_trim(0)
