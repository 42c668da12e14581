"""Hashes of row numbers and of rows, the same in every block and on every machine."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import Array, Matrix, read_only, take_rows
from reduce_svm.dataset.block import Block
from reduce_svm.runtime.jit import inline, no_alloc

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, which scrambles bits well


@inline
def mix(z: np.uint64) -> np.uint64:
    """SplitMix64's finaliser (Steele, Lea and Flood, 2014)."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@no_alloc
def _draw(seed: int, rows: Array, out: Array) -> None:
    start = mix(np.uint64(seed) + GOLDEN)
    for i in range(len(rows)):
        out[i] = np.int64(mix(start + np.uint64(rows[i]) * GOLDEN) >> np.uint64(11)) * 2.0**-53


def random_keys(seed: int, rows: Array) -> Array:
    """A uniform draw from [0, 1) for each source row number."""
    keys = np.empty(len(rows))
    _draw(seed, read_only(rows), keys)
    return keys


@inline
def _entry_hash(value: float, column: int) -> np.uint64:
    """Zero for a zero, so that dense and sparse rows hash alike."""
    bits = np.float64(value).view(np.uint64)
    mixed = mix(mix(bits) + np.uint64(column) * GOLDEN)
    return mixed if value != 0 else np.uint64(0)


@no_alloc
def _hash_dense(X: Array, out: Array) -> None:
    for i in range(X.shape[0]):
        total = np.uint64(0)
        for k in range(X.shape[1]):
            total += _entry_hash(X[i, k], k)
        out[i] = total


@no_alloc
def _hash_sparse(values: Array, columns: Array, starts: Array, out: Array) -> None:
    for i in range(len(out)):
        total = np.uint64(0)
        for entry in range(starts[i], starts[i + 1]):
            total += _entry_hash(values[entry], columns[entry])
        out[i] = total


def row_hashes(X: Matrix, codes: Array) -> Array:
    """Shape (n,): 64 bits that identify each row of `X` (n, d) with its class in `codes` (n,)."""
    hashes = np.empty(X.shape[0], np.uint64)
    if sp.issparse(X):
        _hash_sparse(*map(read_only, (X.data, X.indices, X.indptr)), hashes)
    else:
        _hash_dense(read_only(X), hashes)
    return hashes + codes.astype(np.uint64) * GOLDEN


def block_hashes(block: Block, codes: Array | None = None) -> Array:
    """`row_hashes` that also tell targets apart. `codes` take the place of `y`."""
    codes = block.y if codes is None else codes
    if len(block.target):
        codes = row_hashes(block.target[:, None], codes)
    return row_hashes(block.X, codes)


class Copies(NamedTuple):
    """The position of each distinct value's first copy, and each item's number among those."""

    firsts: Array
    numbers: Array


def distinct_hashes(hashes: Array) -> Copies | None:
    """The copies among `hashes`, of shape (n,), or None if they all differ."""
    firsts, numbers = np.empty((2, len(hashes)), np.intp)
    table = np.full(2 << len(hashes).bit_length(), -1, np.int32 if len(hashes) < 2**31 else np.intp)
    count = _number(read_only(hashes), table, firsts, numbers)
    return Copies(firsts[:count], numbers) if count < len(hashes) else None


def distinct_rows(X: Matrix, codes: Array) -> Copies | None:
    """Copies have the same values and code, not merely the same hash. None if all differ."""
    if not (copies := distinct_hashes(row_hashes(X, codes))):
        return None
    firsts = copies.firsts[copies.numbers]
    later = np.flatnonzero(firsts != np.arange(len(firsts)))
    differ = (take_rows(X, later) != take_rows(X, firsts[later])).sum()
    return None if differ or (codes != codes[firsts]).any() else copies


@no_alloc
def _number(hashes: Array, table: Array, firsts: Array, numbers: Array) -> int:
    """Fill in `Copies` by linear probing in `table`, whose length is a power of two."""
    count, mask = 0, len(table) - 1
    for i in range(len(hashes)):
        slot = np.int64(mix(hashes[i])) & mask
        while table[slot] >= 0 and hashes[firsts[table[slot]]] != hashes[i]:
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot], firsts[count] = count, i
            count += 1
        numbers[i] = table[slot]
    return count
