"""The rows that reach the solver, and their multipliers in each class pair."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import block_hashes
from reduce_svm.execution.passes import changed_data_error
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.solver.model import PairwiseModel, pair_table

_ROW_ARRAYS = ("hashes", "member", "alpha", "residual")
PAIR_STATE = np.dtype(
    [(name, float) for name in ("bias", "top", "bottom", "rounding")]
    + [("steps", np.int64), ("pending", bool), ("stalled", bool)]
)


@dataclass(frozen=True)
class Problem:
    """What is being solved, with every parameter resolved. A row's bound is C times its weight.

    The multipliers add up to `total`, which is the share `nu` of all the source rows' bounds.
    `step` names the solver's inner step, and `precise` keeps it in float64. `checked` says that a
    check of all rows follows the solve, which may therefore leave far rows to that check.
    """

    kernel: Kernel
    C: float
    tol: float
    n_classes: int
    step: str = "smo"
    nu: float = 0.0
    total: float = 0.0
    precise: bool = False
    checked: bool = False

    def inflation(self, sample: Block) -> float:
        """By how much a sample's bounds must grow, to have all the rows' room for `total`."""
        return self.total / (self.nu * self.C * sample.weight.sum()) if self.total else 1.0

    def thinning(self, stride: int) -> int:
        """By how much the weights of every `stride`-th row must grow, for the same reason."""
        return stride if self.total else 1

    def has_room_in(self, block: Block) -> bool:
        """Whether these rows' bounds can hold `total`, with some to spare."""
        spare = min(1.05, (1 + 1 / self.nu) / 2) if self.total else 0
        return bool(self.C * block.weight.sum() >= spare * self.total)

    def on_sample(self, sample: Block) -> Self:
        return replace(self, C=self.C * self.inflation(sample))


def pool_order(block: Block) -> Array:
    return np.argsort((block.y.astype(np.int64) << 48) + block.rows, kind="stable")


