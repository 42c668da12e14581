"""The decision values of very many pairs of classes, a few pairs at a time.

They come from a table of kernel values and the coefficients as they lie, so nothing is allocated
that grows with the pairs.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from reduce_svm.arrays import Array, Matrix
from reduce_svm.runtime.jit import hot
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
    n, k, coef = X.shape[0], coef.shape[1] + 1, np.ascontiguousarray(coef)
    members = np.argsort(codes, kind="stable")
    edges = np.searchsorted(codes[members], np.arange(k + 1))
    first_pairs = np.append(0, np.cumsum(np.arange(k - 1, 0, -1)))
    step = max(1, _HELD_VALUES // (_ROWS * k))

    def scan_rows(start: int) -> None:
        rows = slice(start, min(start + _ROWS, n))
        table = np.ascontiguousarray(kernel_values(X[rows]))
        for first in range(0, k - 1, step):
            check_stop()
            stop = min(first + step, k - 1)
            sums = np.zeros((first_pairs[stop] - first_pairs[first], table.shape[1]))
            _add_sums(table, coef, members, edges, first_pairs[first:stop], first, sums)
            use(rows, range(first, stop), slice(first_pairs[first], first_pairs[stop]), sums)

    thread_map(scan_rows, range(0, n, _ROWS))


@hot
def _add_sums(
    table: Array, coef: Array, members: Array, edges: Array, pairs: Array, first: int, sums: Array
) -> None:
    """The pairs of class `first + i` with later classes are numbered from `pairs[i]`."""
    for b in range(first + 1, len(edges) - 1):  # outermost, so that its coefficients are read once
        for a in range(first, min(first + len(pairs), b)):
            total = sums[pairs[a - first] - pairs[0] + b - a - 1]
            for own, column in ((a, b - 1), (b, a)):
                for place in range(edges[own], edges[own + 1]):
                    weight, values = coef[members[place], column], table[members[place]]
                    if weight != 0:
                        for i in range(len(total)):
                            total[i] += weight * values[i]
