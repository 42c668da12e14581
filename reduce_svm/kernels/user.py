"""Kernel values that the user supplies: by a function, or in a matrix.

A fit sees each row as its position alone. This module registers how such rows are laid out,
evaluated and bounded, so the code for the built-in kernels does not mention them.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import Array, Matrix, read_only, take_rows, to_dense
from reduce_svm.kernels import cpu, loops
from reduce_svm.kernels.expansion import WeightedCentres, expansion_of
from reduce_svm.kernels.groups import Sources
from reduce_svm.kernels.kernel import Family, Kernel
from reduce_svm.kernels.plain import plain_sums
from reduce_svm.kernels.rounding import HIGHER_ORDERS, unit_roundoff
from reduce_svm.kernels.space import Points, Space, choose_space
from reduce_svm.kernels.weights import SharedWeights
from reduce_svm.runtime.jit import no_alloc
from reduce_svm.runtime.simd import item, take_ticket
from reduce_svm.runtime.threads import check_stop, run_tickets

_TILE_VALUES = 1 << 21
_PROBED_ROWS = 400
_LOOKUP_COST = 100  # in multiply-adds


@dataclass(frozen=True, kw_only=True)
class UserKernel(Kernel):
    """`function(A, B)` has a row for each row of A, and a column for each row of B."""

    function: Callable[[Matrix, Matrix], Any]
    definite: bool = True
    magnitude: float = 1.0
    name: str = "user"
    gamma: float = 0.0
    built_in = False
    family = Family(loops.POLYNOMIAL, lambda _: 1.0)  # unscaled, and never given to the loops

    def pack(self) -> list[Any]:
        raise TypeError("A callable kernel cannot be saved: a model file holds no code.")

    def tiles(self, A: Matrix, B: Matrix) -> Iterator[tuple[slice, Array]]:
        """The values of a few rows of A at a time, with the slice of those rows."""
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
        square = cls(function=function).values(sample, sample).astype(np.float64)
        magnitude = float(np.abs(square).max()) or 1.0
        rounding = 1e-5 * magnitude
        if np.abs(square - square.T).max() > rounding:
            raise ValueError("The kernel is not symmetric: k(a, b) must equal k(b, a).")
        definite = bool(np.linalg.eigvalsh(square)[0] >= -rounding * len(square) ** 0.5)
        return cls(function=function, definite=definite, magnitude=magnitude)


class _Positions(Points):
    cost = 1000  # so that values which come through Python are kept

    @property
    def kernel(self) -> UserKernel:
        return cast(UserKernel, self.space.kernel)

    def log10_ceiling(self) -> float:
        return math.log10(self.kernel.magnitude)


class _PositionSpace(Space):
    def embed(self, X: Matrix) -> Points:
        return _Positions(self, X.astype(self.dtype))


@choose_space.register
def _space(kernel: UserKernel, X: Matrix, dtype: Any) -> Space:
    exact = X.max(initial=0) < 2**24  # in float32
    return _PositionSpace(kernel, dtype if exact else np.float64, direct=True)


@cpu.tile_into.register
def _tile(targets: _Positions, sources: Points, picks: Array, out: Array, places: Array) -> None:
    out[places, len(targets) :] = 0
    for rows, values in targets.kernel.tiles(sources.matrix[picks], targets.matrix):
        with np.errstate(over="ignore"):  # the solver then goes on in float64
            out[places[rows], : len(targets)] = values


@cpu.add_sums.register
def _sums(targets: _Positions, sources: Points, out: Array, chosen: Sources, weights: Any) -> None:
    shape = (len(chosen.picks), len(out))
    factors = weights[0][:, None] if len(out) == 1 else sp.csr_array(weights, shape)
    for rows, values in targets.kernel.tiles(sources.matrix[chosen.picks], targets.matrix):
        out[:, : len(targets)] += factors[rows].T @ values


@expansion_of.register(UserKernel)
class _UserExpansion(WeightedCentres):
    """Its rows may be anything that the user's function takes."""

    def __init__(self, kernel: UserKernel, centres: Matrix, weights: Any, _: bool) -> None:
        super().__init__(centres, weights)
        self._kernel = kernel

    def __call__(self, X: Matrix, *weights: SharedWeights) -> Array:
        (own,) = weights or (self.shared,)
        factors = sp.csr_array(own.parts, (len(own.picks), own.n_outputs))
        sums = np.zeros((own.n_outputs, X.shape[0]))
        for rows, values in self._kernel.tiles(X, take_rows(self._centres, own.picks)):
            sums[:, rows] = (values @ (factors.toarray() if len(sums) == 1 else factors)).T
        return sums


@plain_sums.register
def _bounded_sums(
    kernel: UserKernel, X: Matrix, centres: Matrix, weights: Any, n_terms: int, dtype: Any
) -> tuple[Array, Array]:
    """The kernel is whatever it returns, so only the sum has an error."""
    used = np.flatnonzero(np.diff(weights.indptr))
    factors = sp.csr_array(weights[used].astype(dtype))
    sums, errors = np.zeros((2, factors.shape[1], X.shape[0]), dtype)
    totals = abs(factors).sum(axis=0)[:, None]
    for rows, values in kernel.tiles(X, take_rows(centres, used)):
        sums[:, rows] = (values.astype(dtype, copy=False) @ factors).T
        errors[:, rows] = (n_terms + 2) * totals * np.abs(values).max(axis=1)
    return sums, HIGHER_ORDERS * unit_roundoff(dtype) * errors


def positions(column: Matrix) -> Array:
    return column[:, 0].astype(np.intp)


def columns_at(rows: Matrix, support: Matrix) -> Matrix:
    """The function of a fitted, precomputed kernel, whose new rows are their kernel values."""
    return rows[:, positions(support)]


PRECOMPUTED = UserKernel(function=columns_at, name="precomputed")  # of a fitted model


def look_up(matrix: Array, A: Matrix, B: Matrix) -> Array:
    """The entries of a precomputed `matrix` at the positions A and B."""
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
