"""Sources laid out for dot products: a few rows to a group, column by column.

A group lists only the columns in which one of its rows is not zero. Rows are sorted by their
pattern of zeros first, so that one-hot columns and blank pixels cost nothing.
"""

from typing import NamedTuple

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.kernels.loops import CLOSENESS, GROUP, Layout, RowArrays
from reduce_svm.runtime.jit import inline, jit, no_alloc
from reduce_svm.runtime.simd import item

_KEY_COLUMNS = 50  # as many bits as a float64 holds
_MOST_GROWTH = 3  # of a row's columns, beyond which a group multiplies too many zeros


class Sources(NamedTuple):
    """`rows` are the `picks`, grouped in this `order`."""

    rows: RowArrays
    picks: Array
    order: Array


def pays_to_group(filled: Array) -> bool:
    """`filled`, of shape (d,), is each column's share of nonzeros."""
    return bool((1 - (1 - filled) ** GROUP).sum() <= _MOST_GROWTH * filled.sum())


def pattern_bits(columns: Array, filled: Array, d: int) -> Array:
    """Each column's part in a row's sorting key. The most evenly filled columns lead."""
    evenness, bits = filled * (1 - filled), np.zeros(d)
    if evenness.sum() < 0.02 * filled.sum():
        return bits[:0]
    leading = np.argsort(-evenness, kind="stable")[:_KEY_COLUMNS]
    bits[columns[leading]] = 0.5 ** np.arange(len(leading))
    return bits


def order_by_pattern(rows: RowArrays, picks: Array, bits: Array) -> Array:
    keys = np.empty(len(picks))
    _pattern_keys(rows, picks, bits, keys)
    return keys.argsort()


@no_alloc
def _pattern_keys(rows: RowArrays, picks: Array, bits: Array, keys: Array) -> None:
    values, columns, starts, _ = rows
    for s in range(len(picks)):
        key, row = 0.0, picks[s]
        if len(starts):
            for entry in range(starts[row], starts[row + 1]):
                key += item(bits, item(columns, entry))
        else:
            for k in range(len(bits)):
                key += item(bits, k) * (item(values, row * len(bits) + k) != 0)
        keys[s] = key


@jit
def grouped(layout: Layout, rows: RowArrays, picks: Array) -> RowArrays:
    """The picked rows, with `starts` for each group.

    For a distance, 2 x.z - |z|^2 is then a dot product plus the row's norm term. The last row fills
    up the last group. Direct differences need no groups, and read the rows where they lie.
    """
    d, size = layout.n_features, layout.group
    if layout.direct:
        return rows
    values, _, starts, half_norms = rows
    n_groups, factor = -(-len(picks) // size), 2 if layout.form <= CLOSENESS else 1
    members, offsets = np.empty(n_groups * size, np.int64), np.empty(n_groups * size, values.dtype)
    most = 1 if len(starts) else 1 + n_groups * d
    for s in range(len(members)):
        row = members[s] = picks[min(s, len(picks) - 1)]
        offsets[s] = -2 * half_norms[row] if factor == 2 else 0
        most += starts[row + 1] - starts[row] if len(starts) else 0
    most, merges = min(most, 1 + n_groups * d), size > 1 and len(starts) > 0
    firsts, slots = np.empty(n_groups + 1, np.int64), np.empty(d * merges, np.int64)
    groups = RowArrays(
        np.empty(most * size, values.dtype), np.empty(most, np.uint32), firsts, offsets
    )
    firsts[0] = 0
    for k in range(len(slots)):
        slots[k] = -1
    for g in range(n_groups):
        own = members[g * size : (g + 1) * size]
        if len(starts):
            firsts[g + 1] = _add_sparse(rows, own, factor, slots, groups, firsts[g])
        else:
            firsts[g + 1] = _add_dense(values, own, factor, d, groups, firsts[g])
    return groups


@inline
def _add_dense(
    values: Array, members: Array, factor: int, d: int, groups: RowArrays, end: int
) -> int:
    """Writes every column and keeps only the used ones, since a branch would mispredict."""
    for k in range(d):
        used = False
        for s in range(GROUP):
            value = item(values, item(members, s) * d + k)
            groups.values[np.uintp(end * GROUP + s)] = value + value if factor == 2 else value
            used |= value != 0
        groups.columns[np.uintp(end)] = k
        end += used
    return end


@inline
def _add_sparse(
    rows: RowArrays, members: Array, factor: int, slots: Array, groups: RowArrays, end: int
) -> int:
    """`slots` holds the last entry that each column had, in this group or an earlier one."""
    values, columns, starts, _ = rows
    size, first = len(members), end
    for s in range(size):
        for at in range(starts[members[s]], starts[members[s] + 1]):
            column, entry = item(columns, at), end
            if size > 1:
                entry = slots[column] = item(slots, column) if slots[column] >= first else end
                for lane in range(GROUP):
                    groups.values[np.uintp(end * GROUP + lane)] = 0
            groups.values[np.uintp(entry * size + s)] = factor * item(values, at)
            groups.columns[np.uintp(entry)] = column
            end += entry == end
    return end
