"""Decision values of rows that a side fit has not seen, and the calibration that they give.

An SVM of a sample has decision values on another scale than the SVM of all rows. So a side fit is
the final model itself, refitted from a warm start without a fold of the held-out rows.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.dataset.survey import SamplePlan, lowest_per_class, survey
from reduce_svm.selection.source import CLASS_FLOOR, Source
from reduce_svm.solver.calibration import Calibration
from reduce_svm.solver.model import PairwiseModel, pair_table
from reduce_svm.solver.pool import Pool, pool_order
from reduce_svm.training.budget import FINAL_TOL
from reduce_svm.training.check import check
from reduce_svm.training.exact import pool_capacity
from reduce_svm.training.newton import Newton
from reduce_svm.training.run import Outcome, Run

_SAMPLED_ROWS, _HELD_SUPPORT, _RESERVE_ROWS = 20_000, 4_000, 4_000
_LEVELLING_ROWS = 2_000
_MOST_FOLDS = 5
_FOLD_SHARE = 0.1  # of the rows that a side fit may lack, unless that takes too many folds
_SIDE_TOL, _SIDE_PASSES = 0.01, 8
_SEED_OFFSET = 2  # the fit's own samples favour the rows that it trained on

# Rows, their y f(x) in a model that has not seen them, and how many rows each stands for.
_HeldOut = tuple[Block, Array, Array]


def calibrate(run: Run, source: Source, outcome: Outcome, class_weight: Array) -> Calibration:
    # A model without its calibration cannot predict, so `max_time` does not cut this short.
    run = replace(run, settings=replace(run.settings, max_time=None))
    run.engine.deadline = math.inf
    source = replace(source, seed=source.seed + _SEED_OFFSET)
    hold_out = _hold_out_of_budget if outcome.finish == "budget" else _hold_out_of_dual
    blocks, margins, counts = zip(
        *hold_out(run, source, outcome, _sample(run, source)), strict=True
    )
    codes, count = np.concatenate([block.y for block in blocks]), np.concatenate(counts)
    with run.stage("calibrate", len(codes)):
        weight = count * np.concatenate([block.weight for block in blocks]) / class_weight[codes]
        weight *= count.sum() / weight.sum()
        return Calibration.fit(np.concatenate(margins), codes, weight)


def _sample(run: Run, source: Source) -> Block:
    room, pair_bytes = run.memory.sample_bytes / 2, run.memory.sample_pair_bytes
    row_bytes = source.sample.nbytes / len(source.sample) + pair_bytes * len(source.counts)
    share = min(_SAMPLED_ROWS, room / row_bytes) / source.n_rows
    plan = SamplePlan(source.seed, share, CLASS_FLOOR, room, pair_bytes)
    with run.stage("hold out", source.n_rows) as counts:
        source.on_pass()
        sample = survey(run.engine, source.data, plan).sample
        counts.rows_out = len(sample)
    return sample


def _hold_out_of_dual(
    run: Run, source: Source, outcome: Outcome, sample: Block
) -> Iterator[_HeldOut]:
    """Only support vectors need side fits: leaving out any other row changes nothing."""
    model = outcome.model
    support, k = model.support, model.n_classes
    real = np.flatnonzero(support.rows >= 0)
    n_support = np.bincount(support.y[real], minlength=k)
    others = sample.take(np.flatnonzero(~np.isin(sample.rows, support.rows)))
    reserve, room = others, min(_RESERVE_ROWS, pool_capacity(run, source) - len(support))
    if len(others):
        margins = _margins(run, model, others)
        yield others, margins, _rows_each(others, source.counts - n_support)
        reserve = _just_outside(others, margins, max(2, room // (2 * k)), source.problem.tol)
    # The sample has few of the rows that would take a support vector's place. An exact fit has
    # shown that a pass to find them is affordable.
    if outcome.finish == "exact" and len(sample) < source.n_rows and room > 1:
        with run.stage("reserve", source.n_rows) as counts:
            found = check(source, _warm_pool(model, reserve), model, room // 2).block
            reserve, counts.rows_out = Block.join([reserve, found]), len(found)
    pool = _warm_pool(model, reserve)

    keys = random_keys(source.seed + 1, support.rows[real])
    quotas = np.maximum(_HELD_SUPPORT * n_support // max(1, len(real)), _HELD_SUPPORT // 4 // k + 1)
    held = support.take(real[lowest_per_class(keys, support.y[real], quotas)])
    if not len(held):
        return
    margins, tol = _margins(run, model, held), max(source.problem.tol, _SIDE_TOL)
    for fold in _folds(source.seed, held, np.bincount(pool.block.y, minlength=k)):
        rest = pool.take(np.flatnonzero(~np.isin(pool.block.rows, held.rows[fold])))
        side = run.solve("side fit", source.problem, rest, tol).model(source.problem)
        side = _levelled(run, side, model, _without(held.rows[fold], support))
        margins[fold] = _margins(run, side, held.take(fold))
    yield held, margins, _rows_each(held, n_support)


def _hold_out_of_budget(
    run: Run, source: Source, outcome: Outcome, held: Block
) -> Iterator[_HeldOut]:
    """Every row shapes a budget model, so its side fits take passes too."""
    model = outcome.model
    margins = _margins(run, model, held)
    for fold in _folds(source.seed, held, source.counts):
        rest = replace(source, data=source.data.map(partial(_without, held.rows[fold])))
        with run.stage("side fit", source.n_rows - len(fold)):
            newton = Newton(rest, model, run.memory.sample_bytes / 2)
            newton.minimise(partial(newton.evaluate, rest), FINAL_TOL, _SIDE_PASSES)
            side = _levelled(run, newton.model, model, _without(held.rows[fold], held))
            margins[fold] = _margins(run, side, held.take(fold))
            del newton  # before the next one's matrices are made
    yield held, margins, _rows_each(held, source.counts)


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


def _rows_each(drawn: Block, counts: Array) -> Array:
    return counts[drawn.y] / np.bincount(drawn.y)[drawn.y]


def _without(rows: Array, block: Block) -> Block:
    return block.take(np.flatnonzero(~np.isin(block.rows, rows)))
