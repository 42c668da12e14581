"""Fixed weights on the experts, for each pair of classes."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from reduce_svm.arrays import Array, Matrix
from reduce_svm.dataset.block import Block

_RIDGE = 1e-6  # for each row
_TIE = 1e-9


@dataclass(frozen=True)
class Consensus:
    """`weights` of shape (experts, pairs), on the experts' values, or on their signs if `votes`."""

    weights: Array
    votes: bool

    @classmethod
    def fitted(cls, rule: str, sample: Block, margins: Array, owners: Array) -> Self:
        """`margins` has the shape (n, experts, k - 1). No expert is judged on the rows it owns."""
        _, n_experts, n_rivals = margins.shape
        fit = _likelihood if rule == "likelihood" else _least_squares
        members = [np.flatnonzero(sample.y == code) for code in range(n_rivals + 1)]
        weights = np.empty((n_experts, math.comb(n_rivals + 1, 2)))
        for pair, (a, b) in enumerate(zip(*np.triu_indices(n_rivals + 1, 1), strict=True)):
            rows = np.append(members[a], members[b])
            values = np.vstack([margins[members[a], :, b - 1], margins[members[b], :, a]])
            unseen = owners[rows, None] != np.arange(n_experts)
            weights[:, pair] = fit(values, unseen, sample.weight[rows] / sample.weight[rows].mean())
        return cls(weights, rule == "likelihood")

    def combine(self, X: Matrix, values: Array) -> Array:
        """From the experts' values of shape (experts, pairs, n) to (pairs, n)."""
        total = np.einsum("mp,mpn->pn", self.weights, np.sign(values) if self.votes else values)
        return total + _TIE * np.tanh(values.mean(axis=0))

    def pack(self) -> dict[str, Any]:
        return {"consensus": self.weights, "votes": self.votes}


def _likelihood(margins: Array, unseen: Array, weight: Array) -> Array:
    """The log-odds of being right: the best weights on votes whose errors are independent."""
    right, wrong = (weight @ (unseen & side) for side in (margins > 0, margins <= 0))
    return np.log((right + 1) / (wrong + 1))


def _least_squares(margins: Array, unseen: Array, weight: Array) -> Array:
    """Fit `margins` (n, experts). On its own rows, each says the others' mean."""
    others = (margins * unseen).sum(axis=1) / unseen.sum(axis=1)
    margins = np.where(unseen, margins, others[:, None])
    curvature = (margins.T * weight) @ margins + _RIDGE * len(weight) * np.eye(margins.shape[1])
    return np.linalg.lstsq(curvature, weight @ margins)[0]
