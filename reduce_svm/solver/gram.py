"""The kernel matrix of a problem's rows, as the solver sees it. It is never formed."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from reduce_svm.arrays import Array, Matrix, take_rows
from reduce_svm.kernels.device import Device, device_of
from reduce_svm.kernels.kernel import Kernel, overflow_error
from reduce_svm.kernels.space import Points, Space

# What float32 adds to a kernel sum, for each unit of the weights' norm and of the kernel's values.
# It is an estimate from above, and no bound: that is in `kernels/rounding.py`.
FLOAT32_ERROR = 3e-7
FLOAT32_TOL = 1e-4  # the tightest gap that is sought in float32
_TYPICAL_SHARE = 1 / 6  # of `FLOAT32_ERROR`
# Powers of ten of kernel values that leave room for the solver's products.
_FLOAT32_RANGE, _FLOAT64_RANGE = 12, 280
_COPY_COST = 100  # of a row, in kernel values
_PRECISE_VALUES, _MOST_PARTS = 1 << 22, 12  # of the rows that are held in float64 at a time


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
        if abs(magnitude := points.log10_ceiling()) > _FLOAT32_RANGE or points.loses_digits():
            points = space.in_float64.embed(X)
            if (magnitude := points.log10_ceiling()) > _FLOAT64_RANGE or points.loses_digits():
                raise overflow_error(kernel)
        return cls(X, device_of(points).arange(X.shape[0]), points, 10.0**magnitude)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def device(self) -> Device:
        return device_of(self.points)

    @property
    def space(self) -> Space:
        return self.points.space

    @property
    def in_float32(self) -> bool:
        return self.space.dtype == np.float32

    @property
    def rounding(self) -> float:
        """A residual's typical error, for each unit of the multipliers' norm."""
        unit = _TYPICAL_SHARE * FLOAT32_ERROR if self.in_float32 else np.finfo(float).eps
        return float(unit * self.ceiling)

    def rows_within(self, room: float) -> int:
        """How many rows of the kernel matrix fit in `room` bytes."""
        row_bytes = self.points.padded * np.dtype(self.space.dtype).itemsize
        return int(min(len(self), room / row_bytes))

    def take(self, rows: Array) -> "Gram":
        return Gram(self.X, self.index[rows], self.points.take(rows), self.ceiling)

    def precise(self, rows: Array) -> Points:
        """These rows in float64, from the source's own digits."""
        if not self.in_float32:
            return self.points.take(rows)
        index = self.device.fetch(self.index[rows])
        source = self.X if _are_all(index, self.X.shape[0]) else take_rows(self.X, index)
        return self.space.in_float64.embed(source)

    def precise_product(self, columns: Array, values: Array, rows: Array) -> Array:
        """`product` in float64, without a copy of all the rows in float64."""
        step = max(int(_PRECISE_VALUES / self.points.cost), len(self) // _MOST_PARTS, 1)
        parts = []
        for start in range(0, len(rows), step):
            targets, sums = self.precise(rows[start : start + step]), []
            for first in range(0, len(columns), step):
                sources = self.precise(columns[first : first + step])
                picks, weights = self.device.arange(len(sources)), values[first : first + step]
                sums.append(self.device.kernel_sum(targets, sources, picks, weights))
            parts.append(sum(sums))
        return np.concatenate(parts)

    def to_float64(self) -> Self:
        vars(self.points).pop("panels", None)  # the caller may hold on to these points
        return replace(self, points=self.precise(self.device.arange(len(self))))

    def square(self, rows: Array) -> Array:
        """K[rows, rows], with its width padded to whole vectors."""
        whole = not self.space.on_gpu and _are_all(rows, len(self))  # a GPU would wait
        chosen = self.points if whole else self.points.take(rows)
        return self.device.tile(chosen, chosen)

    def product(self, columns: Array, values: Array, rows: Array | None = None) -> Array:
        """K[rows, columns] @ values, in float64. `values` has the shape of `columns`."""
        if rows is not None and (len(self) - len(rows)) * len(columns) > _COPY_COST * len(rows):
            return self.device.kernel_sum(self.points.take(rows), self.points, columns, values)
        sums = self.device.kernel_sum(self.points, self.points, columns, values)
        return sums if rows is None else sums[rows]


def _are_all(rows: Array, count: int) -> bool:
    """Whether taking these of `count` distinct rows would only copy them."""
    return len(rows) == count and bool((rows[1:] > rows[:-1]).all())
