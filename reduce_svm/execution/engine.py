"""Where tasks run: on local threads, or on the active Dask client."""

import math
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import dask.base
import dask.config
import dask.local
import dask.threaded
import psutil

from reduce_svm.arrays import is_a
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.events import PassProgress, emit
from reduce_svm.execution.pace import Pace
from reduce_svm.runtime.gpu import missing_gpu
from reduce_svm.runtime.threads import (
    allow,
    allowed_threads,
    on_pool_thread,
    pool,
    resolve_jobs,
    stop_signal,
)
from reduce_svm.scratch import Scratch, scratch_name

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
        self.slots = local_threads(n_jobs)
        self.block_bytes = DEFAULT_BLOCK_BYTES
        self.deadline = math.inf  # on `time.monotonic`; a pass that outlasts it raises `Stopped`
        self.n_processes = 1
        self.memory_limit: int | None = None  # of its job, as the user gave it
        self.worker_memory = math.inf  # of the smallest worker
        self.device = "cpu"  # of the tasks; the caller's own work stays on its CPU
        self._cleanup = ExitStack()
        self._folders: set[str] = set()
        # A fit that is itself a task, as in a search, stops with that task.
        self._closed, self._outer_stop = threading.Event(), stop_signal()
        self._pace = Pace()

    @property
    def default_memory(self) -> int:
        """The bytes that a fit may add, if its user sets no limit."""
        return _machine_memory() // 2

    def follow_workers(self) -> None:
        """Bring the counts of threads, processes and memory up to date, where they can change."""

    def missing_gpu(self) -> str | None:
        """What keeps the tasks from using a GPU, or None if nothing does."""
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
        if self.slots == 1 or on_pool_thread() or _is_synchronous():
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

    def scratch_folder(self, name: str | None = None) -> str:
        """A private folder on each machine that runs tasks, until the engine closes.

        With a `name`, it is another engine's, whose machines may not be these.
        """
        folder = name or scratch_name()
        if folder not in self._folders:
            self._hold(folder, own=name is None)
            self._folders.add(folder)
        return folder

    def _hold(self, folder: str, own: bool) -> None:
        scratch = scratch_here(folder)
        self._cleanup.callback(scratch.remove if own else scratch.leave)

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


def scratch_here(name: str) -> Scratch:
    """A hold on the folder of this name under the temporary root."""
    temporary_root().mkdir(parents=True, exist_ok=True)
    return Scratch(temporary_root() / name)


def _is_synchronous() -> bool:
    # Not `get_scheduler`, which imports distributed.
    chosen = dask.config.get("scheduler", None)
    if isinstance(chosen, str):
        chosen = dask.base.named_schedulers.get(chosen.lower())
    return chosen is dask.local.get_sync


def local_threads(n_jobs: int | None) -> int:
    """Threads for `n_jobs`. Where it is None, Dask's settings for its local schedulers decide."""
    if n_jobs is None:
        n_jobs = 1 if _is_synchronous() else dask.config.get("num_workers", None) or None
    return resolve_jobs(n_jobs)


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
