"""Weighted sums of the examples' outer products, on the calling thread alone."""

import math
from contextlib import nullcontext

import numpy as np
import scipy.linalg

from reduce_svm.arrays import Array
from reduce_svm.linear.chunk import Chunk, add, overflow_error
from reduce_svm.runtime.blas import serial_blas
from reduce_svm.runtime.jit import inline, no_alloc
from reduce_svm.runtime.simd import (
    accumulate,
    aligned_empty,
    filled,
    item,
    lanes,
    lanes_of,
    load,
    store,
)

_BUFFERED_ROWS = 96
_SPARSE_PAYS = 5  # features for each nonzero, from which skipping the zeros beats vectors
_THREADED_SIZE = 1024  # below which BLAS's threads only get in the next pass's way
_RIDGES = (0, 1e-14, 1e-11, 1e-8)


def pass_bytes(size: int, slots: int) -> int:
    """What a pass holds for one such sum: those of its tasks, and those that await a merge."""
    return 8 * _padded(size) ** 2 * (8 * slots + 8)


def _padded(size: int) -> int:
    return size + -size % lanes_of(np.float64)


class OuterProducts:
    """Collects the sum of weight * f f' over feature vectors f of `size`, the constant last."""

    def __init__(self, size: int) -> None:
        self._size, side = size, _padded(size)
        self._sums = np.zeros((side, side))
        self._buffer = aligned_empty(_BUFFERED_ROWS * side, np.float64).reshape(-1, side)

    def add(self, chunk: Chunk, constant: float, weights: Array) -> None:
        """Add the chunk's examples, with `weights` (examples,) from 0. Zeros cost no time."""
        sparse = _SPARSE_PAYS * len(chunk.values) < self._size * len(weights)
        if sparse and not chunk.is_dense:
            _add_sparse(chunk, constant, weights, self._size, self._sums)
        else:
            _add_dense(chunk, constant, weights, self._size, self._buffer, self._sums)

    @property
    def upper(self) -> Array:
        """The sum's upper triangle, of shape (size, size). Entries below it mean nothing."""
        return self._sums[: self._size, : self._size].T


def solve_ridge(upper: Array, scale: float, right: Array) -> Array:
    """Solve (I + scale * G) x = right. Raises `LinAlgError` if G is no sum of squares."""
    for ridge in _RIDGES:
        matrix = np.tril(upper.T) * scale
        if not np.isfinite(matrix).all():
            raise overflow_error()
        # Beside huge features the identity is lost to rounding, and a little more stands in.
        np.fill_diagonal(matrix, 1 + (1 + ridge) * matrix.diagonal())
        with serial_blas() if len(matrix) < _THREADED_SIZE else nullcontext():
            factor, failed = scipy.linalg.lapack.dpotrf(matrix.T, overwrite_a=True)
            if not failed:
                return scipy.linalg.lapack.dpotrs(factor, right)[0]
    raise np.linalg.LinAlgError("The sums of products are not positive definite.")


@no_alloc
def _add_sparse(chunk: Chunk, constant: float, weights: Array, size: int, sums: Array) -> None:
    for i in range(len(weights)):
        if weights[i]:
            for k in range(chunk.starts[i], chunk.starts[i + 1]):
                add(chunk, constant, i, weights[i] * chunk.values[k], sums[chunk.columns[k]][:size])
            add(chunk, constant, i, weights[i] * constant, sums[size - 1][:size])


@no_alloc
def _add_dense(
    chunk: Chunk, constant: float, weights: Array, size: int, buffer: Array, sums: Array
) -> None:
    count, side, dense = 0, buffer.shape[1], len(chunk.columns) == 0
    for i in range(len(weights)):
        if weights[i]:
            root, start = math.sqrt(weights[i]), chunk.starts[i]
            if dense and start + side <= len(chunk.values):
                # Whole vectors run on into the next example, which only the padding sees.
                for k in range(0, side, lanes(buffer)):
                    store(buffer, count * side + k, load(chunk.values, start + k) * root)
                buffer[count, size - 1] = root * constant
            else:
                for k in range(0, side, lanes(buffer)):
                    store(buffer, count * side + k, filled(buffer, 0.0))
                add(chunk, constant, i, root, buffer[count][:size])
            count += 1
        if count == len(buffer) or i == len(weights) - 1:
            _add_products(buffer, count, size, sums)
            count = 0


@inline
def _add_products(rows: Array, count: int, size: int, sums: Array) -> None:
    """Four rows of the sums, one vector wide, stay in registers while the examples go by."""
    side = rows.shape[1]
    for column in range(0, size if count else 0, lanes(rows)):
        for row in range(column, size, 4):
            a = b = c = d = filled(rows, 0.0)
            for start in range(0, count * side, side):
                vector = load(rows, start + column)
                a += vector * item(rows, start + row)
                b += vector * item(rows, start + row + 1)
                c += vector * item(rows, start + row + 2)
                d += vector * item(rows, start + row + 3)
            corner = row * side + column
            accumulate(sums, corner, a, 1.0)
            accumulate(sums, corner + side, b, 1.0)
            accumulate(sums, corner + 2 * side, c, 1.0)
            accumulate(sums, corner + 3 * side, d, 1.0)
