"""The decision values of very many pairs of classes, a few pairs at a time.

They come from a table of kernel values and the coefficients as they lie, so nothing is allocated
that grows with the pairs.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from reduce_svm.arrays import Array, Matrix, read_only
from reduce_svm.runtime.jit import inline, no_alloc
from reduce_svm.runtime.simd import accumulate, aligned_empty, item, lanes, lanes_of, load
from reduce_svm.runtime.threads import check_stop, thread_map

# Takes some rows, some classes, the pairs in which those come first, and the weighted sums of
# shape (pairs, rows). Calls for other rows may run at the same time.
Use: TypeAlias = Callable[[slice, range, slice, Array], None]

_HELD_VALUES = 1 << 17
_ROWS = 32  # reading a coefficient then costs less than using it


def scan_pairs(
    kernel_values: Callable[[Matrix], Array], coef: Array, codes: Array, X: Matrix, use: Use
) -> None:
    """`coef` and `codes` are the support vectors', as in `PairwiseModel`."""
    n, k, coef = X.shape[0], coef.shape[1] + 1, read_only(coef)
    codes, width = read_only(codes.astype(np.intp, copy=False)), lanes_of(np.float64)
    first_pairs = np.append(0, np.cumsum(np.arange(k - 1, 0, -1)))
    step = max(1, _HELD_VALUES // (_ROWS * k))

    def scan_rows(start: int) -> None:
        rows = slice(start, min(start + _ROWS, n))
        values = kernel_values(X[rows])
        table = aligned_empty(len(values) * -(-values.shape[1] // width) * width, np.float64)
        table = table.reshape(len(values), -1)
        table[:, : values.shape[1]], table[:, values.shape[1] :] = values, 0
        held = aligned_empty(step * k * table.shape[1], np.float64).reshape(step * k, -1)
        for first in range(0, k - 1, step):
            check_stop()
            stop = min(first + step, k - 1)
            sums = held[: first_pairs[stop] - first_pairs[first]]
            sums[:] = 0
            _add_sums(table, coef, codes, first_pairs[first:stop], first, sums)
            pairs = slice(first_pairs[first], first_pairs[stop])
            use(rows, range(first, stop), pairs, np.ascontiguousarray(sums[:, : values.shape[1]]))

    thread_map(scan_rows, range(0, n, _ROWS))


@no_alloc
def _add_sums(
    table: Array, coef: Array, codes: Array, pairs: Array, first: int, sums: Array
) -> None:
    """The pairs of class `first + i` with later classes are numbered from `pairs[i]`."""
    stop, rivals = first + len(pairs), coef.shape[1]
    for s in range(len(codes)):
        own = item(codes, s)
        for a in range(first, min(stop, own)):
            pair = item(pairs, a - first) - pairs[0] + own - a - 1
            _add_term(sums, pair, table, s, item(coef, s * rivals + a))
        if first <= own < stop:
            for column in range(own, rivals):
                pair = item(pairs, own - first) - pairs[0] + column - own
                _add_term(sums, pair, table, s, item(coef, s * rivals + column))


@inline
def _add_term(sums: Array, pair: int, table: Array, s: int, weight: float) -> None:
    if weight != 0:
        n = table.shape[1]
        for at in range(0, n, lanes(table)):
            accumulate(sums, pair * n + at, load(table, s * n + at), weight)
