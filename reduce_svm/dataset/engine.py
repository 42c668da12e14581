"""Where tasks run: on local threads, or on the active Dask client."""

import math
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import dask.base
import dask.config
import dask.local
import dask.threaded
import psutil

from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.pace import Pace
from reduce_svm.events import PassProgress, emit
from reduce_svm.imports import is_a
from reduce_svm.runtime.gpu import missing_gpu
from reduce_svm.runtime.threads import (
    allow,
    allowed_threads,
    on_pool_thread,
    pool,
    resolve_jobs,
    stop_signal,
)

Graph = dict[Any, Any]
Result = TypeVar("Result")

DEFAULT_BLOCK_BYTES = 16 << 20


@dataclass(frozen=True)
class _LocalRunner:
    threads: int
    stopped: Callable[[], bool]
    deadline: float
    device: str

    def __call__(self, function: Callable[..., Result], *arguments: Any) -> Result:
        with allow(self.threads, self._should_stop, self.device):
            return function(*arguments)

    def _should_stop(self) -> bool:
        return self.stopped() or time.monotonic() > self.deadline


class Engine:
    """Runs graphs on local threads. Closing it stops what still runs, and removes its files."""

    is_local = True

    def __init__(self, n_jobs: int | None) -> None:
        self.slots = resolve_jobs(n_jobs)
        self.block_bytes = DEFAULT_BLOCK_BYTES
        self.deadline = math.inf  # on `time.monotonic`; a pass that outlasts it raises `Stopped`
        self.n_processes = 1
        self.worker_memory = math.inf  # of the smallest worker
        self.device = "cpu"  # of the tasks; the caller's own work stays on its CPU
        self._cleanup = ExitStack()
        # A fit that is itself a task, as in a search, stops with that task.
        self._closed, self._outer_stop = threading.Event(), stop_signal()
        self._pace = Pace()

    @property
    def default_memory(self) -> int:
        """The bytes that a fit may add, if its user sets no limit."""
        return _machine_memory() // 2

    def missing_gpu(self) -> str | None:
        """What keeps the tasks from using a card, or None if nothing does."""
        return missing_gpu()

    def runner(self, n_tasks: int) -> Callable[..., Any]:
        """What calls the function of each of `n_tasks` tasks that may run at once."""
        # Inside a task of the pool, its idle threads may help: that adds none to those allowed.
        threads = allowed_threads() if on_pool_thread() else self.slots
        return _LocalRunner(threads, self._should_stop, self.deadline, self.device)

    def _should_stop(self) -> bool:
        return self._closed.is_set() or self._outer_stop()

    def share(self, value: Any) -> Any:
        """An argument through which many tasks get one copy of `value`."""
        return value

    def place(self, data: Dataset) -> Dataset:
        """Put rows that are in memory, or few enough to be, where the tasks run, for all passes."""
        return data

    def compute(self, graph: Graph, keys: list[Any], watch: Sequence[Any] = ()) -> list[Any]:
        """The values of `keys`. Progress is the share of `watch` that is done."""
        waiting = set(watch)

        def finished(key: Any, *_: Any) -> None:
            if key in waiting:
                waiting.remove(key)
                self.report(len(watch) - len(waiting), len(watch))

        if len(graph) == 1:  # Dask's scheduler would take longer than a small pass
            result = graph[keys[0]]()
            finished(keys[0])
            return [result]
        callbacks = [(None, None, None, finished, None)]  # Dask's fourth hook follows each task
        if self.slots == 1 or on_pool_thread():
            return list(dask.local.get_sync(graph, keys, callbacks=callbacks))
        return list(dask.threaded.get(graph, keys, pool=pool(self.slots), callbacks=callbacks))

    def call(self, name: str, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run one task on all the threads of one machine."""
        return self.call_each(name, function, [arguments])[0]

    def call_each(
        self, name: str, function: Callable[..., Result], calls: Sequence[tuple[Any, ...]]
    ) -> list[Result]:
        """Run a task for each tuple of arguments; on a cluster, side by side."""
        return [self.runner(1)(function, *arguments) for arguments in calls]

    def stage(self, name: str) -> AbstractContextManager[Any]:
        """Count the tasks that start inside the block as one stage's."""
        self._pace = Pace()
        return nullcontext()

    def report(self, done: int, total: int) -> None:
        emit(PassProgress(done, total, self._pace.seconds_left(done, total, self.slots)))

    def scratch_folder(self) -> str:
        """A new private folder on each machine that runs tasks, until the engine closes."""
        folder = tempfile.TemporaryDirectory(
            prefix="reduce-svm-", dir=temporary_root(), ignore_cleanup_errors=True
        )
        return Path(self._cleanup.enter_context(folder)).name

    def close(self) -> None:
        self._closed.set()
        self._cleanup.close()


@cache
def _machine_memory() -> int:
    """The machine's, or its container's where that is less."""
    limits = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def temporary_root() -> Path:
    return Path(dask.config.get("temporary-directory", None) or tempfile.gettempdir())


def on_a_worker() -> bool:
    try:
        return "distributed" in sys.modules and bool(sys.modules["distributed"].get_worker())
    except ValueError:
        return False


def active_client() -> Any:
    # A fit that is itself a task, as in a grid search, would wait for its own worker.
    if "distributed" not in sys.modules or on_a_worker():
        return None
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if is_a(client, "distributed.Client") else None


@contextmanager
def open_engine(n_jobs: int | None, local: bool = False) -> Iterator[Engine]:
    """The active client's engine, unless there is none or `local` is set."""
    client = None if local else active_client()
    if client is None:
        engine = Engine(n_jobs)
    else:
        from reduce_svm.dataset.cluster import ClusterEngine

        engine = ClusterEngine(client, n_jobs)
    try:
        yield engine
    finally:
        engine.close()
