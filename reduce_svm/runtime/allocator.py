"""Returning freed memory to the system, for jobs under a limit."""

import ctypes
import platform


def return_freed_memory() -> None:
    """glibc keeps what one thread has freed for that thread alone, where it stays resident."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
