"""Fixed weighted sums of kernels, made ready once to be evaluated on many rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, singledispatch
from typing import Any

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import Array, Matrix, combine_rows, dense_parts
from reduce_svm.kernels.device import device_of
from reduce_svm.kernels.kernel import Kernel, overflow_error
from reduce_svm.kernels.places import order_by_place
from reduce_svm.kernels.primitives import SharedWeights, kernel_sums
from reduce_svm.kernels.space import Points, Space

_NARROW = 64  # columns up to which a dense copy of a block of sparse rows is no burden


class WeightedCentres:
    """`weights` has shape (centres, outputs), and `shared` is its layout for the sums."""

    def __init__(self, centres: Matrix, weights: Any) -> None:
        self.weights, self._centres = weights, centres

    def __call__(self, X: Matrix, *weights: SharedWeights) -> Array:
        """Shape (outputs, n). Other `weights` give their outputs instead, one after the other."""
        raise NotImplementedError

    @cached_property
    def shared(self) -> SharedWeights:
        return SharedWeights(self.weights)

    @cached_property
    def _by_output(self) -> Any:
        return sp.csc_array(self.weights)

    def shared_by(self, outputs: Array) -> SharedWeights:
        """The weights of these outputs alone."""
        return SharedWeights(self._by_output[:, outputs].tocsr())


class Expansion(WeightedCentres):
    """x -> sum over s of weights[s, output] * k(centres[s], x), for each output.

    Beyond rounding, a row's value does not depend on the rows that it is evaluated with.
    """

    def __init__(self, kernel: Kernel, centres: Matrix, weights: Any, precise: bool) -> None:
        if kernel.name == "linear" and weights.shape[1] <= weights.shape[0]:
            space, centres = _folded(kernel, centres, weights)
            weights = sp.eye_array(weights.shape[1], format="csr")
        else:
            space = Space.suited_to(kernel, centres, np.float64 if precise else np.float32)
        super().__init__(centres, weights)
        self.space, self._points = space, space.embed(centres)

    def __call__(self, X: Matrix, *weights: SharedWeights) -> Array:
        points, weights, width = self._points, weights or (self.shared,), self._centres.shape[1]
        if X.shape[1] > width:
            return self(X[:, :width], *weights) * points.space.kernel.factor_of(X[:, width:])
        assert X.shape[1] == width  # the compiled loops check no bounds
        if sp.issparse(X) and not (points.space.sparse or points.space.on_gpu or width <= _NARROW):
            return np.hstack([self._sums(part, weights) for _, part in dense_parts(X)])
        if not (points.space.on_gpu and X.shape[0]):
            return self._sums(X, weights)
        n, parts = X.shape[0], []
        device_of(points).in_parts(n, n, lambda rows: parts.append(self._sums(X[rows], weights)))
        return np.hstack(parts)

    def _sums(self, X: Matrix, weights: Sequence[SharedWeights]) -> Array:
        points = self._points
        targets = points.space.embed(X)
        if points.space.local:
            order = order_by_place(targets.matrix)
            sums = _all_sums(targets.take(order), points, weights)
            sums[:, order] = sums.copy()
        else:
            sums = _all_sums(targets, points, weights)
        if not np.isfinite(sums).all():
            space = points.space.in_float64
            sums = _all_sums(space.embed(X), space.embed(self._centres), weights)
            if not np.isfinite(sums).all():
                raise overflow_error(space.kernel)
        return sums


def _all_sums(targets: Points, sources: Points, weights: Sequence[SharedWeights]) -> Array:
    parts = [kernel_sums(targets, sources, own) for own in weights]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _folded(kernel: Kernel, centres: Matrix, weights: Any) -> tuple[Space, Matrix]:
    """A linear kernel's one centre for each output, and their space."""
    sums = combine_rows(weights, centres)
    if sp.issparse(sums) and (space := Space.suited_to(kernel, centres, np.float64)).sparse:
        # A sum of sparse rows may be well filled, but the rows that it will meet are not.
        return replace(space, group=1, pattern=space.pattern[:0]), sums
    return Space.suited_to(kernel, sums, np.float64), sums


@singledispatch
def expansion_of(kernel: Kernel, centres: Matrix, weights: Any, precise: bool) -> WeightedCentres:
    return Expansion(kernel, centres, weights, precise)
