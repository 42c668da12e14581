"""Giving a fit memory, and measuring what it takes."""

import tracemalloc

from reduce_svm.pipeline import memory


def room(megabytes, processes=1):
    """A memory_limit that leaves this much beside what is set aside for the processes."""
    return processes * memory._PROCESS_BYTES + (megabytes << 20)


def peak_bytes(model, X, y):
    model.fit(X[:500], y[:500])  # compiling is charged elsewhere
    tracemalloc.start()
    try:
        model.fit(X, y)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
