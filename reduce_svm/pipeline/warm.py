"""Starts from an earlier solution: a checkpoint's, a search's or the last fit's."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import block_hashes, row_hashes
from reduce_svm.execution.passes import added
from reduce_svm.execution.steps import Step
from reduce_svm.pipeline.run import Run
from reduce_svm.pipeline.state import ReadingStage, Stage, State
from reduce_svm.selection.recovery import Found, search
from reduce_svm.selection.source import Source
from reduce_svm.solver.model import PairwiseModel, pair_table
from reduce_svm.solver.pool import Pool

_BAND = 2.0  # the y f(x) under the last model, up to which a row may become a support vector


@dataclass(frozen=True)
class WarmModel:
    """The last model in its user's units, with its `labels` and the number of its rows."""

    model: PairwiseModel
    labels: Array | None
    n_rows: int

    def suits(self, state: State) -> bool:
        labels = state.statement.classes.labels
        same = self.labels is None or np.array_equal(self.labels, labels)
        return same and _alike(self.model.support, state.source)


@dataclass(frozen=True)
class Resume(Stage):
    """Takes on a pool of this data's rows."""

    pool: Pool

    def run(self, run: Run, state: State) -> State:
        return replace(state, pool=self.pool, warm=None)


class Match(ReadingStage):
    """Finds the last model's support vectors by their values: among the rows that were gathered, or
    in a pass that also brings the rows near its margin.
    """

    name = "match"

    def start(self, run: Run, state: State) -> Step[Found]:
        if state.found:
            return state.found
        source, model = state.rows(run), _restated(state)
        hashes = np.unique(row_hashes(model.support.X, model.support.y))
        return search(source, "match", partial(_find, model, hashes), run.pool_capacity(source))

    def finish(self, run: Run, state: State, value: Found) -> State:
        model, k = _restated(state), state.source.problem.n_classes
        support_hashes = row_hashes(model.support.X, model.support.y)
        known = _among(np.unique(support_hashes), value.block)
        pool = Pool.of(value.block.take(np.flatnonzero(known)), k)
        # Copies of a row share the multipliers of all its old copies.
        hashes = np.concatenate([support_hashes, row_hashes(pool.block.X, pool.block.y)])
        old, new = np.split(np.unique(hashes, return_inverse=True)[1], [len(model.coef)])
        totals = np.zeros((len(old) + len(new), k - 1))
        np.add.at(totals, old, model.coef * pair_table(k)[1][model.support.y])
        alpha = np.maximum(totals[new], 0) / np.bincount(new)[new, None]
        pool = replace(pool, alpha=alpha)
        pool.pairs["bias"] = model.bias
        return replace(state, pool=pool, found=value, warm=None)


def _restated(state: State) -> PairwiseModel:
    """The last model as one of this problem."""
    return replace(state.statement.restated(state.warm.model), kernel=state.source.problem.kernel)


def _among(hashes: Array, block: Block) -> Array:
    """A mask of the rows whose values and class have one of these sorted hashes."""
    own = row_hashes(block.X, block.y)
    return hashes.take(np.searchsorted(hashes, own), mode="clip") == own


def _find(model: PairwiseModel, hashes: Array, block: Block) -> Found:
    supported, margins = _among(hashes, block), model.margins(block)
    member = margins <= _BAND
    member[supported & ~member.any(axis=1)] = True
    return Found.among(block, member, np.where(supported, -np.inf, margins.min(axis=1)))


def holds_rows_of(source: Source, pool: Pool) -> bool:
    """Whether the source has each of the pool's rows, in its place, with its class and weight."""
    if not (_alike(pool.block, source) and pool.n_classes == len(source.counts)):
        return False
    order = np.argsort(pool.block.keys, kind="stable")
    pooled = (pool.block.keys[order], pool.hashes[order], pool.block.weight[order])
    return source.fold("match", partial(_count_same, *pooled), added) == len(pool)


def _alike(block: Block, source: Source) -> bool:
    ours, theirs = block.X, source.sample.X
    return len(block) > 0 and type(ours) is type(theirs) and ours.shape[1] == theirs.shape[1]


def _count_same(keys: Array, hashes: Array, weights: Array, block: Block) -> int:
    places, pooled = block.find(keys)
    own = block.take(places)
    return int(((block_hashes(own) == hashes[pooled]) & (own.weight == weights[pooled])).sum())
