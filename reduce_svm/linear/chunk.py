"""A few examples' features, and the two operations through which solvers see them: dot and add.

A weight vector has one entry for each feature, and a last one for a constant feature.
"""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import Array, Matrix, read_only
from reduce_svm.dataset.hashing import GOLDEN
from reduce_svm.runtime.jit import inline, no_alloc, summing
from reduce_svm.runtime.simd import accumulate, lanes, load

_NO_COLUMNS = np.empty(0, np.uint64)


class Chunk(NamedTuple):
    """Example i has the float64 `values[starts[i]:starts[i + 1]]`.

    They belong to the same run of the uint64 `columns`, where repeats add up. Without any
    `columns`, they belong to the first features in order.
    """

    values: Array
    columns: Array
    starts: Array

    @classmethod
    def empty(cls, counts: Array, dense: bool = False) -> Self:
        starts = np.zeros(len(counts) + 1, np.int64)
        np.cumsum(counts, out=starts[1:])
        return cls(np.empty(starts[-1]), np.empty(0 if dense else starts[-1], np.uint64), starts)

    @classmethod
    def of_rows(cls, X: Matrix, rows: Array) -> Self:
        if not sp.issparse(X):
            width, size = X.shape[1], len(rows) * X.shape[1]
            chunk = cls(np.empty(size), _NO_COLUMNS, np.arange(0, size + 1, width))
            _copy_dense(read_only(X).reshape(-1), width, rows, chunk.values)
            return chunk
        firsts = X.indptr[rows].astype(np.int64)
        chunk = cls.empty(X.indptr[rows + 1] - firsts)
        _copy_sparse(read_only(X.data), read_only(X.indices), firsts, chunk)
        return chunk

    def only(self, columns: Array) -> Self:
        """The entries in these columns, which are numbered anew in this order."""
        listed, order = self.listed_columns(), np.argsort(columns)
        kept = np.flatnonzero(np.isin(listed, columns))
        places = order[np.searchsorted(columns[order], listed[kept])].astype(np.uint64)
        return type(self)(self.values[kept], places, np.searchsorted(kept, self.starts))

    def table(self, columns: Array) -> Array:
        """The values in the `columns` (m,), as an array of shape (examples, m)."""
        count = len(self.starts) - 1
        if self.is_dense:
            return self.values.reshape(count, -1).take(columns, axis=1)
        table = np.zeros((count, len(columns) + 1))
        add_each(self.only(columns), 0.0, np.ones(count), np.arange(count), table)
        return table[:, :-1]

    def with_table(self, columns: Array, table: Array) -> Self:
        """With the `columns` (m,) replaced by `table` (examples, m). Writes to this chunk."""
        if self.is_dense:
            self.values.reshape(len(table), -1)[:, columns] = table
            return self
        self.values[np.isin(self.columns, columns)] = 0
        ends = np.repeat(self.starts[1:], len(columns))
        return type(self)(
            np.insert(self.values, ends, table.ravel()),
            np.insert(self.columns, ends, np.tile(columns, len(table))),
            self.starts + len(columns) * np.arange(len(self.starts)),
        )

    @property
    def is_dense(self) -> bool:
        return len(self.columns) < len(self.values)

    def listed_columns(self) -> Array:
        """Each value's column, also where the chunk leaves them out."""
        if not self.is_dense:
            return self.columns
        return np.tile(np.arange(self.starts[1], dtype=np.uint64), len(self.starts) - 1)

    def norm_table(self) -> Array:
        """The scratch hash table that `squared_norm` needs for this chunk."""
        longest = int(np.diff(self.starts).max()) if len(self.columns) else 0
        return np.empty(8 * longest + 1, np.uint32)


@no_alloc
def _copy_dense(flat: Array, width: int, rows: Array, out: Array) -> None:
    """A run of consecutive rows goes in one loop, which vectorises however narrow they are."""
    first = 0
    for i in range(1, len(rows) + 1):
        if i == len(rows) or rows[i] != rows[i - 1] + 1:
            source, target = flat[rows[first] * width :], out[first * width : i * width]
            for k in range(len(target)):
                target[k] = source[k]
            first = i


@no_alloc
def _copy_sparse(values: Array, columns: Array, firsts: Array, out: Chunk) -> None:
    for i in range(len(firsts)):
        first, start = np.uintp(firsts[i]), np.uintp(out.starts[i])
        for k in range(np.uintp(out.starts[i + 1]) - start):
            out.values[start + k], out.columns[start + k] = values[first + k], columns[first + k]


@summing
def dot(chunk: Chunk, constant: float, i: int, w: Array) -> float:
    """The product of example i's features and w."""
    start, stop = np.uintp(chunk.starts[i]), np.uintp(chunk.starts[i + 1])
    total = 0.0
    if len(chunk.columns):
        for k in range(start, stop):
            total += chunk.values[k] * w[chunk.columns[k]]
    else:
        for k in range(stop - start):
            total += chunk.values[start + k] * w[k]
    return total + constant * w[-1]


@inline
def add(chunk: Chunk, constant: float, i: int, amount: float, w: Array) -> None:
    """Add `amount` times example i's features to w."""
    start, stop = np.uintp(chunk.starts[i]), np.uintp(chunk.starts[i + 1])
    if len(chunk.columns):
        for k in range(start, stop):
            w[chunk.columns[k]] += amount * chunk.values[k]
    else:
        whole = (stop - start) - (stop - start) % np.uintp(lanes(w))
        for at in range(0, np.intp(whole), lanes(w)):
            accumulate(w, at, load(chunk.values, chunk.starts[i] + at), amount)
        for k in range(whole, stop - start):
            w[k] += amount * chunk.values[start + k]
    w[-1] += amount * constant


@summing
def squared_norm(chunk: Chunk, i: int, table: Array) -> float:
    """Example i's squared norm, without the constant. Adds up repeated columns, in place."""
    values = chunk.values[chunk.starts[i] : chunk.starts[i + 1]]
    if len(chunk.columns):
        columns, size = chunk.columns[chunk.starts[i] :], np.uint64(8 * len(values))
        table[:size] = 0
        for k in range(len(values)):
            slot = ((columns[k] * GOLDEN) >> np.uint64(32)) * size >> np.uint64(32)
            while table[slot] and columns[table[slot] - 1] != columns[k]:
                slot = (slot + np.uint64(1)) % size
            if table[slot]:
                values[table[slot] - 1] += values[k]
                values[k] = 0
            else:
                table[slot] = k + 1
    total = 0.0
    for k in range(len(values)):
        total += values[k] ** 2
    return total


@no_alloc
def dot_each(chunk: Chunk, constant: float, weights: Array, out: Array, first: int) -> None:
    """`out[p, first + i]` becomes the product of example i and `weights[p]`."""
    for p in range(len(weights)):
        for i in range(len(chunk.starts) - 1):
            out[p, first + i] = dot(chunk, constant, i, weights[p])


@no_alloc
def add_each(chunk: Chunk, constant: float, amounts: Array, places: Array, sums: Array) -> None:
    """Add `amounts[i]` times example i to `sums[places[i]]`."""
    for i in range(len(amounts)):
        add(chunk, constant, i, amounts[i], sums[places[i]])


def overflow_error() -> ValueError:
    return ValueError(
        "The products of the features overflow. Scale the features, for example with "
        "StandardScaler, or lower C."
    )
