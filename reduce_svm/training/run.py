"""The state that a fit's stages share: the clock, the record of stages, the best model so far."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.engine import Engine
from reduce_svm.events import Stage, StageStarted, emit
from reduce_svm.runtime.threads import Stopped
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.solver.pairs import solve_pool
from reduce_svm.solver.pool import Pool, Problem
from reduce_svm.training.checkpoint import Checkpoint
from reduce_svm.training.memory import MemoryPlan
from reduce_svm.training.settings import Settings

# A solve returns this often, so that a checkpoint or a lost worker costs no more.
_SLICE_SECONDS = 30.0


@dataclass
class Counts:
    """What a running stage fills in."""

    rows_in: int
    rows_out: int | None = None
    n_support: int | None = None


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
    pool: Pool | None = None  # of an exact solution


@dataclass
class Run:
    settings: Settings
    engine: Engine
    memory: MemoryPlan
    started: float = field(default_factory=time.monotonic)
    stages: list[Stage] = field(default_factory=list)
    best: Outcome | None = None
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    n_passes: int = 0
    recovered: Array = field(default_factory=lambda: np.arange(0))

    def count_pass(self) -> None:
        self.n_passes += 1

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

    @contextmanager
    def stage(self, name: str, rows_in: int) -> Iterator[Counts]:
        emit(StageStarted(name, int(rows_in)))
        counts, start = Counts(rows_in), time.monotonic()
        with self.engine.stage(name):
            yield counts
        rows_out, n_support = (n and int(n) for n in (counts.rows_out, counts.n_support))
        seconds = time.monotonic() - start
        self.stages.append(Stage(name, int(counts.rows_in), rows_out, n_support, seconds))
        emit(self.stages[-1])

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
            cache = self.memory.cache_bytes(pool)
            while pool.pairs["pending"].any():
                # A first model must come in time too; after it, the engine minds the deadline.
                left = self.deadline - time.monotonic() if self.best is None else math.inf
                seconds = min(_SLICE_SECONDS, max(left, 0.5))
                pool = self.engine.call(name, solve_pool, problem, pool, tol, seconds, cache)
                on_slice(pool)
                if pool.pairs["pending"].any() and time.monotonic() > self.deadline:
                    if self.best is None:
                        self.offer(pool.model(problem), "none")
                    raise Stopped
            counts.n_support = pool.n_support
        return pool
