"""Recovery, stage 2, and the rounds of checking and refitting that make the result exact."""

from functools import partial

import numpy as np

from reduce_svm.kernels.space import GRID_FEATURES
from reduce_svm.selection.recovery import FirstStage, Found
from reduce_svm.selection.source import Source
from reduce_svm.solver.pool import Pool, Problem
from reduce_svm.training.check import SLACK, check, kkt_gap
from reduce_svm.training.run import Outcome, Run

LOOSE_TOL = 0.05  # for a model that only guides the choice of rows
_SMALL_PAIR = 90_000  # rows; half as many on the few features where a grid makes checks cheap
_GROWTH = 4
_ROOM = 1.25  # pool rows for each support vector, below which rounds would make little progress

STALLED = (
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
        counts.rows_out, run.recovered = len(found.block), found.block.rows
    seeds = source.draw(0)  # so that no pair lacks a class, whatever was recovered
    pool = pool.with_rows(seeds, np.ones((len(seeds), problem.n_classes - 1), bool))
    if run.settings.max_time and not problem.total:
        pool = _grow(run, source, pool, found)
    pool = pool.with_rows(found.block, found.member)
    return _with_room(run, source, first, pool) if problem.total else pool


def _with_room(run: Run, source: Source, first: FirstStage, pool: Pool) -> Pool:
    """Add the next rows in line until the bounds have more than enough room for the total."""
    problem, capacity = source.problem, pool_capacity(run, source)
    while problem.C * pool.block.weight.sum() < min(1.05, (1 + 1 / problem.nu) / 2) * problem.total:
        what = f"The one-class SVM needs over {len(pool):,} rows in memory, and"
        require_pool(run, source, _ROOM * len(pool) + 1, what, 'use finish="budget"')
        with run.stage("widen", source.n_rows) as counts:
            found = check(source, pool, first.model, min(len(pool), capacity - len(pool)), np.inf)
            counts.rows_out = len(found.block)
        pool = pool.with_rows(found.block, found.member)
    return pool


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
    return pool.unsolved_above(source.problem.tol)


def finish_none(run: Run, source: Source, pool: Pool) -> Outcome:
    problem = source.problem
    pool = run.solve("stage 2", problem, pool, problem.tol, run.checkpoint.save_pool)
    stalled = bool(pool.pairs["stalled"].any())
    note = STALLED if stalled else 'finish="none" does not check the rows that were left out.'
    return Outcome(pool.model(problem), "none", note=note, trouble=stalled)


def finish_exact(run: Run, source: Source, pool: Pool) -> Outcome:
    """Check and refit until a check brings no row that moves the solution."""
    problem, capacity = source.problem, pool_capacity(run, source)
    solve = partial(run.solve, problem=problem, on_slice=run.checkpoint.save_pool)
    # The solver sets the other rows aside for less than it would cost to check them.
    most = len(pool) < source.n_rows < 2 * pool.member.mean() * len(pool)
    if most and source.n_rows <= capacity and not run.settings.staged:
        member = np.ones((source.n_rows, problem.n_classes - 1), bool)
        pool = pool.with_rows(run.all_rows(source.data), member)
    pool, round_ = solve("stage 2", pool=pool.unsolved_above(problem.tol), tol=problem.tol), 0
    while not (pool.pairs["stalled"].any() or holds_everything(source, pool)):
        model, round_ = pool.model(problem, SLACK / 20), round_ + 1
        run.offer(pool.model(problem), "none")
        what = f"The exact SVM has at least {pool.n_support:,} support vectors, and"
        require_pool(run, source, _ROOM * pool.n_support, what, 'use finish="budget"')
        with run.stage(f"check {round_}", source.n_rows) as counts:
            found = check(source, pool, model, capacity - pool.n_support)
            counts.rows_out = len(found.block)

        before, kept = pool.pairs, pool.trimmed(capacity - len(found.block))
        full = len(kept) < len(pool)
        pool = kept.with_rows(found.block, found.member).unsolved_above(problem.tol)
        if pool.pairs["pending"].any():
            pool = solve(f"refit {round_}", pool=pool, tol=problem.tol)
        if np.array_equal(pool.pairs["steps"], before["steps"]):
            # The rows that were trimmed still count, through the extremes that they were part of.
            pool.pairs["top"] = np.maximum(pool.pairs["top"], before["top"])
            pool.pairs["bottom"] = np.minimum(pool.pairs["bottom"], before["bottom"])
            if full or kkt_gap(pool, found.cut) <= problem.tol:
                return verdict_on(problem, pool, found.cut)
    return verdict_on(problem, pool, np.inf)


def suits_one_stage(run: Run, source: Source) -> bool:
    """Whether the pairs are so small that selecting rows would only cost time."""
    most = _SMALL_PAIR / (2 if source.sample.X.shape[1] <= GRID_FEATURES else 1)
    return source.n_rows <= min(most * source.problem.n_classes / 2, pool_capacity(run, source))


def whole_pool(run: Run, source: Source) -> Pool:
    rows = source.sample if len(source.sample) == source.n_rows else run.all_rows(source.data)
    return Pool.of(rows, source.problem.n_classes)


def holds_everything(source: Source, pool: Pool) -> bool:
    return len(pool) == source.n_rows and bool(pool.member.all() and pool.block.rows.min() >= 0)


def verdict_on(problem: Problem, pool: Pool, cut: float) -> Outcome:
    """What may be claimed of a solved pool, if no row outside has y f(x) below `cut`."""
    model, gap = pool.model(problem), kkt_gap(pool, cut)
    if pool.pairs["stalled"].any():
        return Outcome(model, "exact", note=STALLED, trouble=True)
    if gap > problem.tol:
        note = "more rows lie on the margin than memory_limit can hold, so the proof is incomplete."
        return Outcome(model, "exact", gap, note=note, trouble=True)
    if not problem.kernel.definite:
        note = "this kernel is indefinite, so a KKT point, as this is, need not be the optimum."
        return Outcome(model, "exact", gap, note=note)
    return Outcome(model, "exact", gap, exact=True, pool=pool)
