"""The cluster behind `--workers` and `--scheduler`."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask.config
from distributed import Client, LocalCluster

from reduce_svm.cli.interrupts import impatient
from reduce_svm.execution.engine import scratch_here
from reduce_svm.scratch import scratch_name

_LOOPBACK = "127.0.0.1"
_STDERR = 2
# By Dask's default, glibc maps each block afresh, and a fifth of a pass goes on page faults.
_KEEP_MEMORY = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 64 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 24 << 20,
}


@contextmanager
def connected(n_workers: int | None, address: str | None) -> Iterator[Client]:
    with ExitStack() as stack:
        yield stack.enter_context(Client(address or stack.enter_context(_local(n_workers))))


@contextmanager
def _local(n_workers: int | None) -> Iterator[LocalCluster]:
    # All that the workers write goes in one folder, which can be removed without their help.
    folder = scratch_here(scratch_name())
    with ExitStack() as stack:
        stack.callback(folder.remove)
        stack.enter_context(impatient(folder.remove))
        stack.enter_context(dask.config.set(_KEEP_MEMORY, temporary_directory=str(folder.path)))
        with _children_muted():
            cluster = LocalCluster(
                n_workers=n_workers,
                host=_LOOPBACK,
                protocol="tcp://",
                # Neither has a login, and by default they listen on every interface.
                dashboard_address=f"{_LOOPBACK}:0",
                worker_dashboard_address=f"{_LOOPBACK}:0",
                silence_logs=logging.CRITICAL,  # a task's error is reported once, by `main`
            )
        with cluster:
            yield cluster


@contextmanager
def _children_muted() -> Iterator[None]:
    """Ctrl-C reaches the workers too, and each would print a traceback."""
    original = os.dup(_STDERR)
    try:
        with Path(os.devnull).open("wb") as null:
            os.dup2(null.fileno(), _STDERR)
        yield
    finally:
        os.dup2(original, _STDERR)
        os.close(original)
