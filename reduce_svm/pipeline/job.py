"""What any fit needs: an engine, a memory plan, a record of its stages, and counted rows."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.numeric import numeric
from reduce_svm.dataset.unlabelled import labelled_rows
from reduce_svm.events import StageFinished, StageStarted, emit
from reduce_svm.execution.counting import counted
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.steps import Pass, complete
from reduce_svm.pipeline.memory import MemoryPlan
from reduce_svm.pipeline.route.device import require_device
from reduce_svm.runtime.allocator import return_freed_memory
from reduce_svm.sampling.survey import SamplePlan, Survey, chained, survey


@dataclass
class Counts:
    """What a running stage fills in."""

    rows_in: int
    rows_out: int | None = None
    n_support: int | None = None


@dataclass
class Job:
    engine: Engine
    memory: MemoryPlan
    started: float = field(default_factory=time.monotonic)
    stages: list[StageFinished] = field(default_factory=list)
    n_passes: int = 0
    buffers: tuple[int, int] = (0, 0)  # the data's `buffer_bytes`

    @classmethod
    def on(cls, engine: Engine, memory_limit: int | None, device: str) -> Self:
        engine.memory_limit = memory_limit
        job = cls(engine, MemoryPlan.of(engine, memory_limit))
        engine.block_bytes = job.memory.block_bytes
        require_device(engine, device)
        return job

    def count_pass(self) -> None:
        self.n_passes += 1

    def _follow_workers(self) -> None:
        """Plan the memory again if workers have joined. It stays as it is when some leave."""
        self.engine.follow_workers()
        if self.engine.slots > self.memory.slots:
            self._plan_again()

    def _plan_again(self) -> None:
        self.memory = MemoryPlan.of(self.engine, self.engine.memory_limit, self.buffers)
        self.engine.block_bytes = min(self.engine.block_bytes, self.memory.block_bytes)

    def buffered(self, data: Dataset) -> Dataset:
        """The same rows, whose readers share the passes' memory with the blocks."""
        if not any(buffers := data.buffer_bytes):
            return data
        self.buffers = buffers
        self._plan_again()
        return self.memory.buffered(data)

    @contextmanager
    def stage(self, name: str, rows_in: int) -> Iterator[Counts]:
        emit(StageStarted(name, int(rows_in)))
        self._follow_workers()
        if self.engine.memory_limit:
            return_freed_memory()
        counts, start = Counts(rows_in), time.monotonic()
        with self.engine.stage(name):
            yield counts
        rows_out, n_support = (n and int(n) for n in (counts.rows_out, counts.n_support))
        seconds = time.monotonic() - start
        self.stages.append(StageFinished(name, int(counts.rows_in), rows_out, n_support, seconds))
        emit(self.stages[-1])

    def count(self, data: Dataset) -> Dataset:
        """The same rows, of known number and width."""
        data = self.buffered(data)
        if not data.is_counted:
            with self.stage("count", 0) as counts:
                self.count_pass()
                data = self._counted(data)
                counts.rows_in = data.n_rows or 0
        if not data.n_rows or not data.n_features:
            raise ValueError("The data has no rows, or no features.")
        return data

    def _counted(self, data: Dataset) -> Dataset:
        return counted(self.engine, data)

    def counted(self, data: Dataset) -> Dataset:
        """The labelled rows, of known number and width, where the tasks run."""
        return labelled_rows(self.engine.place(self.count(data)))

    def numeric(self, data: Dataset) -> Dataset:
        """`counted`, as finite floats."""
        return numeric(self.counted(data))

    def survey(self, data: Dataset, plan: SamplePlan) -> Survey:
        with self.stage("survey", data.n_rows or 0) as counts:
            found = survey(self.engine, data, self.bounded(plan), self.count_pass)
            counts.rows_out = len(found.sample)
        self.suit_blocks_to(found.sample)
        return found

    def bounded(self, plan: SamplePlan) -> SamplePlan:
        return replace(plan, part_bytes=self.memory.summary_bytes)

    def suit_blocks_to(self, sample: Block) -> None:
        """Wide rows get larger blocks."""
        wider = self.memory.block_bytes_for(sample.nbytes / max(1, len(sample)))
        if wider > self.memory.block_bytes:
            self.engine.block_bytes = wider

    def gather(self, data: Dataset, row_bytes: float, what: str, remedy: str) -> Block:
        """All rows in one block, unless `row_bytes` for each would not fit the solver's share."""
        n_rows = data.n_rows or 0
        what = f"{what} holds all {n_rows:,} rows in memory, and"
        self.memory.require_solver(n_rows * row_bytes, what, remedy)
        return self.all_rows(data)

    def all_rows(self, data: Dataset) -> Block:
        with self.stage("gather", data.n_rows or 0):
            return complete(self.engine, gather_step(data), self.count_pass)


def gather_step(data: Dataset) -> Pass[Block]:
    return Pass("gather", data, _listed, chained, _joined)


def _joined(_: Engine, blocks: list[Block]) -> Block:
    return Block.join(blocks)


def _listed(block: Block) -> list[Block]:
    """Blocks are joined only at the end, so that each row is copied once."""
    return [Block(block.X, block.y, block.weight, block.rows, block.target)]


@contextmanager
def open_job(
    n_jobs: int | None, memory_limit: int | None, device: str, local: bool = False
) -> Iterator[Job]:
    """On the active client, unless there is none or `local` is set."""
    with open_engine(n_jobs, local) as engine:
        yield Job.on(engine, memory_limit, device)
