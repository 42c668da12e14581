"""Recovery, stage 2, and the rounds of checking and refitting that make the result exact."""

import itertools

import numpy as np

from reduce_svm.selection.recovery import FirstStage, Found
from reduce_svm.selection.source import Source
from reduce_svm.solver.pool import Pool
from reduce_svm.training.check import check, kkt_gap
from reduce_svm.training.run import Outcome, Run

import os

LOOSE_TOL = float(os.environ.get("LOOSE", 0.05))  # for a model that only guides the choice of rows
_GROWTH = 4
_ROOM = 1.25  # pool rows for each support vector, below which rounds would make little progress

_STALLED = (
    "the solver stalled before reaching tol. The problem is badly scaled: standardise the "
    "features, or lower C, gamma, the degree or the largest weights."
)


def pool_capacity(run: Run, source: Source) -> int:
    return run.memory.pool_rows(source.sample.nbytes / len(source.sample), len(source.counts))


def require_pool(run: Run, source: Source, n_rows: float, what: str, remedy: str) -> None:
    row = run.memory.pool_row_bytes(source.sample.nbytes / len(source.sample), len(source.counts))
    run.memory.require_solver(n_rows * row, what, remedy)


def second_stage(run: Run, source: Source, first: FirstStage, pool: Pool) -> Pool:
    """The recovered rows, pooled with stage 1's support vectors as the warm start."""
    pool, problem = pool.support_only(), source.problem
    with run.stage("recover", source.n_rows) as counts:
        room = max(1, pool_capacity(run, source) - len(pool))
        found = run.settings.recovery.recover(source, first, room)
        counts.rows_out = len(found.block)
    seeds = source.draw(0)  # so that no pair lacks a class, whatever was recovered
    pool = pool.with_rows(seeds, np.ones((len(seeds), problem.n_classes - 1), bool))
    if run.settings.max_time:
        pool = _grow(run, source, pool, found)
    return pool.with_rows(found.block, found.member)


def _grow(run: Run, source: Source, pool: Pool, found: Found) -> Pool:
    """Solve ever larger shares first. That costs little, and an interrupted solve is no model."""
    order, size = np.argsort(found.rank), len(found.rank)
    sizes = []
    while (size := size // _GROWTH) > 2 * len(pool):
        sizes.append(size)
    for size in reversed(sizes):
        part = found.take(order[:size])
        pool = run.solve("grow", source.problem, pool.with_rows(part.block, part.member), LOOSE_TOL)
        run.offer(pool.model(source.problem), "none")
    pool.pairs["pending"] = True
    return pool


def finish_none(run: Run, source: Source, pool: Pool) -> Outcome:
    pool = run.solve("stage 2", source.problem, pool, source.problem.tol, run.checkpoint.save_pool)
    stalled = bool(pool.pairs["stalled"].any())
    note = (
        _STALLED if stalled else 'finish="none" leaves the rows that were not recovered unchecked.'
    )
    return Outcome(pool.model(source.problem), "none", note=note, trouble=stalled)


def finish_exact(run: Run, source: Source, pool: Pool) -> Outcome:
    """Check and refit until a check brings no row that moves the solution."""
    problem, capacity = source.problem, pool_capacity(run, source)
    pool = run.solve("stage 2", problem, pool, problem.tol, run.checkpoint.save_pool)
    for round_ in itertools.count(1):
        model = pool.model(problem)
        run.offer(model, "none")
        if pool.pairs["stalled"].any():
            return Outcome(model, "exact", note=_STALLED, trouble=True)
        if holds_everything(source, pool):
            return proved(source, pool, np.inf)
        what = f"The exact SVM has at least {pool.n_support:,} support vectors, and"
        require_pool(run, source, _ROOM * pool.n_support, what, 'use finish="budget"')

        with run.stage(f"check {round_}", source.n_rows) as counts:
            found = check(source, pool, model, capacity - pool.n_support)
            counts.rows_out = len(found.block)
        steps, kept = pool.pairs["steps"].sum(), pool.trimmed(capacity - len(found.block))
        grown = kept.with_rows(found.block, found.member)
        if len(found.block):
            grown = run.solve(
                f"refit {round_}", problem, grown, problem.tol, run.checkpoint.save_pool
            )
        if grown.pairs["steps"].sum() == steps and not grown.pairs["stalled"].any():
            for name, wider in (("top", np.maximum), ("bottom", np.minimum)):
                grown.pairs[name] = wider(grown.pairs[name], pool.pairs[name])
            if kkt_gap(grown, found.cut) <= problem.tol or len(kept) < len(pool):
                return proved(source, grown, found.cut)
        pool = grown
    raise AssertionError


def holds_everything(source: Source, pool: Pool) -> bool:
    return len(pool) == source.n_rows and bool(pool.member.all() and pool.block.rows.min() >= 0)


def proved(source: Source, pool: Pool, cut: float) -> Outcome:
    problem, gap = source.problem, kkt_gap(pool, cut)
    model = pool.model(problem)
    if pool.pairs["stalled"].any():
        return Outcome(model, "exact", gap, note=_STALLED, trouble=True)
    if gap > problem.tol:
        note = "more rows lie on the margin than memory_limit can hold, so the proof is incomplete."
        return Outcome(model, "exact", gap, note=note, trouble=True)
    if not problem.kernel.definite:
        note = "this kernel is indefinite, so a KKT point, as this is, need not be the optimum."
        return Outcome(model, "exact", gap, note=note)
    return Outcome(model, "exact", gap, exact=True)
