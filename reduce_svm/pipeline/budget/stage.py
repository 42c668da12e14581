"""Budget: end with a budget model, or with the exact SVM of a sample if that scores better."""

from dataclasses import dataclass, replace

import numpy as np

from reduce_svm.pipeline.budget.fit import BudgetFit
from reduce_svm.pipeline.budget.held_out import HeldOut
from reduce_svm.pipeline.route.sizes import Projection, centre_count
from reduce_svm.pipeline.run import Outcome, Run
from reduce_svm.pipeline.state import Stage, State
from reduce_svm.selection.recovery import FirstStage
from reduce_svm.selection.source import CLASS_FLOOR, Source
from reduce_svm.solver.pool import Pool


@dataclass(frozen=True)
class Budget(Stage):
    """With a `projection` the finish is "auto", and the SVM of a sample may win instead."""

    max_support: int | None
    projection: Projection | None = None
    shown = ("centres", "budget fit")

    def run(self, run: Run, state: State) -> State:
        source, first = state.rows(run), state.first_stage()
        n_centres = centre_count(run, source, self.max_support)
        held_out = HeldOut(source, first, state.sizes.keys_of_unseen, state.statement.merit)
        projection = self.projection if state.statement.compares_models else None
        baseline = held_out.score("stage 1", first.model)
        to_beat = baseline if projection else -np.inf
        fit = BudgetFit(run, state.checkpoint, source, first, held_out, n_centres, to_beat)
        fit.fit_samples()
        fit.fit_strides()
        if fit.fit_seen_rows() >= to_beat or projection is None:
            return replace(state, outcome=fit.finish())
        del fit
        return replace(
            state, outcome=_of_a_sample(run, source, first, held_out, projection, baseline)
        )


def _of_a_sample(
    run: Run,
    source: Source,
    first: FirstStage,
    held_out: HeldOut,
    projection: Projection,
    baseline: float,
) -> Outcome:
    """The boundary is too intricate for so few centres, so more rows serve an exact SVM better."""
    pool = _largest_affordable(source, held_out, projection)
    model = run.solve("sample", source.problem, pool, source.problem.tol).model(source.problem)
    size = pool.block.n_source_rows
    if held_out.score("sample", model) < baseline:
        model, size = first.model, first.selection.block.n_source_rows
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
