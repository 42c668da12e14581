"""The course of a budget fit, from its centres to its last rows."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from reduce_svm.dataset.block import Block
from reduce_svm.events import BudgetProgress, emit
from reduce_svm.execution.passes import NoRowsError
from reduce_svm.pipeline.budget.held_out import HeldOut, centre_candidates
from reduce_svm.pipeline.budget.newton import Evaluation, Newton
from reduce_svm.pipeline.checkpoint import Checkpoint
from reduce_svm.pipeline.run import Outcome, Run
from reduce_svm.selection.recovery import FirstStage
from reduce_svm.selection.source import Source
from reduce_svm.solver.centres import projected_model
from reduce_svm.solver.model import PairwiseModel

_GROWTH = 4
# As shares of the objective. The last is half of 1e-4, so that any two runs agree within that.
_SAMPLE_TOL, FINAL_TOL = 1e-3, 5e-5
_STRIDE, _FEWEST_PIECES, _STRIDE_TOL = 8, 6, 1e-4
_MOST_PASSES = 60


def _heavier(factor: float, block: Block) -> Block:
    return replace(block, weight=factor * block.weight)


class BudgetFit:
    """Growing samples and shares of the pieces, then all rows but the held-out, then those too.

    A model that scores below `to_beat` is not offered as the best so far.
    """

    def __init__(
        self,
        run: Run,
        checkpoint: Checkpoint,
        source: Source,
        first: FirstStage,
        held_out: HeldOut,
        max_support: int,
        to_beat: float,
    ) -> None:
        self._run, self._source, self._held_out, self._to_beat = run, source, held_out, to_beat
        self._checkpoint = checkpoint
        start = checkpoint.budget_model(source.problem.kernel)
        self._resumed = start is not None
        if start is None:
            rows = centre_candidates(source)
            with run.stage("centres", rows.n_source_rows) as counts:
                arguments = (first.model, rows, max_support, source.seed)
                start = run.engine.call("centres", projected_model, *arguments)
                counts.n_support = len(start.support)
        self._newton = Newton(source, start, run.memory.sample_bytes / 2)
        self._converged = False
        self._last: tuple[PairwiseModel, Evaluation] | None = None
        self._offer()

    def fit_samples(self) -> None:
        source, order = self._source, self._held_out.training
        size = min(len(order), source.n_rows // _GROWTH)
        sizes: list[int] = []
        while size > (2 * source.size if sizes else source.size) and not self._resumed:
            sizes.append(size)
            size //= _GROWTH
        for size in reversed(sizes):
            with self._run.stage("sample fit", size // source.copies):
                rows = source.sample.take(np.sort(order[:size]))
                part = source.part(_heavier(source.problem.inflation(rows), rows))
                self._minimise(partial(self._newton.evaluate, part), _SAMPLE_TOL)
            self._offer()

    def fit_strides(self) -> None:
        """Bridge the step from the sample to a far larger set, which would take many whole passes.

        Pieces are no random sample, but they set only the start, and cost only their own reading.
        """
        source, stride, strides = self._source, _STRIDE, []
        while (
            source.n_rows // stride > _GROWTH * len(self._held_out.training)
            and len(source.data.pieces) >= _FEWEST_PIECES * stride
            and not self._resumed
        ):
            strides.append(stride)
            stride *= _STRIDE
        for stride in reversed(strides):
            part = source.thinned(stride, self._held_out.drop_unseen)
            heavier = partial(_heavier, source.problem.thinning(stride))
            part = replace(part, data=part.data.map(heavier))
            with self._run.stage("piece fit", part.n_source_rows), suppress(NoRowsError):
                self._minimise(partial(self._newton.evaluate, part), _STRIDE_TOL)

    def fit_seen_rows(self) -> float:
        """Returns the score on the held-out rows."""
        with self._run.stage("budget fit", self._source.n_source_rows) as counts:
            final = self._held_out.unseen is None
            self._converged = self._minimise(self._evaluate_seen, FINAL_TOL, True, final)
            counts.n_support = len(self._newton.model.support)
        return self._held_out.score("budget", self._newton.model)

    def finish(self) -> Outcome:
        if self._held_out.unseen is not None:
            with self._run.stage("last rows", self._held_out.unseen.n_source_rows):
                self._converged = self._newton.minimise(
                    self._evaluate_all, FINAL_TOL, _MOST_PASSES, self._announce
                )
        model = self._newton.model
        note = f"a budget model on {len(model.support):,} centres, fitted to every row."
        if not self._converged:
            note += f" It did not converge in {_MOST_PASSES} passes: scale the features or lower C."
        scores = self._held_out.scores
        return Outcome(model, "budget", note=note, trouble=not self._converged, held_out=scores)

    def _minimise(
        self,
        evaluate: Callable[[PairwiseModel], Evaluation],
        tol: float,
        saves: bool = False,
        final: bool = False,
    ) -> bool:
        """Starts anew, since these are other rows than those of the last call."""
        self._newton.forget()
        after_pass = self._save if saves else self._announce
        return self._newton.minimise(evaluate, tol, _MOST_PASSES, after_pass, final)

    def _evaluate_all(self, model: PairwiseModel) -> Evaluation:
        """The last pass is kept: adding the held-out rows starts at the point where it was."""
        last = self._last
        if last is None or not (
            np.array_equal(last[0].coef, model.coef) and np.array_equal(last[0].bias, model.bias)
        ):
            self._last = last = model, self._newton.evaluate(self._source, model)
        return last[1]

    def _evaluate_seen(self, model: PairwiseModel) -> Evaluation:
        everything = self._evaluate_all(model)
        if self._held_out.unseen is None:
            return everything
        unseen = self._newton.evaluate(self._held_out.unseen, model)
        return replace(everything, loss=everything.loss.plus(unseen.loss, -1))

    def _announce(self, n_passes: int) -> None:
        emit(BudgetProgress(n_passes, self._newton.objective, self._held_out.scores or {}))

    def _save(self, n_passes: int) -> None:
        self._checkpoint.save_budget_model(self._newton.model)
        self._offer()
        self._announce(n_passes)

    def _offer(self) -> None:
        if math.isfinite(self._run.deadline):
            model = self._newton.model
            if self._held_out.score("budget", model) >= self._to_beat:
                self._run.offer(model, "budget", self._held_out.scores)
