"""Many one-against-one SVMs, evaluated by one kernel sum and then combined."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from reduce_svm.archive import require
from reduce_svm.arrays import Array, Matrix
from reduce_svm.dataset.block import Block
from reduce_svm.kernels.expansion import Expansion
from reduce_svm.machines.mixture.consensus import Consensus
from reduce_svm.machines.mixture.gate import Gate
from reduce_svm.runtime.devices import cached_per_device
from reduce_svm.solver.model import PairwiseModel, pair_table
from reduce_svm.solver.pool import pool_order
from reduce_svm.stored import Stored

_CHUNK_VALUES = 1 << 19  # of the experts, or of the gate's units, held at once


def chunks(n_rows: int, row_values: int) -> Iterator[slice]:
    step = max(16, _CHUNK_VALUES // row_values)
    return (slice(start, start + step) for start in range(0, n_rows, step))


@dataclass(frozen=True)
class Mixture(PairwiseModel):
    """All the experts' support vectors, each with its coefficients in its own expert.

    Attributes
    ----------
    owners : int array of shape (n_support,)
    biases : array of shape (experts, pairs)
        The inherited `bias` comes after the combination, and is zero.
    """

    owners: Array
    biases: Array
    combiner: Gate | Consensus

    @classmethod
    def of(cls, experts: Sequence[PairwiseModel], combiner: Gate | Consensus) -> Self:
        support = Block.join([expert.support for expert in experts])
        order, first = pool_order(support), experts[0]
        coef = np.vstack([expert.coef for expert in experts])
        owners = np.repeat(np.arange(len(experts)), [len(expert.coef) for expert in experts])
        return cls(
            kernel=first.kernel,
            support=support.take(order),
            coef=coef[order],
            bias=np.zeros_like(first.bias),
            precise=any(expert.precise for expert in experts),
            owners=owners[order],
            biases=np.array([expert.bias for expert in experts]),
            combiner=combiner,
        )

    @cached_per_device
    def _sums(self) -> Expansion:
        """An output for each pair of each expert."""
        cells, n_pairs = self.weights.tocoo(), len(self.bias)
        places = cells.row, self.owners[cells.row] * n_pairs + cells.col
        weights = sp.csr_array((cells.data, places), (len(self.coef), self.biases.size))
        return Expansion(self.kernel, self.support.X, weights, self.precise)

    def _each(self, X: Matrix) -> Iterator[tuple[slice, Array]]:
        """Some rows at a time, with the experts' values of shape (experts, pairs, rows)."""
        units = len(self.combiner.output) if isinstance(self.combiner, Gate) else 0
        for rows in chunks(X.shape[0], self.biases.size + units):
            part = X[rows]
            if len(self.coef):
                sums = self._sums(part).reshape(*self.biases.shape, -1)
            else:  # every expert saw one class only
                sums = np.zeros(part.shape[0])
            yield rows, sums + self.biases[:, :, None]

    def _expansion(self, X: Matrix) -> Array:  # type: ignore[override]
        """Shape (pairs, n): the experts' combined values, in place of one model's kernel sum."""
        out = np.empty((len(self.bias), X.shape[0]))
        for rows, values in self._each(X):
            out[:, rows] = self.combiner.combine(X[rows], values)
        return out

    @property
    def _has_many_pairs(self) -> bool:
        """The experts' values are combined for all pairs at once."""
        return False

    def expert_margins(self, block: Block) -> Array:
        """Each expert's y s(x) in each of the row's pairs: shape (n, experts, k - 1)."""
        pairs, signs = pair_table(self.n_classes)
        out = np.empty((len(block), len(self.biases), self.n_classes - 1))
        for rows, values in self._each(block.X):
            y = block.y[rows]
            own = values[:, pairs[y], np.arange(len(y))[:, None]] * signs[y]
            out[rows] = own.swapaxes(0, 1)
        return out

    def pack(self) -> dict[str, Any]:
        """The state to store beside that of a `PairwiseModel`."""
        return {"owners": self.owners, "expert_biases": self.biases, **self.combiner.pack()}

    @classmethod
    def unpack(cls, shared: PairwiseModel, stored: Stored) -> Self:
        n_experts = len(stored["expert_biases"])
        biases = stored.array("expert_biases", (n_experts, len(shared.bias)))
        owners = stored.array("owners", (len(shared.coef),), "i").astype(np.intp)
        known = n_experts and ((owners >= 0) & (owners < n_experts)).all()
        require(known, "a support vector's expert is out of range")
        combiner: Gate | Consensus
        if "gate" in stored:
            combiner = Gate.unpack(Stored(stored["gate"]), n_experts, shared.support.X.shape[1])
        else:
            combiner = Consensus(stored.array("consensus", biases.shape), bool(stored["votes"]))
        return cls(**shared.__getstate__(), owners=owners, biases=biases, combiner=combiner)
