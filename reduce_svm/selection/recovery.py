"""What every recovery promises, and the bounded search that they share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.execution.passes import Summary
from reduce_svm.selection.selector import Selection
from reduce_svm.selection.source import Source
from reduce_svm.solver.model import PairwiseModel

_CHUNK_VALUES = 1 << 17


@dataclass(frozen=True)
class FirstStage:
    """`supports[i, j]` says whether representative i is a support vector of its j-th pair."""

    selection: Selection
    supports: Array
    model: PairwiseModel


@dataclass(frozen=True)
class Found:
    """Source rows, and a mask of shape (n, k - 1) of the pairs that want them.

    When they are too many, those of lowest `rank` stay. `cut` is the lowest rank that went.
    """

    block: Block
    member: Array
    rank: Array
    cut: float = np.inf

    @classmethod
    def among(cls, block: Block, member: Array, rank: Array) -> "Found":
        return cls(block, member, rank).take(np.flatnonzero(member.any(axis=1)))

    def take(self, index: Array) -> "Found":
        return Found(self.block.take(index), self.member[index], self.rank[index], self.cut)

    @classmethod
    def join(cls, parts: Sequence["Found"], limit: int) -> "Found":
        found = cls(
            Block.join([part.block for part in parts]),
            np.concatenate([part.member for part in parts]),
            np.concatenate([part.rank for part in parts]),
            min(part.cut for part in parts),
        )
        if len(found.rank) <= limit:
            return found
        order = np.argpartition(found.rank, limit)
        kept = found.take(np.sort(order[:limit]))
        return cls(kept.block, kept.member, kept.rank, min(found.cut, found.rank[order[limit]]))


class Recovery(BaseEstimator):
    """Brings back the source rows near stage 1's support vectors."""

    def check_parameters(self) -> None:
        """Raise before any work is done."""

    def recover(self, source: Source, first: FirstStage, limit: int) -> Found:
        """At most `limit` rows, in one pass."""
        raise NotImplementedError


def search(source: Source, name: str, find: Callable[[Block], Found], limit: int) -> Found:
    """One pass that keeps what `find` finds in each block, up to `limit` rows."""
    join = partial(Found.join, limit=limit)
    return source.fold(name, partial(in_chunks, find, join, len(source.counts)), join)


def search_wanted(source: Source, wants: Callable[[Block], Array], limit: int) -> Found:
    """The rows that some pair wants, or a uniform sample of them."""
    return search(source, "recover", partial(_find_wanted, wants, source.seed), limit)


def in_chunks(
    summarise: Callable[[Block], Summary],
    merge: Callable[[Sequence[Summary]], Summary],
    n_classes: int,
    block: Block,
) -> Summary:
    """A block's summary, from chunks small enough to hold a value for each row and pair."""
    step = max(64, _CHUNK_VALUES // (n_classes - 1))
    starts = range(0, len(block), step)
    parts = [block] if len(starts) == 1 else (block.take(slice(i, i + step)) for i in starts)
    return merge(list(map(summarise, parts)))


def _find_wanted(wants: Callable[[Block], Array], seed: int, block: Block) -> Found:
    member = wants(block)
    block = block.take(wanted := np.flatnonzero(member.any(axis=1)))
    return Found(block, member[wanted], random_keys(seed, block.rows))
