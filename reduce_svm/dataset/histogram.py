"""A histogram of bounded size, which is the same however its rows were cut into blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from reduce_svm.arrays import Array


def ordered_keys(values: Array) -> Array:
    """Whole numbers that are ordered as the floats are."""
    bits = np.abs(values, dtype=np.float64).view(np.int64)
    return np.where(values < 0, -bits, bits)


def values_of(keys: Array) -> Array:
    """The inverse of `ordered_keys`."""
    return np.sign(keys) * np.abs(keys).view(np.float64)


@dataclass(frozen=True)
class Histogram:
    """Exact up to `limit` distinct keys. Beyond, keys lose as few low bits as that takes.

    Attributes
    ----------
    keys : sorted int64 array of shape (m,)
        Each bin's lowest possible key.
    totals : array of shape (m, c)
    """

    keys: Array
    totals: Array
    limit: int
    lost_bits: int

    @classmethod
    def of(cls, keys: Array, amounts: Array, limit: int, lost_bits: int = 0) -> Self:
        """Add up `amounts`, of shape (n,) or (n, c), by their int64 `keys`, of shape (n,)."""
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        # Neighbours share a bin once their highest differing bit is lost.
        differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
        if len(differences) >= limit:
            lost_bits = max(lost_bits, int(np.partition(differences, -limit)[-limit]).bit_length())
        starts = np.flatnonzero(np.append(True, differences >> np.uint64(lost_bits)))
        totals = np.add.reduceat(amounts[order], starts)
        return cls(keys[starts] >> lost_bits << lost_bits, totals, limit, lost_bits)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        keys = np.concatenate([part.keys for part in parts])
        totals = np.concatenate([part.totals for part in parts])
        return cls.of(keys, totals, parts[0].limit, max(part.lost_bits for part in parts))
