"""Worst-case bounds on the rounding of an `Expansion`. docs/proof.md derives them.

They hold for every order of summation, on either device. Each is first order in the unit roundoff
u, with a quarter added for the higher orders, and is infinite where that might not be enough.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import Array, Matrix, read_only, squared_norms
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.space import Space
from reduce_svm.runtime.jit import summing

U64 = 2.0**-53
HIGHER_ORDERS, _LARGEST_FIRST_ORDER = 1.25, 1 / 8
# Roundings of a term after its argument is known: the exponential, the weight and a run of terms.
# A grid has six exponentials, and two runs of 48.
_ROUNDINGS, _GRID_ROUNDINGS = 8 + 1 + 8, 160
_SKIPPED_TERMS = 20  # what a sum leaves out, in negligible terms of the largest weight


class Lengths(NamedTuple):
    """Rows' Euclidean norms, once shifted and scaled, and their counts of nonzeros."""

    norm: Any
    nonzeros: Any

    @classmethod
    def of(cls, space: Space, X: Matrix) -> "Lengths":
        if sp.issparse(X):
            squares = _shifted_squares(X, space.centred, space.centre)
            nonzeros = np.diff(X.indptr) + len(space.centred)
        else:
            origin, (squares, nonzeros) = np.zeros(X.shape[1]), np.empty((2, len(X)))
            origin[space.centred] = space.centre
            _measure(read_only(X), origin, squares, nonzeros)
        return cls(space.kernel.scale * np.sqrt(squares), nonzeros)

    def largest(self) -> "Lengths":
        return Lengths(self.norm.max(), self.nonzeros.max())


class Terms(NamedTuple):
    """What the bounds need to know of some sums. The arrays have shape (outputs, 1).

    Attributes
    ----------
    total, heaviest : arrays
        The sum and the largest of the weights' magnitudes.
    radius : array
        The centres' norm: their power mean, of the kernel's degree and by those magnitudes.
    longest : Lengths
        The largest of any centre.
    n_terms, n_features : int
    """

    total: Array
    heaviest: Array
    radius: Array
    longest: Lengths
    n_terms: int
    n_features: int

    @classmethod
    def of(cls, space: Space, centres: Matrix, weights: sp.csr_array, n_terms: int) -> "Terms":
        lengths = Lengths.of(space, centres)
        outputs, magnitudes = weights.indices, abs(weights.data)
        total, heaviest, radius = arrays = np.zeros((3, weights.shape[1]))
        np.add.at(total, outputs, magnitudes)
        np.maximum.at(heaviest, outputs, magnitudes)
        if not space.kernel.uses_distance:
            powers = np.repeat(lengths.norm ** _degree(space.kernel), np.diff(weights.indptr))
            np.add.at(radius, outputs, powers * magnitudes / total[outputs])
            radius **= 1 / _degree(space.kernel)
        total, heaviest, radius = arrays[:, :, None]
        return cls(total, heaviest, radius, lengths.largest(), n_terms, centres.shape[1])

    def take(self, outputs: Array) -> "Terms":
        return Terms(self.total[outputs], self.heaviest[outputs], self.radius[outputs], *self[3:])


def _gaussian_error(space: Space, terms: Terms, rows: Lengths, mass: Array | None) -> Array:
    u, most = unit_roundoff(space.dtype), rows.nonzeros + terms.longest.nonzeros

    def exponent_error(t: Any) -> Any:
        """The error of a scaled squared distance t, which is concave in t."""
        norms = rows.norm + np.minimum(rows.norm + t**0.5, terms.longest.norm)
        moved = (u + 4 * U64) * norms
        if space.direct:
            added = (np.minimum(most, terms.n_features) + 4) * u * t
        else:
            added = ((rows.nonzeros + 4) * u + most * U64) * norms**2
        return moved * (2 * t**0.5 + moved) + added

    farthest = space.negligible_bits(terms.n_terms)
    # By Jensen's inequality, the terms that make up the mass lie no farther than this on average.
    usual = 1.0 if mass is None else np.fmin(1 + abs(np.log2(terms.total / mass)), farthest)
    roundings = _GRID_ROUNDINGS if space.gridded else _ROUNDINGS
    relative = exponent_error(usual) + HIGHER_ORDERS * (roundings * u + terms.n_terms * U64)
    skipped = terms.heaviest * 2 ** -space.negligible_bits(1) + terms.n_terms * _tiny(space.dtype)
    error = relative * (terms.total if mass is None else mass) + _SKIPPED_TERMS * skipped
    return np.where(exponent_error(farthest) <= _LARGEST_FIRST_ORDER, error, np.inf)


def _dot_error(space: Space, terms: Terms, rows: Lengths, _: Array | None) -> Array:
    kernel, u, degree = space.kernel, unit_roundoff(space.dtype), _degree(space.kernel)
    offset = abs(kernel.formula.coef0) + (kernel.name == "sigmoid" or kernel.formula.degree == 0)
    # By Minkowski's inequality, this is at least the sum of |weight| (|x| |z| + offset)^degree.
    mass = terms.total * (rows.norm * terms.radius + offset) ** degree
    roundings = degree * (rows.nonzeros + 6)
    relative = (roundings + _ROUNDINGS) * u + (8 * degree + terms.n_terms) * U64
    growth = (1 + rows.norm + terms.longest.norm + offset) ** (2 * degree)
    underflow = _tiny(space.dtype) * growth * roundings * (terms.n_terms + terms.total)
    error = HIGHER_ORDERS * relative * mass + underflow
    return np.where(relative <= _LARGEST_FIRST_ORDER, error, np.inf)


# Each gives a bound of shape (outputs, rows). Its last argument, if the kernel decays, may be the
# computed sums of |weight| k. A kernel that is not listed is proved by `plain.py` alone.
BOUNDS = {"rbf": _gaussian_error, "linear": _dot_error, "poly": _dot_error, "sigmoid": _dot_error}


def _tiny(dtype: type) -> float:
    return float(np.finfo(dtype).tiny)


def unit_roundoff(dtype: type) -> float:
    return float(np.finfo(dtype).eps) / 2


def _degree(kernel: Kernel) -> int:
    return max(1, kernel.degree) if kernel.name == "poly" else 1


def _shifted_squares(X: sp.csr_array, columns: Array, centre: Array) -> Array:
    """Squared norms of shape (n,), after `centre` is subtracted from these `columns`."""
    if not len(columns):
        return squared_norms(X)
    rows, shifted = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr)), np.isin(X.indices, columns)
    dense = np.zeros((X.shape[0], len(columns)))
    dense[rows[shifted], np.searchsorted(columns, X.indices[shifted])] = X.data[shifted]
    others = np.where(shifted, 0, X.data).astype(np.float64) ** 2
    return np.bincount(rows, others, X.shape[0]) + squared_norms(dense - centre)


@summing
def _measure(X: Array, origin: Array, squares: Array, nonzeros: Array) -> None:
    for i in range(X.shape[0]):
        total = count = 0.0
        for k in range(X.shape[1]):
            value = X[i, k] - origin[k]
            total += value * value
            count += value != 0
        squares[i], nonzeros[i] = total, count
