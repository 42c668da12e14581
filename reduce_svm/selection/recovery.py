"""What every recovery promises, and the bounded search that they share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from reduce_svm.arrays import Array, Matrix
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.execution.passes import Summary
from reduce_svm.execution.steps import Pass, Step
from reduce_svm.selection.source import Selection, Source
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.solver.pool import Pool, Problem, pool_order

_CHUNK_VALUES = 1 << 17


@dataclass(frozen=True)
class FirstStage:
    """`supports[i, j]` says whether representative i is a support vector of its j-th pair."""

    selection: Selection
    supports: Array
    model: PairwiseModel

    @classmethod
    def of(cls, selection: Selection | None, pool: Pool, problem: Problem) -> "FirstStage":
        """Without a `selection`, the pool's own rows are the representatives."""
        if selection is None:
            return cls(Selection(pool.block), pool.alpha > 0, pool.model(problem))
        supports = (pool.alpha > 0)[np.argsort(pool_order(selection.block))]
        return cls(selection, supports, pool.model(problem))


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

    def united(self, other: "Found") -> "Found":
        """Each row of either once, for the pairs that want it in either."""
        both = Found.join([self, other], len(self.rank) + len(other.rank))
        _, first, own = np.unique(both.block.keys, return_index=True, return_inverse=True)
        found = both.take(first)
        np.logical_or.at(found.member, own, both.member)
        return found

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
    """Brings back the source rows that the next solve is likely to need.

    To write one, define `wants`.
    """

    def check_parameters(self) -> None:
        """Raise before any work is done."""

    def wants(self, X: Matrix, y: Array, margins: Array, support_vectors: Matrix) -> Array:
        """Which of some rows to bring back. It is called for each block, wherever that is.

        Parameters
        ----------
        X : array or sparse array of shape (n, d)
        y : int array of shape (n,)
            Positions in `classes_`.
        margins : array of shape (n, k - 1)
            Each row's y f(x) under the last SVM, against each other class. It is 1 on the margin.
        support_vectors : array or sparse array of shape (n_support, d)

        Returns
        -------
        bool array of shape (n,), or (n, k - 1) to choose for each pair of classes
        """
        name = type(self).__name__
        raise NotImplementedError(f"{name} must define wants(X, y, margins, support_vectors).")

    def recover(self, source: Source, first: FirstStage, limit: int) -> Step[Found]:
        """At most `limit` rows, in one pass."""
        return search_wanted(source, partial(self._member, first.model), limit)

    def _member(self, model: PairwiseModel, block: Block) -> Array:
        margins = model.margins(block)
        wanted = np.asarray(self.wants(block.X, block.y, margins, model.support.X))
        if wanted.dtype != bool or wanted.shape not in (margins.shape, margins.shape[:1]):
            raise ValueError(
                f"{type(self).__name__}.wants must return booleans of the shape ({len(block)},) or "
                f"{margins.shape}, and gave {wanted.dtype} of the shape {wanted.shape}."
            )
        return np.broadcast_to(wanted.reshape(len(block), -1), margins.shape)


def search(source: Source, name: str, find: Callable[[Block], Found], limit: int) -> Pass[Found]:
    """The pass that keeps what `find` finds in each block, up to `limit` rows."""
    join = partial(Found.join, limit=limit)
    return Pass(name, source.data, partial(in_chunks, find, join, len(source.counts)), join)


def search_wanted(source: Source, wants: Callable[[Block], Array], limit: int) -> Pass[Found]:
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
