"""Solving (R K R + noise I) z = b by preconditioned conjugate gradients, where R is diagonal.

The preconditioner is the same matrix with K's randomly pivoted Cholesky approximation, inverted by
Woodbury's identity (Diaz, Epperly, Frangella, Tropp and Webber, 2023).
"""

import math
from contextlib import nullcontext
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from reduce_svm.arrays import Array, Matrix, take_rows
from reduce_svm.kernels.device import device_of
from reduce_svm.kernels.kernel import Kernel, overflow_error
from reduce_svm.kernels.places import order_by_place
from reduce_svm.kernels.primitives import kernel_sum
from reduce_svm.kernels.space import Points, Space
from reduce_svm.runtime.blas import serial_blas
from reduce_svm.runtime.threads import allowed_threads, thread_map
from reduce_svm.solver.centres import diagonal, pivoted_cholesky

COLUMNS = 64  # right-hand sides at a time
SPARE_VECTORS = 10 * COLUMNS  # held beside the preconditioner, to build it or to solve
_TILE_ROWS = 192  # over all threads
_THREADED_ROWS = 4096
_ROUGH = 1e-6  # the noise, over the root of the rows, from which float32's rounding is lost in it
_ROUGH_FALL = 3e-4  # of the residual, before float32's rounding would show in it
_LARGEST_LOG10 = 100


class SystemSolution(NamedTuple):
    """`residual` is b minus the matrix times `z`, computed afresh in float64."""

    z: Array
    residual: Array
    n_iter: int


def norms(columns: Array) -> Array:
    return np.sqrt(_dots(columns, columns))


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->j", a, b)


class System:
    """The matrix, on the allowed device. Its rows are those of X in `order`."""

    def __init__(
        self, kernel: Kernel, X: Matrix, weights: Array, noise: float, rank: int, seed: int
    ) -> None:
        self._space, self._noise = Space.suited_to(kernel, X, np.float64), noise
        self.order = np.arange(X.shape[0])
        if self._space.local:
            self.order = order_by_place(self._space.embed(X).matrix)
            X = take_rows(X, self.order)
        self._X, self.roots = X, np.sqrt(weights[self.order])[:, None]
        self.points = self._space.embed(X)
        if self.points.loses_digits() or not self.points.log10_ceiling() < _LARGEST_LOG10:
            raise overflow_error(kernel)
        self._device = device_of(self.points)
        relative_noise = noise / (diagonal(self.points).max() * weights.max() or 1)
        self._rough = relative_noise > _ROUGH * math.sqrt(len(weights))
        self._precondition_with(rank, seed, spanned=min(max(1e-13, relative_noise / 1e3), 1e-4))

    def _precondition_with(self, rank: int, seed: int, spanned: float) -> None:
        # Small steps crawl when BLAS's threads wait for a busy core.
        with serial_blas() if len(self.points) < _THREADED_ROWS else nullcontext():
            _, factor = pivoted_cholesky(self.points, rank, np.random.default_rng(seed), spanned)
        factor *= self.roots.T
        square = factor @ factor.T
        with serial_blas():
            values, vectors = eigh(square, driver="evd", overwrite_a=True)
        # A noise that is lost beside the largest value would leave the inverse indefinite.
        shift = max(self._noise, 1e-13 * values.max(initial=0))
        vectors /= np.sqrt(np.maximum(values, 0) + shift)
        self._factor, self._root = self._device.put(factor), self._device.put(vectors)

    def _preconditioned(self, columns: Array) -> Array:
        """Precondition `columns` (n, m), up to a factor that conjugate gradients ignore."""
        inner = self._root @ (self._root.T @ (self._factor @ self._device.put(columns)))
        return columns - self._device.fetch(self._factor.T @ inner)

    @cached_property
    def _rough_points(self) -> Points:
        return Space.suited_to(self._space.kernel, self._X, np.float32).embed(self._X)

    def _times(self, points: Points, columns: Array) -> Array:
        device, n, weights = self._device, len(points), self.roots * columns
        if columns.shape[1] == 1:
            sums = kernel_sum(points, points, np.arange(n), weights.ravel())[:, None]
            return self.roots * sums + self._noise * columns
        factors, sums = device.put(weights.astype(points.space.dtype)), np.empty(columns.shape)

        def multiply(rows: slice) -> None:
            picks = rows.start + device.arange(rows.stop - rows.start)
            sums[rows] = device.fetch(device.tile(points, points, picks)[:, :n] @ factors)

        if points.space.on_gpu:
            device.in_parts(n, max(_TILE_ROWS, device.TILE_VALUES // n), multiply)
        else:
            step = -(-_TILE_ROWS // allowed_threads())
            thread_map(multiply, (slice(at, min(at + step, n)) for at in range(0, n, step)))
        return self.roots * sums + self._noise * columns

    @serial_blas()
    def solve(self, b: Array, goals: Array, max_iter: int) -> SystemSolution:
        """Solve for `b` (n, m) until each residual is within its goal, stalls, or steps run out.

        Rounds in float32 each solve for what the last left over, as long as that gains enough.
        """
        z, residual, n_iter, rough = np.zeros(b.shape), b.copy(), 0, self._rough
        while len(left := np.flatnonzero(norms(residual) > goals)) and n_iter < max_iter:
            before = norms(residual[:, left])
            # At unit length, so that float32 has the range.
            falls = np.maximum(0.7 * goals[left] / before, _ROUGH_FALL * rough)
            points = self._rough_points if rough else self.points
            step, count = self._descend(
                points, residual[:, left] / before, falls, max_iter - n_iter
            )
            z[:, left] += step * before
            residual[:, left] = b[:, left] - self._times(self.points, z[:, left])
            n_iter, after = n_iter + count, norms(residual[:, left])
            if not (after <= np.maximum(before / 10, goals[left])).all():
                if not rough:
                    break
                rough = False
        return SystemSolution(z, residual, n_iter)

    def _descend(self, points: Points, r: Array, goals: Array, most: int) -> tuple[Array, int]:
        z, live = np.zeros(r.shape), np.arange(r.shape[1])
        p = self._preconditioned(r)
        energy = _dots(r, p)
        for count in range(1, most + 1):
            product = self._times(points, p)
            curvature = _dots(p, product)
            sound = (curvature > 0) & (energy > 0)  # else rounding has taken over
            step = np.divide(energy, curvature, out=np.zeros(len(live)), where=sound)
            z[:, live] += step * p
            r -= step * product
            if not (going := sound & (norms(r) > goals[live])).any():
                return z, count
            live, r, p, last = live[going], r[:, going], p[:, going], energy[going]
            direction = self._preconditioned(r)
            energy = _dots(r, direction)
            p = direction + energy / last * p
        return z, most
