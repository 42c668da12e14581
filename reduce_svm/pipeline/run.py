"""What the stages of one computation share: a job, its deadline, and its best model so far."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from reduce_svm.dataset.dataset import Dataset
from reduce_svm.events import StageFinished
from reduce_svm.execution.counting import counted
from reduce_svm.execution.graph import counted_in_place
from reduce_svm.pipeline.job import Job
from reduce_svm.pipeline.report import Report
from reduce_svm.runtime.threads import Stopped
from reduce_svm.selection.source import Source
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.solver.pairs import Patience, solve_pool
from reduce_svm.solver.pool import Pool, Problem

# A solve returns this often, so that a checkpoint or a lost worker costs no more.
_SLICE_SECONDS = 30.0
LOOSE_TOL = 0.05  # for a model that only guides the choice of rows
POOL_ROOM = 1.25  # pool rows for each support vector, below which rounds would make little progress

STALLED = (
    "the solver stalled before reaching tol. The problem is badly scaled: standardise the "
    "features, raise tol, or lower C, gamma, the degree or the largest weights."
)


@dataclass(frozen=True)
class Outcome:
    """A model and what is known of it. `trouble` means that the user should be warned."""

    model: PairwiseModel
    finish: str
    kkt_gap: float | None = None
    exact: bool = False
    note: str = ""
    trouble: bool = False
    held_out: dict[str, float] | None = None
    pool: Callable[[], Pool] | None = None  # makes that of an exact solution

    def report(self, job: Job, data: Dataset, tol: float) -> Report:
        return Report(
            finish=self.finish,
            exact=self.exact,
            kkt_gap=self.kkt_gap,
            tol=tol,
            n_rows=data.n_rows or 0,
            n_support=len(self.model.support),
            n_passes=job.n_passes,
            device=job.engine.device,
            seconds=time.monotonic() - job.started,
            stages=tuple(job.stages),
            note=self.note,
            held_out=self.held_out,
            n_unlabelled=data.n_unlabelled or 0,
        )


@dataclass
class Run(Job):
    """`in_graph` says that it is one task of a Dask graph, whose other tasks read the pieces."""

    max_time: float | None = None
    in_graph: bool = False
    best: Outcome | None = None
    _placed: Dataset | None = None

    @property
    def deadline(self) -> float:
        return self.started + (self.max_time or math.inf)

    def take_up(self, records: Sequence[StageFinished], n_passes: int, device: str) -> None:
        """Go on from the stages of earlier runs, whose time counts too."""
        self.stages, self.n_passes = list(records), n_passes
        self.started -= sum(record.seconds for record in records)
        if device == "cuda" and not self.engine.missing_gpu():
            self.engine.device = device

    def _counted(self, data: Dataset) -> Dataset:
        return (counted_in_place if self.in_graph else counted)(self.engine, data)

    def on_pieces(self, data: Dataset, counted: Dataset) -> Dataset:
        """`data`, which derives from the `counted` input, read from where the tasks run."""
        if self._placed is None:
            counted = self.buffered(counted)
            self._placed = counted if self.in_graph else self.engine.place(counted)
        placed = self._placed
        return replace(data, pieces=placed.pieces, lengths=placed.lengths, graph=placed.graph)

    def pool_capacity(self, source: Source) -> int:
        return self.memory.pool_rows(source.sample.nbytes / len(source.sample), len(source.counts))

    def require_pool(self, source: Source, n_rows: float, what: str, remedy: str) -> None:
        row_bytes = source.sample.nbytes / len(source.sample)
        needed = n_rows * self.memory.pool_row_bytes(row_bytes, len(source.counts))
        self.memory.require_solver(needed, what, remedy)

    def offer(
        self, model: PairwiseModel, finish: str, held_out: dict[str, float] | None = None
    ) -> None:
        """Keep the model to return if time runs out. From now on, it may."""
        note = f"max_time={self.max_time} ran out; this is the best model until then."
        self.best = Outcome(model, finish, note=note, trouble=True, held_out=held_out)
        self.engine.deadline = self.deadline

    def solve(
        self,
        name: str,
        problem: Problem,
        pool: Pool,
        tol: float,
        on_slice: Callable[[Pool], None] = lambda _: None,
    ) -> Pool:
        """Solve the pool's pending pairs, as one stage."""
        with self.stage(name, pool.block.n_source_rows) as counts:
            cache, patience = self.memory.cache_bytes(pool), Patience(pool)
            while pool.pairs["pending"].any():
                # A first model must come in time too; after it, the engine minds the deadline.
                left = self.deadline - time.monotonic() if self.best is None else math.inf
                seconds = min(_SLICE_SECONDS, max(left, 0.5))
                changes = self.engine.call(name, _changes, problem, pool, tol, seconds, cache)
                pool = replace(pool, **changes)
                patience.mark_stalled(pool)
                on_slice(pool)
                if pool.pairs["pending"].any() and time.monotonic() > self.deadline:
                    if self.best is None:
                        self.offer(pool.model(problem), "none")
                    raise Stopped
            counts.n_support = pool.n_support
        return pool


def _changes(*arguments: Any) -> dict[str, Any]:
    """What `solve_pool` changes, so that the rows need not travel back from a worker."""
    pool = solve_pool(*arguments)
    return {"alpha": pool.alpha, "residual": pool.residual, "pairs": pool.pairs}
