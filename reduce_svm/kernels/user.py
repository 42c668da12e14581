"""Kernel values that the user supplies: by a function, or in a matrix."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from reduce_svm.arrays import Array, Matrix, read_only, take_rows, to_dense
from reduce_svm.runtime.jit import no_alloc
from reduce_svm.runtime.simd import item, take_ticket
from reduce_svm.runtime.threads import check_stop, run_tickets

_TILE_VALUES = 1 << 21
_PROBED_ROWS = 400
_LOOKUP_COST = 100  # in multiply-adds


@dataclass(frozen=True, eq=False)
class UserKernel:
    """`function(A, B)` has a row for each row of A, and a column for each row of B."""

    function: Callable[[Matrix, Matrix], Any]
    definite: bool = True
    magnitude: float = 1.0

    def tiles(self, A: Matrix, B: Matrix) -> Iterator[tuple[slice, Array]]:
        """A few rows of A at a time."""
        step = max(1, _TILE_VALUES // max(1, B.shape[0]))
        for start in range(0, A.shape[0] * bool(B.shape[0]), step):
            check_stop()
            rows = slice(start, start + step)
            yield rows, self.values(take_rows(A, rows), B)

    def values(self, A: Matrix, B: Matrix) -> Array:
        values, shape = np.asarray(to_dense(self.function(A, B))), (A.shape[0], B.shape[0])
        if values.shape != shape:
            raise ValueError(
                f"The kernel function must return a value for each pair of rows: the shape {shape} "
                f"here, and not {values.shape}."
            )
        if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
            raise ValueError("The kernel's values must be finite, real numbers.")
        return values

    @classmethod
    def probed(cls, function: Callable[[Matrix, Matrix], Any], X: Matrix) -> "UserKernel":
        """Some rows show whether it is symmetric and definite, and how large its values are."""
        sample = take_rows(X, slice(None, None, 1 + X.shape[0] // _PROBED_ROWS))
        square = cls(function).values(sample, sample).astype(np.float64)
        magnitude = float(np.abs(square).max()) or 1.0
        rounding = 1e-5 * magnitude
        if np.abs(square - square.T).max() > rounding:
            raise ValueError("The kernel is not symmetric: k(a, b) must equal k(b, a).")
        definite = bool(np.linalg.eigvalsh(square)[0] >= -rounding * len(square) ** 0.5)
        return cls(function, definite, magnitude)


def positions(column: Matrix) -> Array:
    """A given kernel is trained on rows that hold only their own position."""
    return column[:, 0].astype(np.intp)


def columns_at(rows: Matrix, support: Matrix) -> Matrix:
    """The function of a fitted, precomputed kernel, whose new rows are their kernel values."""
    return rows[:, positions(support)]


def look_up(matrix: Array, A: Matrix, B: Matrix) -> Array:
    out = np.empty((len(A), len(B)))
    arguments = (read_only(matrix), positions(A), positions(B), out)
    run_tickets(len(A), _LOOKUP_COST * len(B), lambda: lambda t: _look_up(t, *arguments))
    return out


@no_alloc
def _look_up(tickets: Array, matrix: Array, rows: Array, columns: Array, out: Array) -> None:
    for _ in range(tickets[1]):
        number = take_ticket(tickets)
        if number >= tickets[1]:
            break
        for k in range(len(columns)):
            out[number, k] = item(matrix, rows[number] * len(matrix) + columns[k])
