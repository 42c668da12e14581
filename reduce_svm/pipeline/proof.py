"""The proof that a model is the SVM of all rows. Nothing else may call a model exact.

It reads the model, the problem and the rows, and nothing that a solver kept. Every decision value
is computed afresh, with a bound on its rounding. docs/proof.md gives the argument.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from reduce_svm.arrays import Array, read_only, value_cost
from reduce_svm.dataset.block import Block
from reduce_svm.execution.passes import changed_data_error
from reduce_svm.pipeline.run import STALLED, Outcome
from reduce_svm.runtime.jit import no_alloc
from reduce_svm.solver.margins import BoundedMargins
from reduce_svm.solver.model import PairwiseModel, pair_table
from reduce_svm.solver.pool import Problem

BALANCE = 1e-10  # the equality constraints must hold to this share of the multipliers' sum
_CHUNK_VALUES, _CHUNK_FEATURES = 1 << 19, 1 << 25  # decision values and feature values at a time
_MOST_WIDE_CHUNKS = 5  # since each may have to embed all support vectors again


@dataclass
class Evidence:
    """What some rows say of a model.

    Attributes
    ----------
    excess : array of shape (2, pairs)
        Upper bounds on how far a residual that can rise lies above the bias, and on how far one
        that can fall lies below it. Infinite where a multiplier is out of its bounds.
    weight : array of shape (k,)
        Of each class, where the problem has a nu.
    n_rows, n_support : int
        The rows, and the model's support vectors among them.
    """

    excess: Array
    weight: Array
    n_rows: int = 0
    n_support: int = 0

    def plus(self, other: "Evidence") -> "Evidence":
        excess, weight = np.maximum(self.excess, other.excess), self.weight + other.weight
        return Evidence(
            excess, weight, self.n_rows + other.n_rows, self.n_support + other.n_support
        )


@dataclass(frozen=True)
class Claim:
    """That `model` solves `problem`. With nu, each pair has its own `C`, of shape (pairs,)."""

    problem: Problem
    model: PairwiseModel
    C: Array

    def __getstate__(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @cached_property
    def _margins(self) -> BoundedMargins:
        return BoundedMargins(self.model, self.problem.tol)

    @cached_property
    def _support_keys(self) -> tuple[Array, Array]:
        """Sorted, with their positions."""
        order = np.argsort(self.model.support.keys)
        return self.model.support.keys[order], order

    def no_evidence(self) -> Evidence:
        return Evidence(np.zeros((2, len(self.C))), np.zeros(self.model.n_classes))

    def examine(self, block: Block, evidence: Evidence) -> Iterator[tuple[Block, Array]]:
        """Add a block, sorted by row, to `evidence`. Yields it in parts, with their y f(x)."""
        k = self.model.n_classes
        wide = max(_CHUNK_FEATURES / value_cost(block.X), len(block) / _MOST_WIDE_CHUNKS)
        step = int(max(64, min(_CHUNK_VALUES / (k - 1), wide + 1)))
        parts: Any = [slice(start, start + step) for start in range(0, len(block), step)]
        if k > 2 and len(parts) > 1:  # a part of few classes needs few support vectors
            order = np.argsort(block.y, kind="stable")
            parts = [np.sort(order[part]) for part in parts]
        for part in map(block.take, parts):
            yield part, self._examine(part, evidence)

    def _examine(self, block: Block, evidence: Evidence) -> Array:
        pairs, signs = pair_table(self.model.n_classes)
        places, support = self._find_support(block)
        codes, shape = block.y[places], (len(block), pairs.shape[1])
        alpha = self.model.coef[support] * signs[codes]
        bounds = self.C[pairs[codes]] * block.weight[places, None]
        evidence.excess[:, pairs[codes][~((alpha >= 0) & (alpha <= bounds))]] = np.inf

        grows, shrinks = np.ones(shape, bool), np.zeros(shape, bool)
        grows[places], shrinks[places] = alpha < bounds, alpha > 0
        margins, errors = self._margins(block, grows, shrinks)
        _add_excess(read_only(block.y), pairs, margins, errors, grows, shrinks, evidence.excess)
        if self.problem.nu:
            evidence.weight += np.bincount(block.y, block.weight, len(pairs))
        evidence.n_rows += len(block)
        evidence.n_support += len(places)
        return margins

    def _find_support(self, block: Block) -> tuple[Array, Array]:
        """The support vectors among the rows: their positions there, and in the model."""
        places, found = block.find(self._support_keys[0])
        support = self._support_keys[1][found]
        theirs, ours = block.take(places), self.model.support.take(support)
        columns = ("X", "y", "weight", "target") if len(places) else ()
        if any((getattr(theirs, name) != getattr(ours, name)).sum() for name in columns):
            raise changed_data_error()
        return places, support

    def gaps_over(self, rows: Block) -> Array:
        """`gaps`, where all rows are in memory."""
        evidence = self.no_evidence()
        deque(self.examine(rows, evidence), maxlen=0)
        return self.gaps(evidence, len(rows))

    def gaps(self, evidence: Evidence, n_rows: int) -> Array:
        """Upper bounds on each pair's KKT gap, from the evidence of all `n_rows` rows.

        A gap is infinite where the multipliers are infeasible.
        """
        problem, weights = self.problem, self.model.weights
        if (evidence.n_rows, evidence.n_support) != (n_rows, len(self.model.support)):
            raise changed_data_error()
        signed, total = (
            np.bincount(weights.indices, values, len(self.C))
            for values in (weights.data, abs(weights.data))
        )
        imbalance = abs(signed) * (0.0 if problem.total else 1.0)  # of one class, or two
        if problem.nu:
            weight = evidence.weight[np.array(np.triu_indices(len(evidence.weight), 1))].sum(axis=0)
            imbalance += abs(total - problem.nu * self.C * weight)
        return np.where(imbalance <= BALANCE * total, evidence.excess.sum(axis=0), np.inf)


@no_alloc
def _add_excess(
    y: Array, pairs: Array, margins: Array, errors: Array, grows: Array, shrinks: Array, out: Array
) -> None:
    """A row short of the margin would have its multiplier grow, and one beyond it, shrink.

    To grow is to rise in a pair's first class, and to fall in its second.
    """
    for i in range(len(y)):
        for j in range(margins.shape[1]):
            pair, second, lack = pairs[y[i], j], int(j < y[i]), 1 - margins[i, j]
            if grows[i, j] and errors[i, j] + lack > out[second, pair]:
                out[second, pair] = errors[i, j] + lack
            if shrinks[i, j] and errors[i, j] - lack > out[1 - second, pair]:
                out[1 - second, pair] = errors[i, j] - lack


def verdict(model: PairwiseModel, gap: float, tol: float, finish: str = "exact") -> Outcome:
    """What may be said of a model whose gap over all rows is at most `gap`."""
    if not gap <= tol:
        return Outcome(model, finish, gap if gap < np.inf else None, note=STALLED, trouble=True)
    if not model.kernel.definite:
        note = "this kernel is indefinite, so a KKT point, as this is, need not be the optimum."
        return Outcome(model, finish, gap, note=note)
    return Outcome(model, finish, gap, exact=True)
