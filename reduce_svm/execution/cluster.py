"""The engine on a `distributed.Client`."""

import asyncio
import math
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any
from weakref import WeakSet

import distributed
import numpy as np
from dask.task_spec import Task, TaskRef
from distributed.protocol import deserialize, serialize

from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset, Piece
from reduce_svm.dataset.in_memory import HeldPiece
from reduce_svm.dataset.packing import packed
from reduce_svm.events import NO_WORKERS, Delay, emit
from reduce_svm.execution.engine import Engine, Graph, Result
from reduce_svm.execution.relay import Relay
from reduce_svm.execution.workers import require_package, scratch_on_workers
from reduce_svm.runtime.gpu import missing_gpu
from reduce_svm.runtime.threads import Stopped, allow, resolve_jobs

_POLL_SECONDS = 0.2
_CENSUS_SECONDS = 1.0
_MESSAGE_BYTES = 9_500_000  # Dask warns of a graph above 10 MB
_SMALL_VALUES = 1 << 20  # a pass over so few takes less time than the scheduling of its tasks


@dataclass(frozen=True)
class _WorkerRunner:
    n_jobs: int | None
    alone: bool
    device: str

    def __call__(self, function: Callable[..., Result], *arguments: Any) -> Result:
        worker = distributed.get_worker()
        key, tasks = worker.get_current_task(), worker.state.tasks

        def cancelled() -> bool:
            # Dask cannot interrupt a running task; it marks it, also when its client is gone.
            return getattr(tasks.get(key), "state", "cancelled") == "cancelled"

        threads = min(worker.state.nthreads, resolve_jobs(self.n_jobs)) if self.alone else 1
        if self.device == "cuda" and (missing := missing_gpu()):
            raise RuntimeError(f"The worker {worker.address} joined a fit on GPUs, but {missing}.")
        with allow(threads, cancelled, self.device):
            return function(*arguments)


class _JoinedPiece:
    """Consecutive pieces, for one task to read."""

    def __init__(self, *pieces: Piece) -> None:
        self._pieces = pieces

    def blocks(self, block_bytes: int) -> Iterator[Block]:
        for piece in self._pieces:
            yield from piece.blocks(block_bytes)


def _same(value: Any) -> Any:
    return value


def _call_joined(header: dict[str, Any], *messages: dict[tuple[int, int], Any]) -> Any:
    """Call the function whose pickle the messages hold, by frame number and offset."""
    frames: dict[int, list[Any]] = {}
    for message in messages:
        for (number, _), part in message.items():
            frames.setdefault(number, []).append(part)
    return deserialize(header, [np.concatenate(parts).data for parts in frames.values()])()


def _nothing(_: Any) -> None:
    return None


def _release(futures: list[Any]) -> None:
    """End their tasks. `Client.cancel` can fail an assertion in the scheduler, which then drops
    the client, if a task has dependents that no future names."""
    for future in futures:
        future.release()


async def _missing_gpu() -> str | None:
    return await asyncio.to_thread(missing_gpu)  # loading CuPy would hold up the worker's heartbeat


