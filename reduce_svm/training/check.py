"""The pass that looks for rows outside the pool that the model should have used."""

from dataclasses import dataclass

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import block_hashes, random_keys
from reduce_svm.dataset.passes import changed_data_error
from reduce_svm.selection.recovery import Found, search
from reduce_svm.selection.source import Source
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.solver.pool import Pool

# Rows this close to the margin come along: the next solve may need them, and the solver rechecks
# them in float64. The rest are safe by far more than any rounding.
SLACK = 0.2
_WORTH_A_COPY = 0.1  # the share of a block in the pool, from which leaving those rows out pays


@dataclass(frozen=True)
class _Check:
    """`keys` are the pool's, sorted, with their `hashes` and their pairs."""

    model: PairwiseModel
    keys: Array
    hashes: Array
    member: Array
    tol: float
    slack: float
    seed: int

    def __call__(self, block: Block) -> Found:
        keys = block.keys
        span = slice(*np.searchsorted(self.keys, [keys[0], keys[-1] + 1]))
        pooled = np.searchsorted(keys, self.keys[span])
        # Rows are skipped by number, so the proof holds only if those are the same rows.
        if not np.array_equal(block_hashes(block.take(pooled)), self.hashes[span]):
            raise changed_data_error()
        outside = np.ones((len(block), self.member.shape[1]), bool)
        outside[pooled] = ~self.member[span]
        reach = 1 + max(self.slack, 2 * self.tol)
        if len(pooled) > _WORTH_A_COPY * len(block):
            open_rows = np.flatnonzero(outside.any(axis=1))
            block, outside = block.take(open_rows), outside[open_rows]

        margins = np.where(outside, self.model.margins(block), np.inf)
        found = Found.among(block, margins < reach, margins.min(axis=1))
        # If violators are too many, a random choice serves better than the worst, which are noise.
        violates = found.rank < 1 - self.tol
        found.rank[violates] = random_keys(self.seed, found.block.rows[violates]) - 2
        return found


def check(
    source: Source, pool: Pool, model: PairwiseModel, limit: int, slack: float = SLACK
) -> Found:
    """Rows at or inside a margin of a pair that lacks them. A rank above 0 is their y f(x)."""
    order = np.argsort(pool.block.keys)
    pooled = (pool.block.keys[order], pool.hashes[order], pool.member[order])
    find = _Check(model, *pooled, source.problem.tol, slack, source.seed)
    return search(source, "check", find, limit)


def kkt_gap(pool: Pool, cut: float) -> float:
    """The worst pair's gap over all rows, if no row outside the pool has y f(x) below `cut`."""
    pairs, reach = pool.pairs, 1 - cut
    top = np.maximum(pairs["top"], pairs["bias"] + reach)
    bottom = np.minimum(pairs["bottom"], pairs["bias"] - reach)
    return max(0.0, float((top - bottom).max()))
