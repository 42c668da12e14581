"""Choosing the engine: the active client's cluster, or else local threads."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from reduce_svm.execution.engine import Engine, active_client, temporary_root
from reduce_svm.scratch import clear_leftovers

_clear_once = cache(clear_leftovers)  # for the runs that make no folder of their own


@contextmanager
def open_engine(n_jobs: int | None, local: bool = False) -> Iterator[Engine]:
    """The active client's engine, unless there is none or `local` is set."""
    client = None if local else active_client()
    with suppress(OSError):  # there may be no temporary folder at all
        _clear_once(temporary_root())
    if client is None:
        engine = Engine(n_jobs)
    else:
        from reduce_svm.execution.cluster import ClusterEngine

        engine = ClusterEngine(client, n_jobs)
    try:
        engine.follow_workers()
        yield engine
    finally:
        engine.close()
