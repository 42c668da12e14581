"""The resident memory that a block of code adds, over this process and its children."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def added_memory() -> Iterator[Callable[[], int]]:
    """Yields a function that gives the peak so far, in bytes. Samples every 50 ms."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]

    def resident() -> int:
        total = 0
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total

    samples, stop = [resident()], threading.Event()

    def watch() -> None:
        while not stop.wait(0.05):
            samples.append(resident())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield lambda: max(samples) - samples[0]
    finally:
        stop.set()
        watcher.join()
