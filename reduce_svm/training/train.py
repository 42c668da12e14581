"""A whole fit: select, stage 1, recover, stage 2, finish."""

import time
from dataclasses import dataclass

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.engine import open_engine
from reduce_svm.runtime.threads import Stopped
from reduce_svm.selection.recovery import FirstStage
from reduce_svm.selection.source import Source
from reduce_svm.solver.pool import Pool, pool_order
from reduce_svm.training import exact
from reduce_svm.training.memory import MemoryPlan
from reduce_svm.training.prepare import count, prepare
from reduce_svm.training.report import Report
from reduce_svm.training.run import Outcome, Run
from reduce_svm.training.settings import Settings


@dataclass(frozen=True)
class Trained:
    """`data` is the input with its size and index base settled."""

    outcome: Outcome
    report: Report
    classes: Array
    class_weight: Array
    data: Dataset


def train(data: Dataset, settings: Settings) -> Trained:
    with open_engine(settings.n_jobs) as engine:
        run = Run(settings, engine, MemoryPlan.of(engine, settings.memory_limit))
        engine.block_bytes = run.memory.block_bytes
        data = count(run, data)
        prepared = prepare(run, data)
        try:
            outcome = _run_stages(run, prepared.source)
        except Stopped:
            assert run.best is not None
            outcome = run.best
    report = Report(
        finish=outcome.finish,
        exact=outcome.exact,
        kkt_gap=outcome.kkt_gap,
        tol=settings.tol,
        n_rows=data.n_rows or 0,
        n_support=len(outcome.model.support),
        n_passes=engine.n_passes,
        device="cpu",
        seconds=time.monotonic() - run.started,
        stages=tuple(run.stages),
        note=outcome.note,
        held_out=outcome.held_out,
    )
    return Trained(outcome, report, prepared.classes, prepared.class_weight, data)


def _run_stages(run: Run, source: Source) -> Outcome:
    problem = source.problem
    with run.stage("select", source.n_rows) as counts:
        selection = run.settings.selector.select(source)
        counts.rows_out = size = len(selection.block)
    exact.require_pool(run, source, size, f"Stage 1 on {size:,} rows", "select fewer")

    pool = Pool.of(selection.block, problem.n_classes)
    if exact.holds_everything(source, pool):
        return exact.proved(source, run.solve("stage 1", problem, pool, problem.tol), np.inf)
    pool = run.solve("stage 1", problem, pool, max(problem.tol, exact.LOOSE_TOL))
    supports = (pool.alpha > 0)[np.argsort(pool_order(selection.block))]
    first = FirstStage(selection, supports, pool.model(problem))
    run.offer(first.model, "none")

    pool = exact.second_stage(run, source, first, pool)
    if run.settings.finish == "none":
        return exact.finish_none(run, source, pool)
    return exact.finish_exact(run, source, pool)
