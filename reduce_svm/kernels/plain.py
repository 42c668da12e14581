"""Kernel sums straight from their definition, in NumPy, with a bound on their error.

They serve kernels without a bound in `rounding.py`, and the few rows that float64 leaves in doubt.
`np.longdouble` has 11 more bits on x86, and 60 on Linux for ARM; elsewhere it is float64, and the
bounds say so.
"""

from functools import singledispatch
from typing import Any

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import Array, Matrix, take_columns, take_rows, to_dense
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.rounding import HIGHER_ORDERS, unit_roundoff
from reduce_svm.runtime.threads import check_stop

_TILE_VALUES = 1 << 19
_MOST_WORK = 1e10  # multiply-adds, which take about a minute
_LIBRARY_ROUNDINGS = 8  # of exp, tanh or pow, and of the product with a weight


@singledispatch
def plain_sums(
    kernel: Kernel, X: Matrix, centres: Matrix, weights: sp.csr_array, n_terms: int, dtype: Any
) -> tuple[Array, Array]:
    """Sums and their errors, both of shape (outputs, n). Too much work gives infinite errors."""
    used = np.flatnonzero(np.diff(weights.indptr))
    centres, factors = take_rows(centres, used), sp.csr_array(weights[used].astype(dtype))
    sums, errors = np.zeros((2, factors.shape[1], X.shape[0]), dtype)
    if not len(used):
        return sums, errors

    if sp.issparse(X):
        columns = np.union1d(X.indices, centres.indices)
        X, centres = take_columns(X, columns), take_columns(centres, columns)
    if kernel.name == "linear":
        return _linear_sums(X, centres, factors, dtype)
    if not (define := DEFINITIONS.get(kernel.name)):
        raise NotImplementedError(f"The {kernel.name} kernel has no definition to prove a fit by.")
    n, d = X.shape
    if n * len(used) * d > _MOST_WORK:
        return sums, errors + np.inf
    step = max(1, _TILE_VALUES // max(1, d))
    for first in range(0, len(used), step):
        Z = to_dense(centres[first : first + step]).astype(dtype)
        part = factors[first : first + step]
        for row in range(n):
            check_stop()
            values, roundings = define(kernel, to_dense(X[row : row + 1])[0].astype(dtype), Z)
            sums[:, row] += values @ part
            errors[:, row] += (roundings + (n_terms + _LIBRARY_ROUNDINGS) * abs(values)) @ abs(part)
    return sums, HIGHER_ORDERS * unit_roundoff(dtype) * errors


def _gaussian(kernel: Kernel, x: Array, Z: Array) -> tuple[Array, Array]:
    exponent = kernel.gamma * ((Z - x) ** 2).sum(axis=1)
    values = np.exp(-exponent)
    return values, (len(x) + 3) * exponent * values


def _of_dot_product(kernel: Kernel, x: Array, Z: Array) -> tuple[Array, Array]:
    argument, roundings = kernel.gamma * (Z @ x) + kernel.coef0, len(x) + 3
    magnitude = kernel.gamma * (abs(Z) @ abs(x)) + abs(kernel.coef0)
    if kernel.name == "sigmoid":
        return np.tanh(argument), roundings * magnitude
    return argument**kernel.degree, kernel.degree * roundings * magnitude**kernel.degree


# For x of shape (d,) and Z of shape (m, d), each gives k(x, z) for each row z, and the error that
# the rounding of its argument causes, in units of the roundoff. Both have shape (m,).
DEFINITIONS = {"rbf": _gaussian, "poly": _of_dot_product, "sigmoid": _of_dot_product}


def _linear_sums(X: Matrix, centres: Matrix, factors: Any, dtype: Any) -> tuple[Array, Array]:
    """`plain_sums` by each output's normal vector, whose terms cancel and are added pairwise."""
    sums, errors = np.zeros((2, factors.shape[1], X.shape[0]), dtype)
    X, factors = X.astype(dtype), sp.csc_array(factors)
    longest = np.diff(X.indptr).max() if sp.issparse(X) else X.shape[1]
    for output in range(len(sums)):
        check_stop()
        own = slice(*factors.indptr[output : output + 2])
        rows = take_rows(centres, factors.indices[own]).astype(dtype)
        terms = sp.diags_array(factors.data[own]) @ rows
        magnitude, depth = abs(terms).sum(axis=0), 1
        while (count := terms.shape[0]) > 1:
            halves = np.arange(count) // 2, np.arange(count)
            terms, depth = sp.csr_array((np.ones(count, dtype), halves)) @ terms, depth + 1
        normal = terms.sum(axis=0)
        sums[output] = X @ normal
        errors[output] = abs(X) @ (depth * magnitude + (longest + 1) * abs(normal))
    return sums, HIGHER_ORDERS * unit_roundoff(dtype) * errors
