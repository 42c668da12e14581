"""Recovery, stage 2, and the rounds of checking and refitting that make the result exact."""

from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from reduce_svm.dataset.block import Block
from reduce_svm.kernels.space import GRID_FEATURES
from reduce_svm.pipeline.check import check, next_in_line
from reduce_svm.pipeline.proof import Claim, verdict
from reduce_svm.pipeline.run import STALLED, Outcome, Run
from reduce_svm.selection.recovery import FirstStage, Found
from reduce_svm.selection.source import Source
from reduce_svm.solver.pool import Pool

LOOSE_TOL = 0.05  # for a model that only guides the choice of rows
_SMALL_PAIR = 90_000  # rows; half as many on the few features where a grid makes checks cheap
_GROWTH = 4
_ROOM = 1.25  # pool rows for each support vector, below which rounds would make little progress
# Failed checks that bring no new violator, after which the solver keeps to float64, and gives up.
_SETBACKS_IN_FLOAT32, _MOST_SETBACKS = 2, 6
_NEAR_STALL = 100  # times tol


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
            limit = min(len(pool), capacity - len(pool))
            found = next_in_line(source, pool, first.model, limit, np.inf)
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
    # The solver sets the other rows aside for less than it would cost to check them.
    most = len(pool) < source.n_rows < 2 * pool.member.mean() * len(pool)
    if most and source.n_rows <= pool_capacity(run, source) and not run.settings.staged:
        rows, source = _gathered(run, source)
        pool = pool.with_rows(rows, np.ones((len(rows), pool.n_classes - 1), bool))
    return solve_and_prove(run, source, "stage 2", pool.unsolved_above(source.problem.tol))


def solve_whole(run: Run, source: Source) -> Outcome:
    rows, source = _gathered(run, source)
    return solve_and_prove(run, source, "stage 1", Pool.of(rows, source.problem.n_classes))


def _gathered(run: Run, source: Source) -> tuple[Block, Source]:
    """All rows, and the source to check them from. On a cluster, the workers share that work."""
    rows = source.sample if len(source.sample) == source.n_rows else run.all_rows(source.data)
    return rows, replace(source, gathered=rows) if run.engine.is_local else source


def solve_and_prove(run: Run, source: Source, name: str, pool: Pool) -> Outcome:
    """Solve the pool as the stage `name`, then check and refit until the proof holds."""
    problem, capacity, setbacks = source.problem, pool_capacity(run, source), 0
    for round_ in count(1):
        manner = replace(problem, checked=True, precise=setbacks >= _SETBACKS_IN_FLOAT32)
        steps = pool.pairs["steps"].sum()
        pool = run.solve(name, manner, pool, problem.tol / (1 + setbacks), run.checkpoint.save_pool)
        model, idle = pool.model(problem), round_ > 1 and pool.pairs["steps"].sum() == steps
        run.offer(model, "none")
        if not pool.holds_all(source.n_rows):
            what = f"The exact SVM has at least {pool.n_support:,} support vectors, and"
            require_pool(run, source, _ROOM * pool.n_support, what, 'use finish="budget"')

        claim = Claim(problem, model, np.full(len(model.bias), problem.C))
        with run.stage(f"check {round_}", source.n_rows) as counts:
            evidence, found, margins = check(source, pool, claim, max(1, capacity - pool.n_support))
            counts.rows_out = len(found.block)
        gaps = claim.gaps(evidence, source.n_rows)
        setbacks += max(
            _stalls(pool, problem.tol), idle, bool(found.rank.min(initial=1) > 1 - problem.tol / 4)
        )
        if gaps.max() <= problem.tol or setbacks >= _MOST_SETBACKS:
            break
        pool = pool.with_margins(margins).trimmed(capacity - len(found.block))
        pool = pool.with_rows(found.block, found.member).with_pending(gaps > problem.tol)
        name = f"refit {round_}"
    outcome = verdict(model, float(gaps.max()), problem.tol)
    return replace(outcome, pool=partial(pool.with_margins, margins) if outcome.exact else None)


def _stalls(pool: Pool, tol: float) -> int:
    """The setbacks that stalls count as. The check's residuals may end one near the solution."""
    stalled = pool.pairs[pool.pairs["stalled"]]
    near = (stalled["top"] - stalled["bottom"] < _NEAR_STALL * tol).all()
    return 0 if not len(stalled) else _SETBACKS_IN_FLOAT32 if near else _MOST_SETBACKS


def suits_one_stage(run: Run, source: Source) -> bool:
    """Whether the pairs are so small that selecting rows would only cost time."""
    most = _SMALL_PAIR / (2 if source.sample.X.shape[1] <= GRID_FEATURES else 1)
    return source.n_rows <= min(most * source.problem.n_classes / 2, pool_capacity(run, source))
