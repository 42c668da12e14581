"""When the exact SVM is out of reach: a budget model, or an exact sample if that scores better."""

import numpy as np

from reduce_svm.pipeline.budget import BudgetFit
from reduce_svm.pipeline.held_out import HeldOut
from reduce_svm.pipeline.prepare import Prepared
from reduce_svm.pipeline.run import Outcome, Run
from reduce_svm.pipeline.sizes import DEFAULT_CENTRES, Projection
from reduce_svm.selection.recovery import FirstStage
from reduce_svm.selection.source import CLASS_FLOOR, Source
from reduce_svm.solver.pool import Pool

_FEWEST_CENTRES = 200  # unless fewer are asked for


def centre_count(run: Run, source: Source) -> int:
    k, asked = len(source.counts), run.settings.max_support
    if not source.problem.kernel.definite:
        raise ValueError('finish="budget" needs a positive definite kernel, and this one is not.')
    if asked is not None and asked < k:
        raise ValueError(f"max_support is {asked}, but each of the {k} classes needs a centre.")
    row_bytes = source.sample.nbytes / len(source.sample)
    affordable = run.memory.affordable_centres(DEFAULT_CENTRES, row_bytes, k)
    count = min(asked or max(affordable, _FEWEST_CENTRES, k), source.n_rows)
    what = f"A budget model on {count:,} centres"
    run.memory.require_solver(
        run.memory.budget_bytes(count, row_bytes, k), what, "lower max_support"
    )
    return count


def finish_on_budget(
    run: Run,
    prepared: Prepared,
    first: FirstStage,
    max_support: int,
    projection: Projection | None,
) -> Outcome:
    """With a `projection` the finish is "auto", and an exact SVM of a sample may win instead."""
    source = prepared.source
    held_out = HeldOut(source, first, prepared.sizes.keys_of_unseen, prepared.statement.merit)
    projection = None if source.problem.total else projection  # no score says which is better
    baseline = held_out.score("stage 1", first.model)
    to_beat = baseline if projection else -np.inf
    fit = BudgetFit(run, source, first, held_out, max_support, to_beat)
    fit.fit_samples()
    fit.fit_strides()
    if fit.fit_seen_rows() >= to_beat or projection is None:
        return fit.finish()

    # The boundary is too intricate for so few centres, so more rows serve an exact SVM better.
    del fit
    pool = _largest_affordable(source, held_out, projection)
    model = run.solve("sample", source.problem, pool, source.problem.tol).model(source.problem)
    size = len(np.unique(pool.block.rows))
    if held_out.score("sample", model) < baseline:
        model, size = first.model, len(first.selection.block) // run.settings.task.copies
    note = (
        f"the SVM of {size:,} sampled rows, which beat a budget model on unseen rows. The SVM of "
        f"all rows would have about {projection.support(source.n_rows):,.0f} support vectors; "
        'finish="exact" asks for it.'
    )
    return Outcome(model, "sample", note=note, held_out=held_out.scores)


def _largest_affordable(source: Source, held_out: HeldOut, projection: Projection) -> Pool:
    size, k = min(len(held_out.training), projection.capacity), len(source.counts)
    while size > source.size and not projection.affords(size):
        size //= 2
    rows = source.sample.take(held_out.training[:size])
    return Pool.of(source.draw(0, CLASS_FLOOR), k).with_rows(rows, np.ones((size, k - 1), bool))
