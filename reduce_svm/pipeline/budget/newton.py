"""Passes that fit a reduced-basis model to a source's rows."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.pipeline.budget.weighting import Weighting
from reduce_svm.pipeline.memory import BAND_ROWS_A_CENTRE, MOST_CURVATURE_TASKS
from reduce_svm.runtime.threads import Stopped
from reduce_svm.selection.recovery import Found, in_chunks
from reduce_svm.selection.source import Source
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.solver.reduced import Basis, Loss, PairDescent, block_loss, curvatures

_MOST_BAND_ROWS = 100  # for each centre
_SLIGHT_WORK = 2e8  # multiply-adds that cost no more than a pass's bookkeeping
_WARINESS = 10  # with few rows in the corner, a step gains more than promised once one leaves it


@dataclass(frozen=True)
class Evaluation:
    """The loss, a sample of the rows in its rounded corner, and the largest weight as given."""

    loss: Loss
    band: Found
    heaviest: float

    @classmethod
    def join(cls, parts: Sequence["Evaluation"], limit: int) -> "Evaluation":
        band = Found.join([part.band for part in parts], limit)
        loss = reduce(Loss.plus, (part.loss for part in parts))
        return cls(loss, band, max(part.heaviest for part in parts))


def _importance(rarity: Array, block: Block) -> Array:
    """Heavy rows and rare classes bend the loss most, so they are sampled most."""
    return block.weight * rarity[block.y]


def _evaluate(
    model: PairwiseModel, nu: float, weighting: Weighting, rarity: Array, seed: int, block: Block
) -> Evaluation:
    if (heaviest := float(block.weight.max())) > weighting.dominant:
        model, block = replace(model, precise=True), weighting.applied(block)
    loss, member = block_loss(model, block, nu, weighting.usual)
    rank = random_keys(seed, block.rows) / _importance(rarity, block)
    return Evaluation(loss, Found.among(block, member, rank), heaviest)


class Newton:
    """All pairs' descents, advanced together: one pass evaluates every pair's trial point."""

    def __init__(self, source: Source, start: PairwiseModel, band_bytes: float) -> None:
        self._band_room = band_bytes * len(start.support) / start.support.nbytes
        self._engine, self._basis = source.engine, Basis(start)
        self._rarity, self._seed = np.maximum(source.counts, 1) ** -0.5, source.seed + 1
        self._weighting = Weighting.of(source, start.support)
        self._in_float64 = False
        self._descents = []
        for pair in range(len(start.bias)):
            point = self._basis.vector(pair, start.coef, start.bias)
            self._descents.append(
                PairDescent(self._basis.gram(pair), source.problem.C, point, point)
            )

    @property
    def model(self) -> PairwiseModel:
        return self._basis.model_at([descent.point for descent in self._descents])

    @property
    def objective(self) -> float:
        """Summed over the pairs."""
        return float(sum(descent.objective for descent in self._descents))

    def evaluate(self, source: Source, model: PairwiseModel) -> Evaluation:
        m, cost = len(model.support), self._basis.points.cost
        # A curvature that costs about one pass saves several.
        work = max(0.5 * source.n_rows * cost * m, _SLIGHT_WORK)
        rows = min(work / m**2, _MOST_BAND_ROWS * m, self._band_room)
        join = partial(Evaluation.join, limit=int(max(rows, BAND_ROWS_A_CENTRE * m)))
        weighting = self._weighting
        each = partial(_evaluate, model, source.problem.nu, weighting, self._rarity, self._seed)
        evaluation = source.fold("budget", partial(in_chunks, each, join, model.n_classes), join)
        # Only the first pass over some rows can find a heavier one, so no descent sees a change.
        self._weighting = weighting.allowing(evaluation.heaviest)
        return evaluation if self._weighting == weighting else self.evaluate(source, model)

    def forget(self) -> None:
        """The curvatures, and the precision that they needed."""
        self._in_float64 = False
        for descent in self._descents:
            descent.factor = None

    def minimise(
        self,
        evaluate: Callable[[PairwiseModel], Evaluation],
        tol: float,
        most_passes: int,
        after_pass: Callable[[int], None] = lambda _: None,
        final: bool = True,
    ) -> bool:
        """Whether every pair came within the share `tol` of its optimum, warily if `final`."""
        self._restart()
        for number in range(1, most_passes + 1):
            if time.monotonic() > self._engine.deadline:  # a kept evaluation runs no task to say so
                raise Stopped
            model = self._basis.model_at([descent.trial for descent in self._descents])
            self._in_float64 |= model.precise  # it stays: objectives compare at one precision only
            model = replace(model, precise=self._in_float64)
            self._step(model, evaluate(model), tol, final)
            after_pass(number)
            if all(descent.done for descent in self._descents):
                return True
            if not self._in_float64 and any(descent.is_blocked(tol) for descent in self._descents):
                self._restart()  # the objective to beat may be lower only by its rounding
                self._in_float64 = True
        return False

    def _restart(self) -> None:
        for descent in self._descents:
            descent.restart()

    def _step(self, model: PairwiseModel, evaluation: Evaluation, tol: float, final: bool) -> None:
        """Show each descent how its trial did. Those that move there propose another."""
        loss, cheap, stale = evaluation.loss, evaluation.band.cut == np.inf, []
        if final and cheap and len(evaluation.band.block) < BAND_ROWS_A_CENTRE * len(model.support):
            tol /= _WARINESS
        for pair, descent in enumerate(self._descents):
            gradient = self._basis.vector(pair, loss.coef, loss.bias)
            if descent.done or not descent.observe(
                loss.value[pair], gradient, loss.usual[pair], cheap
            ):
                continue
            if descent.factor is not None:
                descent.propose(tol)  # which may drop the factor
            if descent.factor is None:
                stale.append(pair)
        if stale:
            self._renew_curvature(model, stale, evaluation.band)
        for pair in stale:
            self._descents[pair].propose(tol)

    def _renew_curvature(self, model: PairwiseModel, pairs: list[int], band: Found) -> None:
        # Each sampled row stands for the inverse of its chance to be drawn.
        chance = np.minimum(1, band.cut * _importance(self._rarity, band.block))
        block = replace(band.block, weight=band.block.weight / chance)
        unsampled = float(np.median(block.weight - band.block.weight)) if len(block) else 0.0
        count = 1 if self._engine.is_local else min(self._engine.slots, MOST_CURVATURE_TASKS)
        shares = np.array_split(np.arange(len(block)), count)
        calls = [(model, pairs, block.take(rows), band.member[rows]) for rows in shares]
        results = self._engine.call_each("curvature", curvatures, calls)
        for pair, (total, *others) in zip(pairs, zip(*results, strict=True), strict=True):
            self._descents[pair].set_curvature(sum(others, total), unsampled)
