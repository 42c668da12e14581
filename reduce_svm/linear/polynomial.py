"""The features of the polynomial kernel of degree 2."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import Array, Matrix
from reduce_svm.checks import check_not_negative, check_real
from reduce_svm.linear.chunk import Chunk
from reduce_svm.linear.features import FeatureMap
from reduce_svm.runtime.jit import no_alloc

_DENSE_PAYS = 0.55  # share of nonzeros from which skipping the zeros costs more than it saves


class Degree2(FeatureMap):
    """Features whose products are the kernel (gamma <x, x'> + coef0)^2.

    They come in the order of scikit-learn's `PolynomialFeatures(2)`: coef0; sqrt(2 gamma coef0)
    x_j; then gamma x_j x_l for j <= l, times sqrt(2) if j < l. Only nonzeros cost time.
    """

    def __init__(self, gamma: float = 1.0, coef0: float = 1.0) -> None:
        self.gamma = gamma
        self.coef0 = coef0

    def _bind(self) -> int:
        self._scale = math.sqrt(check_real("gamma", self.gamma))
        self._shift = math.sqrt(check_not_negative("coef0", self.coef0))
        return self.entries(self.width)

    def entries(self, lengths: Any) -> Any:
        return (lengths + 1) * (lengths + 2) // 2

    def chunk(self, X: Matrix, examples: Array) -> Chunk:
        rows = Chunk.of_rows(X, examples)
        lengths = np.empty(len(examples), np.int64)
        _count_nonzeros(rows, lengths)
        dense = not sp.issparse(X) and bool(lengths.sum() > _DENSE_PAYS * len(rows.values))
        if dense:
            lengths[:] = self.width
        out, room = Chunk.empty(self.entries(lengths), dense), lengths.max() + 2
        scratch = np.empty(room), np.empty(room, np.uint64)
        _multiply(rows, self._scale, self._shift, self.width, *scratch, out)
        return out


@no_alloc
def _count_nonzeros(rows: Chunk, out: Array) -> None:
    for i in range(len(out)):
        values, count = rows.values[rows.starts[i] : rows.starts[i + 1]], 0
        for k in range(len(values)):
            count += values[k] != 0
        out[i] = count


@no_alloc
def _multiply(
    rows: Chunk, scale: float, shift: float, width: int, z: Array, places: Array, out: Chunk
) -> None:
    """The upper triangle of z z', where z is `shift` and then the scaled row."""
    one, dense = np.uint64(1), len(out.columns) == 0
    z[0], places[0] = shift, 0
    for i in range(len(rows.starts) - 1):
        first, count = rows.starts[i], one
        for k in range(first, rows.starts[i + 1]):
            z[count] = scale * rows.values[k]
            places[count] = (rows.columns[k] if len(rows.columns) else np.uint64(k - first)) + one
            count += np.uint64(dense or rows.values[k] != 0)
        at = np.uint64(out.starts[i])
        for j in range(count):
            factor, place = math.sqrt(2) * z[j], places[j]
            if dense:
                for m in range(j, count):
                    out.values[at + m] = factor * z[m]
            else:
                offset = place * np.uint64(width) - (place * (place - one) >> one)
                for m in range(j, count):
                    out.values[at + m], out.columns[at + m] = factor * z[m], offset + places[m]
            out.values[at + j] = z[j] ** 2
            at += count - j - one
