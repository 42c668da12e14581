"""Decision values of rows that a side fit has not seen, and the calibration that they give.

An SVM of a sample has decision values on another scale than the SVM of all rows. So a side fit is
the final model itself, refitted from a warm start without a fold of the held-out rows.
"""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.pipeline.budget.fit import FINAL_TOL
from reduce_svm.pipeline.budget.newton import Newton
from reduce_svm.pipeline.check import next_in_line
from reduce_svm.pipeline.run import Outcome, Run
from reduce_svm.runtime.threads import Stopped, check_stop
from reduce_svm.sampling.survey import SamplePlan, lowest_per_class, survey
from reduce_svm.selection.source import CLASS_FLOOR, Source
from reduce_svm.solver.calibration import Calibration
from reduce_svm.solver.model import PairwiseModel, pair_table
from reduce_svm.solver.pool import Pool, pool_order

_SAMPLED_ROWS, _HELD_SUPPORT, _RESERVE_ROWS = 20_000, 4_000, 4_000
_LEVELLING_ROWS = 2_000
_MOST_FOLDS = 5
_FOLD_SHARE = 0.1  # of the rows that a side fit may lack, unless that takes too many folds
_SIDE_TOL, _SIDE_PASSES = 0.01, 8
_SEED_OFFSET = 2  # the fit's own samples favour the rows that it trained on
# A model without its calibration cannot predict, so the side fits get this long even if the fit
# took all of `max_time`: a share of that, and the fewest seconds.
_GRACE, _LEAST_GRACE = 0.1, 1.0


class _Scored(NamedTuple):
    """Rows, their y f(x) in a model that has not seen them, and how many rows each stands for."""

    rows: Block
    margins: Array
    stands_for: Array

    @classmethod
    def of(cls, rows: Block, margins: Array, counts: Array) -> "_Scored":
        """Drawn from `counts` rows of each class."""
        return cls(rows, margins, counts[rows.y] / np.bincount(rows.y)[rows.y])


def second_sample(run: Run, source: Source) -> Block:
    """The rows to calibrate on. They are drawn first, so that no pass is owed when time is up."""
    room, pair_bytes = run.memory.sample_bytes / 2, run.memory.sample_pair_bytes
    row_bytes = source.sample.nbytes / len(source.sample) + pair_bytes * len(source.counts)
    share = min(_SAMPLED_ROWS, room / row_bytes) / source.n_rows
    plan = SamplePlan(source.seed + _SEED_OFFSET, share, CLASS_FLOOR, room, pair_bytes)
    with run.stage("hold out", source.n_rows) as counts:
        source.on_pass()
        sample = survey(run.engine, source.data, plan).sample
        counts.rows_out = len(sample)
    return sample


def calibrate(run: Run, source: Source, outcome: Outcome, class_weight: Array) -> Calibration:
    assert source.second_sample is not None
    allowed = run.max_time or math.inf
    deadline = max(run.started + allowed, time.monotonic() + max(_GRACE * allowed, _LEAST_GRACE))
    run.max_time, run.engine.deadline = None, math.inf
    fits = _SideFits(run, replace(source, seed=source.seed + _SEED_OFFSET), outcome.model, deadline)
    if outcome.finish == "budget":
        parts = [fits.of_budget(source.second_sample)]
    else:
        parts = list(fits.of_dual(source.second_sample, outcome.finish == "exact"))
    if fits.optimistic:
        warnings.warn(
            f"max_time={allowed} ran out before each class had a side fit, so the probabilities "
            "rest on training rows, and may be too confident.",
            ConvergenceWarning,
            stacklevel=6,
        )

    codes = np.concatenate([part.rows.y for part in parts])
    with run.stage("calibrate", len(codes)):
        weight = np.concatenate([part.stands_for * part.rows.weight for part in parts])
        weight /= class_weight[codes]
        weight *= sum(part.stands_for.sum() for part in parts) / weight.sum()
        return Calibration.fit(np.concatenate([part.margins for part in parts]), codes, weight)


