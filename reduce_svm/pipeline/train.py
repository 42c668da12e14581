"""A whole fit: select, stage 1, recover, stage 2, finish."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.kernels.user import UserKernel
from reduce_svm.pipeline import exact
from reduce_svm.pipeline.calibrate import calibrate
from reduce_svm.pipeline.check import holds_rows_of
from reduce_svm.pipeline.checkpoint import Checkpoint
from reduce_svm.pipeline.contest import centre_count, finish_on_budget
from reduce_svm.pipeline.device import choose_device
from reduce_svm.pipeline.job import open_job
from reduce_svm.pipeline.memory import MemoryLimitError
from reduce_svm.pipeline.prepare import Prepared, prepare
from reduce_svm.pipeline.report import Report
from reduce_svm.pipeline.run import Outcome, Run
from reduce_svm.pipeline.settings import Settings
from reduce_svm.pipeline.sizes import Projection
from reduce_svm.runtime.threads import Stopped, check_stop
from reduce_svm.sampling.classes import Classes
from reduce_svm.selection.recovery import FirstStage
from reduce_svm.solver.calibration import Calibration
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.solver.pool import Pool, pool_order


@dataclass(frozen=True)
class Trained:
    """`data` is the input with its size and index base settled. `model` is in the user's units."""

    model: PairwiseModel
    outcome: Outcome
    report: Report
    classes: Classes
    data: Dataset
    recovered: Array
    calibration: Calibration | None


def train(data: Dataset, settings: Settings, warm: Pool | None = None) -> Trained:
    """`warm` is a start for the exact finish. It is ignored unless its rows are the data's."""
    local = isinstance(settings.kernel, UserKernel)  # its rows are in this process's memory
    with open_job(settings.n_jobs, settings.memory_limit, settings.device, local) as job:
        run, engine = Run(job.engine, job.memory, settings=settings), job.engine
        data = settings.task.rows(run.numeric(data))
        if settings.checkpoint is not None:
            with run.stage("fingerprint", data.n_rows or 0):
                run.count_pass()
                run.checkpoint = Checkpoint.open(engine, data, settings)
        prepared = prepare(run, data)
        source, statement = prepared.source, prepared.statement
        choose_device(engine, settings.device, source.n_rows, source.sample.X)
        try:
            outcome = _run_stages(run, prepared, warm)
        except Stopped:
            check_stop()  # only this fit's own deadline leaves a result
            assert run.best is not None
            outcome = run.best
        calibration = None
        if settings.calibrate:
            calibration = calibrate(run, source, outcome, statement.classes.weight)
    model, gap = statement.published(outcome.model), outcome.kkt_gap
    report = replace(outcome, model=model, kkt_gap=gap and gap * statement.unit).report(
        run, data, settings.tol
    )
    report = replace(report, measure=statement.measure)
    recovered = np.unique(run.recovered) if settings.task.copies > 1 else run.recovered
    return Trained(model, outcome, report, statement.classes, data, recovered, calibration)


def _run_stages(run: Run, prepared: Prepared, warm: Pool | None) -> Outcome:
    source, sizes = prepared.source, prepared.sizes
    finish, problem = run.settings.finish, source.problem
    second = exact.finish_none if finish == "none" else exact.finish_exact
    if warm and not holds_rows_of(source, warm):
        warm = None
    if (resumed := warm or run.checkpoint.pool()) is not None:
        try:
            return second(run, source, resumed)
        except MemoryLimitError:
            if finish != "auto":  # which goes on to a budget model, as if it had not been resumed
                raise
        del resumed
    max_support = centre_count(run, source) if finish == "budget" else 0

    if not run.settings.staged and sizes.cost is None and exact.suits_one_stage(run, source):
        return exact.solve_whole(run, source)

    with run.stage("select", source.n_rows) as counts:
        selection = run.settings.selector.represent(source)
        counts.rows_out = size = len(selection.block)
    exact.require_pool(run, source, size, f"Stage 1 on {size:,} rows", "select fewer")
    pool = Pool.of(selection.block, problem.n_classes)
    if finish != "budget" and pool.holds_all(source.n_rows):
        return exact.solve_and_prove(run, source, "stage 1", pool)
    tol = max(problem.tol, exact.LOOSE_TOL)
    pool = run.solve("stage 1", problem.on_sample(pool.block), pool, tol)
    supports = (pool.alpha > 0)[np.argsort(pool_order(selection.block))]
    first = FirstStage(selection, supports, pool.model(problem))
    if finish == "budget":
        return finish_on_budget(run, prepared, first, max_support, None)
    run.offer(first.model, "none")

    if sizes.cost is None or not problem.kernel.definite:
        return second(run, source, exact.second_stage(run, source, first, pool))
    projection = Projection.measure(run, source, sizes.cost)
    if finish == "exact":
        support = projection.support(source.n_rows)
        what = f"The exact SVM is projected to have {support:,.0f} support vectors, and"
        exact.require_pool(run, source, support, what, 'use finish="budget"')
        return second(run, source, exact.second_stage(run, source, first, pool))
    if projection.affords(source.n_rows) and not run.checkpoint.holds_budget_model:
        with suppress(MemoryLimitError):  # more support vectors than projected
            return second(run, source, exact.second_stage(run, source, first, pool))
    return finish_on_budget(run, prepared, first, centre_count(run, source), projection)
