"""A Gaussian kernel sum on far fewer centres, with a proved bound on its error everywhere.

On few features, thousands of support vectors span a space of small dimension. If w and v are two
sums as vectors of the kernel's space, then |w(x) - v(x)| <= |w - v|, since k(x, x) = 1.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve
from scipy.linalg.lapack import dpstrf

from reduce_svm.arrays import Array, Matrix, take_rows
from reduce_svm.kernels.expansion import Expansion
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.primitives import kernel_sum, tile
from reduce_svm.kernels.space import Points, Space
from reduce_svm.runtime.blas import serial_blas

_PROBED, _CANDIDATES = 192, 768
_HOPELESS, _SPANNED = 1e-3, 1e-9  # the part of a centre that the others leave unspanned
_LEAST_GAIN = 5  # in centres
_RIDGE = 1e-10
_ROUNDING = {False: 1e-6, True: 1e-14}  # of a sum, for each unit of its weights' total


@dataclass(frozen=True)
class Sketch:
    kernel: Kernel
    centres: Matrix
    weights: Array
    precise: bool
    error: float

    def expansion(self) -> Expansion:
        return Expansion(self.kernel, self.centres, self.weights[:, None], self.precise)


def sketch_of(kernel: Kernel, X: Matrix, weights: Array, most_error: float) -> Sketch | None:
    """None where few centres will not do, which a small sample shows for most data."""
    if kernel.name != "rbf" or len(weights) < _CANDIDATES:
        return None
    space = Space.suited_to(kernel, X, np.float64)
    with serial_blas():
        probe = _pivots(space.embed(take_rows(X, _spread(len(weights), _PROBED))), _HOPELESS)
        if len(probe) > 0.75 * _PROBED:
            return None
        points, candidates = space.embed(X), _spread(len(weights), _CANDIDATES)
        chosen = candidates[_pivots(points.take(candidates), _SPANNED)]
        if len(chosen) > min(0.75 * _CANDIDATES, len(weights) / _LEAST_GAIN):
            return None
        sums, square = (
            kernel_sum(points, points, np.arange(len(weights)), weights),
            _square(points.take(chosen)),
        )
        own = solve(square + _RIDGE * np.eye(len(chosen)), sums[chosen], assume_a="pos")
        distance = weights @ sums - 2 * own @ sums[chosen] + own @ square @ own
    total = float(np.abs(own).sum())
    precise = _ROUNDING[False] * total > most_error / 8
    slip = _ROUNDING[True] * (total + np.abs(weights).sum()) ** 2
    error = math.sqrt(max(distance, 0) + slip) + _ROUNDING[precise] * total
    return (
        Sketch(kernel, take_rows(X, chosen), own, precise, error) if error <= most_error else None
    )


def _spread(n: int, count: int) -> Array:
    return np.arange(count) * n // count


def _square(points: Points) -> Array:
    return tile(points, points)[:, : len(points)]


def _pivots(points: Points, unspanned: float) -> Array:
    """Rows that span the others, by pivoted Cholesky."""
    _, order, rank, _ = dpstrf(_square(points), tol=unspanned)
    return order[:rank] - 1
