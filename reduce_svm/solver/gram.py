"""The kernel matrix of a problem's rows, as the solver sees it. It is never formed."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from reduce_svm.arrays import Array, Matrix, take_rows
from reduce_svm.kernels.device import Device, device_of
from reduce_svm.kernels.kernel import Kernel, overflow_error
from reduce_svm.kernels.points import Points
from reduce_svm.kernels.space import Space

# Powers of ten of kernel values that leave room for the solver's products.
_FLOAT32_RANGE, _FLOAT64_RANGE = 12, 280
_COPY_COST = 100  # of a row, in kernel values


@dataclass
class Gram:
    """Rows `index` of `X`, embedded as `points`. No kernel value exceeds `ceiling`.

    `X` stays on the host. All other arrays, given or returned, are on the points' device.
    """

    X: Matrix
    index: Array
    points: Points
    ceiling: float
    bare: ClassVar[bool] = True  # whether its entries are the points' kernel values and no more

    @classmethod
    def of(cls, kernel: Kernel, X: Matrix) -> Self:
        space = Space.suited_to(kernel, X)
        points = space.embed(X)
        if (magnitude := points.log10_ceiling()) > _FLOAT32_RANGE or magnitude < -_FLOAT32_RANGE:
            points = space.in_float64.embed(X)
            if (magnitude := points.log10_ceiling()) > _FLOAT64_RANGE:
                raise overflow_error(kernel)
        return cls(X, device_of(points).arange(X.shape[0]), points, 10.0**magnitude)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def device(self) -> Device:
        return device_of(self.points)

    @property
    def in_float32(self) -> bool:
        return self.points.space.dtype == np.float32

    def take(self, rows: Array) -> "Gram":
        return Gram(self.X, self.index[rows], self.points.take(rows), self.ceiling)

    def precise(self, rows: Array) -> Points:
        """These rows in float64, from the source's own digits."""
        if not self.in_float32:
            return self.points.take(rows)
        source = take_rows(self.X, self.device.fetch(self.index[rows]))
        return self.points.space.in_float64.embed(source)

    def to_float64(self) -> Self:
        return replace(self, points=self.precise(self.device.arange(len(self))))

    def square(self, rows: Array) -> Array:
        chosen = self.points.take(rows)
        return self.device.tile(chosen, chosen)

    def product(self, columns: Array, values: Array, rows: Array | None = None) -> Array:
        """K[rows, columns] @ values."""
        if rows is not None and (len(self) - len(rows)) * len(columns) > _COPY_COST * len(rows):
            return self.device.kernel_sum(self.points.take(rows), self.points, columns, values)
        sums = self.device.kernel_sum(self.points, self.points, columns, values)
        return sums if rows is None else sums[rows]
