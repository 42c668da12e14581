"""A bound on what a block of code allocates."""

import tracemalloc
from contextlib import contextmanager


@contextmanager
def allocating_at_most(megabytes):
    """NumPy reports its arrays to tracemalloc, also those that are never touched."""
    tracemalloc.start()
    try:
        yield
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        assert peak < megabytes, f"{peak:.0f} MB"
    finally:
        tracemalloc.stop()