class ClusterEngine(Engine):
    """Runs graphs on workers.

    Values go to the cluster inside tasks and are never scattered, so that the scheduler can
    recompute whatever a dead worker held.
    """

    is_local = False

    def __init__(self, client: Any, n_jobs: int | None) -> None:
        super().__init__(n_jobs)
        self.client, self._n_jobs = client, n_jobs
        self._submitted: WeakSet[Any] = WeakSet()
        self._relay = Relay(client)
        self.workers: dict[str, Any] = {}
        self._limits: list[int] = []
        self._has_workers = True
        self._count_workers()

    def _count_workers(self) -> None:
        """Ask the scheduler for its workers. While it has none, plan for those that it last had."""
        present = self.client.scheduler_info(n_workers=-1)["workers"]
        if self._has_workers != bool(present):
            self._has_workers = bool(present)
            emit(Delay(NO_WORKERS, active=not present))
        self.workers = present or self.workers
        self._counted = time.monotonic()
        self.slots = max(1, sum(worker["nthreads"] for worker in self.workers.values()))
        self.n_processes = 1 + len(self.workers)
        self._limits = [w["memory_limit"] for w in self.workers.values() if w["memory_limit"]]
        self.worker_memory = min(self._limits, default=math.inf)

    def follow_workers(self) -> None:
        """Waits for the first worker, since nothing can be planned without one."""
        if time.monotonic() > self._counted + _CENSUS_SECONDS:
            self._count_workers()
        require_package(self.client, self.workers)
        if not self.workers:
            self._await_worker()

    def _await_worker(self) -> None:
        while not self.workers:
            # An adaptive cluster starts a worker only for a task.
            task = self._submit("wait", int)
            try:
                task.result()
            finally:
                task.release()
            self._count_workers()
        require_package(self.client, self.workers)

    @property
    def default_memory(self) -> int:
        return sum(self._limits) // 2 or super().default_memory

    def missing_gpu(self) -> str | None:
        """Asks every worker, since any task may run on any of them. The client needs no GPU."""
        found = self.client.run(_missing_gpu, on_error="ignore")
        if not (lacking := [f"on {address}, {why}" for address, why in found.items() if why]):
            return None if found else "the cluster has no workers yet"
        return f"{len(lacking)} of {len(found)} workers cannot use a GPU: {lacking[0]}"

    def runner(self, n_tasks: int, solves: bool = False) -> Callable[..., Any]:
        """With `solves`, the tasks' solvers report their progress."""
        run = _WorkerRunner(self._n_jobs, n_tasks <= len(self.workers), self.device)
        return partial(self._relay.sender(solves), run)

    def stage(self, name: str) -> AbstractContextManager[Any]:
        super().stage(name)
        return distributed.span("reduce-svm", name)

    def _submit(self, name: str, function: Callable[[], Any]) -> Any:
        """A large function travels in parts, each a task that holds some of its pickled bytes."""
        header, frames = serialize(function, ["pickle"], on_error="raise")
        parts = {
            (number, start): frame[start : start + _MESSAGE_BYTES]
            for number, frame in enumerate(np.frombuffer(frame, np.uint8) for frame in frames)
            for start in range(0, len(frame) or 1, _MESSAGE_BYTES)
        }
        runs = packed({place: len(part) for place, part in parts.items()}, _MESSAGE_BYTES)
        if len(runs) == 1:
            return self._send(name, function)
        sent = [self._send("send", partial(_same, {at: parts[at] for at in run})) for run in runs]
        return self._send(name, _call_joined, header, *sent)

    def _send(self, name: str, *call: Any) -> Any:
        future = self.client.submit(*call, key=f"{name}-{uuid.uuid4().hex}")
        self._submitted.add(future)
        return future

    def share(self, value: Any) -> Any:
        return self._submit("model", partial(_same, value))

    def place(self, data: Dataset) -> Dataset:
        if isinstance(data.pieces[0], HeldPiece):
            placed = tuple(self._submit("rows", partial(_same, piece)) for piece in data.pieces)
            return replace(data, pieces=placed)
        # After steps, the width no longer tells how large the partitions are.
        small = not data.steps and (data.n_rows or 0) * (data.n_features or 0) <= _SMALL_VALUES
        if data.graph and data.lengths and small:
            return self._persisted(data, data.lengths)
        return data

    def _persisted(self, data: Dataset, lengths: tuple[int, ...]) -> Dataset:
        """A Dask collection, computed once and kept in at most one piece for each thread."""
        count, group = min(len(lengths), self.slots), f"rows-{uuid.uuid4().hex}"
        edges = [len(lengths) * part // count for part in range(count + 1)]
        runs = {(group, i): slice(*ends) for i, ends in enumerate(pairwise(edges))}
        joins = {key: Task(key, _JoinedPiece, *data.pieces[run]) for key, run in runs.items()}
        pieces = self.client.get({**data.graph, **joins}, list(joins), sync=False)
        self._submitted.update(pieces)
        lengths = tuple(sum(lengths[run]) for run in runs.values())
        return replace(data, pieces=tuple(pieces), lengths=lengths, graph={})

    def compute(self, graph: Graph, keys: list[Any], watch: Sequence[Any] = ()) -> list[Any]:
        if len(watch) <= self.slots:  # they all end at about the same time
            watch = ()
        # Watching a task through a tiny dependent lets the cluster release its result.
        group = f"progress-{uuid.uuid4().hex}"
        marks = {(group, i): Task((group, i), _nothing, TaskRef(k)) for i, k in enumerate(watch)}
        futures = self.client.get({**graph, **marks}, [*keys, *marks], sync=False)
        return self._wait(futures[: len(keys)], futures[len(keys) :])

    def _wait(self, results: list[Any], marks: Sequence[Any] = ()) -> list[Any]:
        try:
            for future in results:
                while not future.done():
                    if time.monotonic() > self.deadline:
                        raise Stopped
                    with suppress(TimeoutError):
                        future.exception(timeout=_POLL_SECONDS)
                    self._relay.deliver()
                    self.follow_workers()
                    if marks:
                        self.report(sum(mark.done() for mark in marks), len(marks))
            return self.client.gather(results)
        except distributed.KilledWorker:
            self._count_workers()
            self.follow_workers()  # a worker that cannot import a task dies of it
            raise
        finally:
            # Also after success: a timeout's traceback holds them until the next collection.
            _release([*results, *marks])

    def call_each(
        self, name: str, function: Callable[..., Result], calls: Sequence[tuple[Any, ...]]
    ) -> list[Result]:
        run = self.runner(len(calls), solves=True)
        return self._wait([self._submit(name, partial(run, function, *call)) for call in calls])

    def _hold(self, folder: str, own: bool) -> None:
        self._cleanup.enter_context(scratch_on_workers(self.client, folder, own))

    def close(self) -> None:
        with suppress(OSError):  # a lost scheduler must not hide the error that reported it
            _release(list(self._submitted))
            super().close()