@dataclass
class _SideFits:
    """`optimistic` says that the `deadline` left some class with the model's own values."""

    run: Run
    source: Source
    model: PairwiseModel
    deadline: float
    optimistic: bool = False

    def of_dual(self, sample: Block, exact: bool) -> Iterator[_Scored]:
        """Only support vectors need side fits: leaving out any other row changes nothing."""
        source, support, k = self.source, self.model.support, self.model.n_classes
        real = support.take(np.flatnonzero(support.rows >= 0))
        n_support = np.bincount(real.y, minlength=k)
        reserve = others = _without(support.rows, sample)
        room = min(_RESERVE_ROWS, self.run.pool_capacity(source) - len(support))
        if len(others):
            margins = _margins(self.run, self.model, others)
            yield _Scored.of(others, margins, source.counts - n_support)
            reserve = _just_outside(others, margins, max(2, room // (2 * k)), source.problem.tol)
        # The sample has few of the rows that would take a support vector's place. An exact fit has
        # shown that a pass to find them is affordable.
        if exact and len(sample) < source.n_rows and room > 1:
            halfway = (time.monotonic() + self.deadline) / 2
            with self._until(halfway), self.run.stage("reserve", source.n_rows) as counts:
                pool = _warm_pool(self.model, reserve)
                found = next_in_line(source, pool, self.model, room // 2).block
                reserve, counts.rows_out = Block.join([reserve, found]), len(found)
        if not len(real):
            return
        pool, keys = _warm_pool(self.model, reserve), random_keys(source.seed + 1, real.rows)
        quotas = np.maximum(_HELD_SUPPORT * n_support // len(real), _HELD_SUPPORT // 4 // k + 1)
        held = real.take(np.flatnonzero(lowest_per_class(keys, real.y, quotas)))
        folds = _folds(source.seed, held, np.bincount(pool.block.y, minlength=k))
        refit = partial(self._solve_without, pool)
        yield _Scored.of(*self._hold_out(held, folds, refit, support), n_support)

    def of_budget(self, sample: Block) -> _Scored:
        """Every row shapes a budget model, so its side fits take passes too."""
        counts = self.source.counts
        folds = _folds(self.source.seed, sample, counts)
        return _Scored.of(*self._hold_out(sample, folds, self._minimise_without, sample), counts)

    def _solve_without(self, pool: Pool, rows: Array) -> PairwiseModel:
        problem = self.source.problem
        rest = pool.take(np.flatnonzero(~np.isin(pool.block.rows, rows)))
        return self.run.solve("side fit", problem, rest, max(problem.tol, _SIDE_TOL)).model(problem)

    def _minimise_without(self, rows: Array) -> PairwiseModel:
        rest = replace(self.source, data=self.source.data.map(partial(_without, rows)))
        with self.run.stage("side fit", rest.n_rows - len(rows)):
            newton = Newton(rest, self.model, self.run.memory.sample_bytes / 2)
            newton.minimise(partial(newton.evaluate, rest), FINAL_TOL, _SIDE_PASSES)
        return newton.model

    def _hold_out(
        self, held: Block, folds: list[Array], refit: Callable[[Array], PairwiseModel], seen: Block
    ) -> tuple[Block, Array]:
        """The rows of the folds that time allows, and their y f(x) once `refit` leaves them out."""
        run, late = self.run, np.zeros(len(held), bool)
        margins = _margins(run, self.model, held)
        for fold in folds:
            late[fold] = True
        with self._until(self.deadline):
            for fold in folds:
                rows = held.rows[fold]
                side = _levelled(run, refit(rows), self.model, _without(rows, seen))
                margins[fold], late[fold] = _margins(run, side, held.take(fold)), False
        kept = np.flatnonzero(~(late & np.isin(held.y, held.y[~late])))
        self.optimistic = bool(late[kept].any())
        return held.take(kept), margins[kept]

    @contextmanager
    def _until(self, deadline: float) -> Iterator[None]:
        self.run.engine.deadline = deadline
        try:
            yield
        except Stopped:
            check_stop()  # only this deadline leaves a result
        self.run.engine.deadline = math.inf


def _folds(seed: int, held: Block, counts: Array) -> list[Array]:
    """Positions, dealt class by class. `counts` are the rows that side fits could train on.

    A class's only row is in no fold, and so keeps the final model's own values.
    """
    order = np.lexsort((random_keys(seed, held.rows), held.y))
    order = order[counts[held.y[order]] > 1]
    largest_share = (np.bincount(held.y, minlength=len(counts)) / counts).max()
    n_folds = min(math.ceil(largest_share / _FOLD_SHARE), _MOST_FOLDS, len(order))
    return [order[start::n_folds] for start in range(n_folds)]


def _just_outside(block: Block, margins: Array, quota: int, tol: float) -> Block:
    """Each class's rows that are next in line to become support vectors."""
    nearest = margins.min(axis=1)
    outside = np.flatnonzero(nearest >= 1 - tol)
    # Ranks, since copies of a row would tie and overrun the quota.
    ranks = np.argsort(np.argsort(nearest[outside], kind="stable")).astype(float)
    quotas = np.full(margins.shape[1] + 1, quota)
    return block.take(outside[lowest_per_class(ranks, block.y[outside], quotas)])


def _warm_pool(model: PairwiseModel, reserve: Block) -> Pool:
    rows = Block.join([model.support, reserve])
    alpha = np.pad(np.abs(model.coef), ((0, len(reserve)), (0, 0)))
    return replace(Pool.of(rows, model.n_classes), alpha=alpha[pool_order(rows)])


def _levelled(run: Run, side: PairwiseModel, model: PairwiseModel, seen: Block) -> PairwiseModel:
    """`side` with the mean decisions of `model` on rows that both have `seen`.

    A fold takes unequal shares of the classes, and at a small C one row can move a bias by 1.
    """
    if not len(seen):
        return side
    quotas = np.full(model.n_classes, 1 + _LEVELLING_ROWS // model.n_classes)
    seen = seen.take(np.flatnonzero(lowest_per_class(random_keys(0, seen.rows), seen.y, quotas)))
    pairs, signs = (table[seen.y] for table in pair_table(model.n_classes))
    gaps = (_margins(run, model, seen) - _margins(run, side, seen)) * signs
    halves = gaps / (2 * np.bincount(seen.y)[seen.y, None])  # each class has an equal say
    return replace(side, bias=side.bias + np.bincount(pairs.flat, halves.flat, len(side.bias)))


def _margins(run: Run, model: PairwiseModel, block: Block) -> Array:
    return np.array(run.engine.call("calibrate", PairwiseModel.margins, model, block))


def _without(rows: Array, block: Block) -> Block:
    return block.take(np.flatnonzero(~np.isin(block.rows, rows)))
