"""The sphere machines' matrix, Q_ij = y_i y_j (K_ij + 1) + delta_ij / (C w_i). Never formed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.kernels import cpu
from reduce_svm.kernels.device import Device
from reduce_svm.kernels.primitives import kernel_sum, tile
from reduce_svm.runtime.jit import no_alloc
from reduce_svm.runtime.simd import lanes_of
from reduce_svm.solver.gram import Gram


@dataclass
class SphereGram(Gram):
    """Q as the solver's descent sees it. Only kernel values come from the points' device.

    `sign` is y, and `ridge` is 1 / (C w).
    """

    sign: Array
    ridge: Array
    bare = False

    @classmethod
    def over(cls, gram: Gram, sign: Array, ridge: Array) -> Self:
        return cls(gram.X, np.arange(len(gram)), gram.points, gram.ceiling + 1, sign, ridge)

    @property
    def device(self) -> Device:
        return cpu

    def take(self, rows: Array) -> Self:
        arrays = {name: getattr(self, name)[rows] for name in ("index", "sign", "ridge")}
        return replace(self, points=self.points.take(rows), **arrays)

    def square(self, rows: Array) -> Array:
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self._whole
        return self.take(rows)._whole

    @cached_property
    def _whole(self) -> Array:
        values = tile(self.points, self.points)
        if padding := -values.shape[1] % lanes_of(values.dtype.type):  # a GPU adds none
            values = np.pad(values, ((0, 0), (0, padding)))
        _augment(values, self.sign.astype(values.dtype), self.ridge)
        return values

    def product(self, columns: Array, values: Array, rows: Array | None = None) -> Array:
        own = np.zeros(len(self))
        own[columns] = values * self.ridge[columns]
        signed = values * self.sign[columns]
        # Copying most of the points would cost more than the sums that it spares.
        if rows is None or 4 * len(rows) > 3 * len(self):
            sums = kernel_sum(self.points, self.points, columns, signed)
            sums = self.sign * (sums + signed.sum()) + own
            return sums if rows is None else sums[rows]
        sums = kernel_sum(self.points.take(rows), self.points, columns, signed)
        return self.sign[rows] * (sums + signed.sum()) + own[rows]

    def times(self, coef: Array) -> Array:
        support = np.flatnonzero(coef)
        return self.product(support, coef[support])


@no_alloc
def _augment(values: Array, sign: Array, ridge: Array) -> None:
    for i in range(len(sign)):
        row, own = values[i], sign[i]
        for j in range(len(sign)):
            row[j] = (row[j] * own + own) * sign[j]
        row[i] += ridge[i]
