"""The pass that tests a model on every row, and brings back the rows that it should have used."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.execution.steps import complete
from reduce_svm.pipeline.proof import Claim, Evidence
from reduce_svm.selection.recovery import Found, search
from reduce_svm.selection.source import Source
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.solver.pool import Pool

SLACK = 0.2  # rows this close to the margin come along, since the next solve may need them


class Checked(NamedTuple):
    """`found` rows are outside the pool. `pooled` lists the keys of its rows, and their y f(x)."""

    evidence: Evidence
    found: Found
    pooled: list[tuple[Array, Array]]


@dataclass(frozen=True)
class _Finder:
    """`keys` are the pool's, sorted, with their pairs. None stands for all rows in all pairs."""

    keys: Array | None
    member: Array
    reach: float
    tol: float
    seed: int

    @classmethod
    def of(cls, source: Source, pool: Pool, slack: float) -> "_Finder":
        tol, everything = source.problem.tol, pool.holds_all(source.n_rows)
        order = slice(0) if everything else np.argsort(pool.block.keys, kind="stable")
        pooled = (None if everything else pool.block.keys[order], pool.member[order])
        return cls(*pooled, 1 + max(slack, 2 * tol), tol, source.seed)

    def __call__(self, block: Block, margins: Array) -> tuple[Found, tuple[Array, Array]]:
        """Rows near a margin of a pair that lacks them, and the pooled rows' margins."""
        if self.keys is None:
            return Found(block.take(np.arange(0)), self.member, np.empty(0)), (block.keys, margins)
        places, pooled = block.find(self.keys)
        wanted = margins < self.reach
        wanted[places] &= ~self.member[pooled]
        rows = np.flatnonzero(wanted.any(axis=1))
        near, rank = block.take(rows), np.where(wanted[rows], margins[rows], np.inf).min(axis=1)
        # If violators are too many, a random choice serves better than the worst, which are noise.
        rank = np.where(rank < 1 - self.tol, random_keys(self.seed, near.rows) - 2, rank)
        return Found(near, wanted[rows], rank), (self.keys[pooled], margins[places])


def check(source: Source, pool: Pool, claim: Claim, limit: int) -> Checked:
    """Finds at most `limit` rows. A rank above 0 is their y f(x); the others are violators."""
    each = partial(_check_block, claim, _Finder.of(source, pool, SLACK), limit)
    return source.fold("check", each, partial(_join, limit))


def next_in_line(
    source: Source, pool: Pool, model: PairwiseModel, limit: int, slack: float = SLACK
) -> Found:
    """The rows that `check` would find, without its proof."""
    find = partial(_find, model, _Finder.of(source, pool, slack))
    return complete(source.engine, search(source, "check", find, limit), source.on_pass)


def _find(model: PairwiseModel, finder: _Finder, block: Block) -> Found:
    return finder(block, model.margins(block))[0]


def _check_block(claim: Claim, finder: _Finder, limit: int, block: Block) -> Checked:
    evidence = claim.no_evidence()
    found, pooled = zip(*(finder(*part) for part in claim.examine(block, evidence)), strict=True)
    return Checked(evidence, Found.join(found, limit), list(pooled))


def _join(limit: int, parts: Sequence[Checked]) -> Checked:
    evidence, found, pooled = zip(*parts, strict=True)
    margins = [item for items in pooled for item in items]
    return Checked(reduce(Evidence.plus, evidence), Found.join(found, limit), margins)
