"""Prove: check every row, and refit until the proof holds."""

from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from reduce_svm.pipeline.check import check
from reduce_svm.pipeline.proof import Claim, verdict
from reduce_svm.pipeline.run import POOL_ROOM, Run
from reduce_svm.pipeline.state import Stage, State
from reduce_svm.solver.pool import Pool

# Failed checks that bring no new violator, after which the solver keeps to float64, and gives up.
_SETBACKS_IN_FLOAT32, _MOST_SETBACKS = 2, 6
_NEAR_STALL = 100  # times tol


class Prove(Stage):
    shown = ("check",)

    def run(self, run: Run, state: State) -> State:
        assert state.pool is not None
        source, pool, setbacks, idle = state.rows(run), state.pool, 0, False
        problem, capacity = source.problem, run.pool_capacity(source)
        for round_ in count(1):
            model = pool.model(problem)
            run.offer(model, "none")
            if not pool.holds_all(source.n_rows):
                what = f"The exact SVM has at least {pool.n_support:,} support vectors, and"
                run.require_pool(source, POOL_ROOM * pool.n_support, what, 'use finish="budget"')

            claim = Claim(problem, model, np.full(len(model.bias), problem.C))
            with run.stage(f"check {round_}", source.n_source_rows) as counts:
                limit = max(1, capacity - pool.n_support)
                evidence, found, margins = check(source, pool, claim, limit)
                counts.rows_out = found.block.n_source_rows
            gaps = claim.gaps(evidence, source.n_rows)
            no_news = bool(found.rank.min(initial=1) > 1 - problem.tol / 4)
            setbacks += max(_stalls(pool, problem.tol), idle, no_news)
            if gaps.max() <= problem.tol or setbacks >= _MOST_SETBACKS:
                break

            pool = pool.with_margins(margins).trimmed(capacity - len(found.block))
            pool = pool.with_rows(found.block, found.member).with_pending(gaps > problem.tol)
            manner = replace(problem, checked=True, precise=setbacks >= _SETBACKS_IN_FLOAT32)
            steps, tol = pool.pairs["steps"].sum(), problem.tol / (1 + setbacks)
            pool = run.solve(f"refit {round_}", manner, pool, tol, state.checkpoint.save_pool)
            idle = pool.pairs["steps"].sum() == steps
        outcome = verdict(model, float(gaps.max()), problem.tol)
        solved = partial(pool.with_margins, margins) if outcome.exact else None
        return replace(state, outcome=replace(outcome, pool=solved), pool=None)


def _stalls(pool: Pool, tol: float) -> int:
    """The setbacks that stalls count as. The check's residuals may end one near the solution."""
    stalled = pool.pairs[pool.pairs["stalled"]]
    near = (stalled["top"] - stalled["bottom"] < _NEAR_STALL * tol).all()
    return 0 if not len(stalled) else _SETBACKS_IN_FLOAT32 if near else _MOST_SETBACKS
