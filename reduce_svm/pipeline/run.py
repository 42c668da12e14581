"""The state that a two-stage fit's stages share: its deadline, its checkpoint, its best model."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.pipeline.checkpoint import Checkpoint
from reduce_svm.pipeline.job import Job
from reduce_svm.pipeline.report import Report
from reduce_svm.pipeline.settings import Settings
from reduce_svm.runtime.threads import Stopped
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.solver.pairs import Patience, solve_pool
from reduce_svm.solver.pool import Pool, Problem

# A solve returns this often, so that a checkpoint or a lost worker costs no more.
_SLICE_SECONDS = 30.0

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


@dataclass(kw_only=True)
class Run(Job):
    settings: Settings
    best: Outcome | None = None
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    recovered: Array = field(default_factory=lambda: np.arange(0))

    @property
    def deadline(self) -> float:
        return self.started + (self.settings.max_time or math.inf)

    def offer(
        self, model: PairwiseModel, finish: str, held_out: dict[str, float] | None = None
    ) -> None:
        """Keep the model to return if time runs out. From now on, it may."""
        note = f"max_time={self.settings.max_time} ran out; this is the best model until then."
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
        with self.stage(name, len(pool)) as counts:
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