@dataclass(frozen=True)
class Pool:
    """Rows sorted by class, then by source row number.

    Attributes
    ----------
    hashes : uint64 array of shape (n,)
    member : bool array of shape (n, k - 1)
        The pairs in which a row takes part.
    alpha : array of shape (n, k - 1)
    residual : array of shape (n, k - 1)
        The solver's, or NaN where it has none.
    pairs : array of `PAIR_STATE`, one for each pair
        `pending` marks a pair that has changed since it was solved.
    """

    block: Block
    hashes: Array
    member: Array
    alpha: Array
    residual: Array
    pairs: Array

    @classmethod
    def of(cls, block: Block, n_classes: int, member: Array | None = None) -> Self:
        order = pool_order(block)
        block, shape = block.take(order), (len(block), n_classes - 1)
        member = np.ones(shape, bool) if member is None else member[order]
        pairs = np.zeros(math.comb(n_classes, 2), PAIR_STATE)
        pairs["pending"] = True
        hashes = block_hashes(block)
        return cls(block, hashes, member, np.zeros(shape), np.full(shape, np.nan), pairs)

    def __len__(self) -> int:
        return len(self.block)

    @property
    def n_classes(self) -> int:
        return self.member.shape[1] + 1

    @property
    def n_support(self) -> int:
        return int(self.alpha.any(axis=1).sum())

    def holds_all(self, n_rows: int) -> bool:
        """Whether each of the source's `n_rows` rows is here, in all its pairs."""
        return len(self) == n_rows and bool(self.member.all() and self.block.rows.min() >= 0)

    def take(self, index: Array) -> Self:
        arrays = {name: getattr(self, name).take(index, axis=0) for name in _ROW_ARRAYS}
        return replace(self, block=self.block.take(index), **arrays)

    def with_rows(self, block: Block, member: Array) -> Self:
        """These source rows too, in these pairs. The solution so far becomes the warm start."""
        if not len(block):
            return self
        new, pairs = self.of(block, self.n_classes, member), self.pairs.copy()
        row, column = np.nonzero(member)
        pairs["pending"][pair_table(self.n_classes)[0][block.y[row], column]] = True
        arrays = {n: np.concatenate([getattr(self, n), getattr(new, n)]) for n in _ROW_ARRAYS}
        both = replace(self, block=Block.join([self.block, new.block]), pairs=pairs, **arrays)
        # The sort is stable, so of two copies of a row the one with the multipliers comes first.
        order = pool_order(both.block)
        again = np.flatnonzero(np.diff(both.block.keys[order]) == 0) + 1
        if (both.hashes[order[again - 1]] != both.hashes[order[again]]).any():
            raise changed_data_error()
        both.member[order[again - 1]] |= both.member[order[again]]
        return both.take(np.delete(order, again))

    def with_pending(self, pending: Array | bool) -> Self:
        pairs = self.pairs.copy()
        pairs["pending"] = pending
        return replace(self, pairs=pairs)

    def unsolved_above(self, tol: float) -> Self:
        """With the pairs pending that were only solved to a wider gap."""
        pairs = self.pairs
        return self.with_pending(pairs["pending"] | (pairs["top"] - pairs["bottom"] > tol))

    def with_margins(self, parts: list[tuple[Array, Array]]) -> Self:
        """With residuals from the y f(x) of its own model, given as (keys, values)."""
        keys, margins = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(self.block.keys, kind="stable")
        rows = order[np.searchsorted(self.block.keys[order], keys)]
        pairs, signs = (table[self.block.y[rows]] for table in pair_table(self.n_classes))
        residual = np.full_like(self.residual, np.nan)
        residual[rows] = self.pairs["bias"][pairs] + signs * (1 - margins)
        return replace(self, residual=residual)

    def for_larger_C(self, solved: float, C: float) -> Self:
        """A start for `C`. Where many multipliers are at their bounds, all grow with the bounds."""
        pairs, signs = (table[self.block.y] for table in pair_table(self.n_classes))
        weight = self.block.weight[:, None]
        bounded = self.alpha == solved * weight
        at_bound, support = (
            np.bincount(pairs[m], minlength=len(self.pairs)) for m in (bounded, self.alpha > 0)
        )
        grows = (4 * at_bound > support)[pairs]
        alpha = np.where(bounded, C * weight, np.minimum(self.alpha * (C / solved), C * weight))
        residual = signs - C / solved * (signs - self.residual)
        alpha, residual = (
            np.where(grows, alpha, self.alpha),
            np.where(grows, residual, self.residual),
        )
        return replace(self, alpha=alpha, residual=residual).with_pending(True)

    def trimmed(self, size: int) -> Self:
        """The `size` rows nearest to a margin, or all the support vectors if they are more."""
        if len(self) <= size:
            return self
        pairs, signs = (table[self.block.y] for table in pair_table(self.n_classes))
        excess = np.where(self.member, signs * (self.pairs["bias"][pairs] - self.residual), np.inf)
        priority = np.where(self.alpha.any(axis=1), -np.inf, excess.min(axis=1))
        return self.take(np.sort(np.argsort(priority)[: max(size, self.n_support)]))

    def support_only(self) -> Self:
        """The source rows among the support vectors, in the pairs that they support."""
        pool = self.take(np.flatnonzero(self.alpha.any(axis=1) & (self.block.rows >= 0)))
        member = pool.alpha > 0
        intact = len(pool) == self.n_support
        residual = np.where(member & intact, pool.residual, np.nan)
        return replace(pool, member=member, residual=residual).with_pending(True)

    def model(self, problem: Problem) -> PairwiseModel:
        """It decides in float64 if float32 was seen to err by more than half of `tol`."""
        rows = np.flatnonzero(self.alpha.any(axis=1))
        support = self.block.take(rows)
        coef = self.alpha[rows] * pair_table(self.n_classes)[1][support.y]
        precise = bool(self.pairs["rounding"].max() > problem.tol / 2)
        return PairwiseModel(problem.kernel, support, coef, self.pairs["bias"].copy(), precise)
