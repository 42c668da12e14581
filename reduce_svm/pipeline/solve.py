"""Solve: the SVM of the rows that were selected or recovered."""

from dataclasses import dataclass, replace

import numpy as np

from reduce_svm.pipeline.check import next_in_line
from reduce_svm.pipeline.run import LOOSE_TOL, POOL_ROOM, Run
from reduce_svm.pipeline.state import Stage, State
from reduce_svm.selection.recovery import Found
from reduce_svm.selection.source import Source
from reduce_svm.solver.pool import Pool

_GROWTH = 4


@dataclass(frozen=True)
class Solve(Stage):
    """Representatives only guide the recovery, and are solved roughly. Other rows, to `tol`.

    `number` is its place among the plan's solves, and `checked` says that the proof follows.
    """

    number: int
    checked: bool = False

    @property
    def shown(self) -> tuple[str, ...]:  # type: ignore[override]
        return (f"stage {self.number}",)

    def run(self, run: Run, state: State) -> State:
        source, (name,) = state.rows(run), self.shown
        problem, selection = replace(source.problem, checked=self.checked), None
        if state.pool is not None:
            pool = _refilled(run, state, source).unsolved_above(problem.tol)
        else:
            size, selection = len(state.kept), None if state.found else state.selection
            run.require_pool(source, size, f"Stage 1 on {size:,} rows", "select fewer")
            pool = Pool.of(state.kept, problem.n_classes)
        if selection and not pool.holds_all(source.n_rows):
            pool = run.solve(
                name, source.problem.on_sample(pool.block), pool, max(problem.tol, LOOSE_TOL)
            )
        else:
            pool = run.solve(name, problem, pool, problem.tol, state.checkpoint.save_pool)
        return replace(state, pool=pool, selection=selection, found=None, n_solves=self.number)


def _refilled(run: Run, state: State, source: Source) -> Pool:
    """The recovered rows, pooled with the last solve's support vectors as the warm start."""
    assert state.pool is not None
    if (found := state.found) is None:
        return state.pool
    problem, seeds = source.problem, source.draw(0)  # so that no pair lacks a class
    pool = state.pool.support_only()
    pool = pool.with_rows(seeds, np.ones((len(seeds), problem.n_classes - 1), bool))
    if run.max_time and problem.has_room_in(pool.block):
        pool = _grown(run, source, pool, found)
    return _widened(run, state, source, pool.with_rows(found.block, found.member))


def _grown(run: Run, source: Source, pool: Pool, found: Found) -> Pool:
    """Solve ever larger shares first. That costs little, and an interrupted solve is no model."""
    order, size = np.argsort(found.rank), len(found.rank)
    sizes = []
    while (size := size // _GROWTH) > 2 * len(pool):
        sizes.append(size)
    for size in reversed(sizes):
        part = found.take(order[:size])
        pool = run.solve("grow", source.problem, pool.with_rows(part.block, part.member), LOOSE_TOL)
        run.offer(pool.model(source.problem), "none")
    return pool


def _widened(run: Run, state: State, source: Source, pool: Pool) -> Pool:
    """Add the next rows in line until a one-class SVM's bounds have room for its total."""
    problem, capacity = source.problem, run.pool_capacity(source)
    while not problem.has_room_in(pool.block):
        what = f"The one-class SVM needs over {len(pool):,} rows in memory, and"
        run.require_pool(source, POOL_ROOM * len(pool) + 1, what, 'use finish="budget"')
        with run.stage("widen", source.n_source_rows) as counts:
            limit, model = min(len(pool), capacity - len(pool)), state.first_stage().model
            found = next_in_line(source, pool, model, limit, np.inf)
            counts.rows_out = len(found.block)
        pool = pool.with_rows(found.block, found.member)
    return pool
