"""A one-against-one kernel classifier, laid out as LIBSVM lays it out.

Pairs (a, b) with a < b come in lexicographic order, and a positive decision votes for a. Anything
that a row has once for each of its k - 1 pairs is a row of an (n, k - 1) array, whose columns are
the other classes in order.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import Array, Matrix, positions_by_code, take_rows
from reduce_svm.dataset.block import Block
from reduce_svm.kernels.expansion import WeightedCentres, expansion_of
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.primitives import SharedWeights
from reduce_svm.kernels.space import Points, Space
from reduce_svm.runtime.devices import cached_per_device
from reduce_svm.runtime.jit import no_alloc
from reduce_svm.solver.pair_sums import Use, scan_pairs

_CHUNK_VALUES, _FEWEST_ROWS = 1 << 20, 16  # decision values held at once
_MANY_PAIRS = 1 << 15


def other_classes(n_classes: int) -> Array:
    """The rival class in each of a class's k - 1 columns."""
    columns = np.arange(n_classes - 1)
    return columns + (columns >= np.arange(n_classes)[:, None])


@cache
def pair_table(n_classes: int) -> tuple[Array, Array]:
    """For each class and each of its k - 1 columns: the pair's number, and the class's sign."""
    first, second = np.triu_indices(n_classes, 1)
    numbers = np.empty((n_classes, n_classes - 1), np.intp)
    numbers[first, second - 1] = numbers[second, first] = np.arange(len(first))
    return numbers, np.sign(other_classes(n_classes) - np.arange(n_classes)[:, None]).astype(float)


@dataclass(frozen=True)
class PairwiseModel:
    """Support vectors, sorted by class, with their signed coefficients and each pair's bias.

    Attributes
    ----------
    support : Block
    coef : array of shape (n_support, k - 1)
    bias : array of shape (k (k - 1) / 2,)
    precise : bool
        Whether decisions need float64 to be well within the training tolerance.
    """

    kernel: Kernel
    support: Block
    coef: Array
    bias: Array
    precise: bool

    @property
    def n_classes(self) -> int:
        return self.coef.shape[1] + 1

    def __getstate__(self) -> dict[str, Any]:
        # What is cached is laid out for this machine's vectors, or lies on its GPU.
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @cached_property
    def weights(self) -> Any:
        """The coefficients as a sparse matrix of shape (n_support, pairs)."""
        row, column = np.divmod(np.flatnonzero(self.coef), self.coef.shape[1])
        pair = pair_table(self.n_classes)[0][self.support.y[row], column]
        parts = (self.coef[row, column], pair, np.searchsorted(row, np.arange(len(self.coef) + 1)))
        return sp.csr_array(parts, (len(self.coef), len(self.bias)))

    @cached_per_device
    def _expansion(self) -> WeightedCentres:
        return expansion_of(self.kernel, self.support.X, self.weights, self.precise)

    @cached_per_device
    def _kernel_values(self) -> Callable[[Matrix], Array]:
        """Gives the kernel values of n rows, of shape (n_support, n)."""
        each = sp.eye_array(len(self.coef), format="csr")
        return expansion_of(self.kernel, self.support.X, each, self.precise)

    @cached_property
    def _has_many_pairs(self) -> bool:
        """Whether the weights and values of all pairs at once would be large beside the model."""
        if len(self.bias) <= _MANY_PAIRS or not len(self.coef):
            return False
        needed = 8 * _FEWEST_ROWS * len(self.bias) + 32 * int(np.count_nonzero(self.coef))
        return needed > self.coef.nbytes

    @cached_per_device
    def embedded_support(self) -> Points:
        dtype = np.float64 if self.precise else np.float32
        return Space.suited_to(self.kernel, self.support.X, dtype).embed(self.support.X)

    @cached_property
    def _class_weights(self) -> list[SharedWeights]:
        """For each class, the weights of its own pairs."""
        return list(map(self._expansion.shared_by, pair_table(self.n_classes)[0]))

    def decisions(self, X: Matrix) -> Array:
        """Shape (n, pairs)."""
        if not self._has_many_pairs:
            return (self._expansion(X) + self.bias[:, None]).T
        values = np.empty((X.shape[0], len(self.bias)))

        def keep(rows: slice, _: range, pairs: slice, sums: Array) -> None:
            np.add(sums.T, self.bias[pairs], out=values[rows, pairs])

        self.scan(X, keep)
        return values

    def scan(self, X: Matrix, use: Use) -> None:
        """Call `use` with all decision values, less their biases, a few at a time."""
        if self._has_many_pairs:
            return scan_pairs(self._kernel_values, self.coef, self.support.y, X, use)
        n, step = X.shape[0], max(_FEWEST_ROWS, _CHUNK_VALUES // len(self.bias))
        for start in range(0, n, step):
            rows = slice(start, min(start + step, n))
            sums = np.ascontiguousarray(self._expansion(X if n <= step else X[rows]))
            use(rows, range(self.n_classes - 1), slice(None), sums)
        return None

    def margins(self, block: Block) -> Array:
        """Each row's y f(x) in each of its pairs: shape (n, k - 1). Meeting a target gives 1."""
        pairs, signs = pair_table(self.n_classes)
        if len(block.target):
            fresh = np.diff(block.rows, prepend=-2) != 0  # a row's two copies share their value
            values = self.decisions(take_rows(block.X, np.flatnonzero(fresh)))
            return 1 + (values[np.cumsum(fresh) - 1] - block.target[:, None]) * signs[block.y]
        if self.n_classes == 2:
            return self.decisions(block.X) * signs[block.y]
        margins = np.empty((len(block), self.n_classes - 1))
        for code, rows in positions_by_code(block.y):
            sums = self._expansion(take_rows(block.X, rows), self._class_weights[code])
            margins[rows] = (sums.T + self.bias[pairs[code]]) * signs[code]
        return margins

    def tally(self, X: Matrix) -> tuple[Array, Array]:
        """Each class's votes, and the sum of its decision values: both of shape (n, k)."""
        votes, confidence = np.zeros((2, self.n_classes, X.shape[0]))

        def count(rows: slice, firsts: range, pairs: slice, sums: Array) -> None:
            _tally(sums, self.bias[pairs], firsts.start, firsts.stop, rows.start, votes, confidence)

        self.scan(X, count)
        return votes.T, confidence.T

    def predict(self, X: Matrix) -> Array:
        """The class with the most votes; the first on a tie."""
        if self.n_classes > 2:
            return self.tally(X)[0].argmax(axis=1)
        return (self.decisions(X)[:, 0] <= 0).astype(np.intp)


@no_alloc
def _tally(
    sums: Array, bias: Array, first: int, stop: int, start: int, votes: Array, confidence: Array
) -> None:
    pair = 0
    for a in range(first, stop):
        for b in range(a + 1, len(votes)):
            for i in range(sums.shape[1]):
                value, row = sums[pair, i] + bias[pair], np.uintp(start + i)
                votes[a, row] += value > 0
                votes[b, row] += value <= 0
                confidence[a, row] += value
                confidence[b, row] -= value
            pair += 1
