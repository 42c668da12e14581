"""Rows of a `Space`, and the views of them that the compiled loops take."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from reduce_svm.arrays import Array, Matrix, take_rows
from reduce_svm.kernels import loops
from reduce_svm.kernels.groups import Sources, grouped, order_by_pattern
from reduce_svm.kernels.places import bounding_boxes
from reduce_svm.runtime.jit import summing
from reduce_svm.runtime.simd import aligned_empty, lanes_of

if TYPE_CHECKING:
    from reduce_svm.kernels.space import Space

_USER_COST = 1000  # so that values which come through Python are kept
_COARSEST_DISTANCE = 5e-4  # the rounding of a scaled squared distance that a solver can bear
_NO_COLUMNS, _NO_STARTS = np.empty(0, np.uint32), np.empty(0, np.int64)


class Points:
    def __init__(self, space: "Space", matrix: Matrix) -> None:
        self.space, self.matrix = space, matrix
        self.lanes = lanes_of(space.dtype)
        self.padded = -(-len(self) // self.lanes) * self.lanes
        form, degree, coef0 = space.kernel.formula
        d = matrix.shape[1]
        self.shape: loops.Shape = (form, space.direct, degree, coef0, d, space.group)

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def take(self, index: Array) -> "Points":
        return Points(self.space, take_rows(self.matrix, index))

    @cached_property
    def cost(self) -> float:
        """The work of one kernel value, in multiply-adds."""
        if self.space.kernel.user:
            return _USER_COST
        if self.space.sparse:
            return 12 + 2 * self.matrix.nnz / max(1, len(self))
        return 8 + self.matrix.shape[1]

    def log10_ceiling(self) -> float:
        """The magnitude that kernel values among these points can reach, as they are computed.

        It is infinite where distances from dot products lose their digits at this precision.
        """
        if given := self.space.kernel.user:
            return math.log10(given.magnitude)
        if self.space.direct:
            return 0.0 if np.isfinite(self.matrix).all() else np.inf
        kernel, squared_norm = self.space.kernel, 2 * float(self.rows[3].max())
        rounding = squared_norm * float(np.finfo(self.space.dtype).eps)
        if kernel.decays and rounding > _COARSEST_DISTANCE:
            return np.inf
        return kernel.log10_ceiling(squared_norm)

    @cached_property
    def rows(self) -> loops.Rows:
        half_norms = np.zeros(self.padded, self.space.dtype)
        if self.space.sparse:
            values, starts = self.matrix.data, self.matrix.indptr.astype(np.int64, copy=False)
            columns = self.matrix.indices.astype(np.uint32)
        else:
            values, columns, starts = self.matrix.reshape(-1), _NO_COLUMNS, _NO_STARTS
        if not self.space.direct:
            _half_norms(values, starts, len(self), half_norms)
        return values, columns, starts, half_norms

    def workspace(self) -> loops.Workspace:
        """What one thread needs to use these points as targets."""
        dtype, d = self.space.dtype, self.matrix.shape[1]
        scratch = aligned_empty(loops.BATCH * self.lanes, dtype)
        if not self.space.sparse:
            return self.panels, np.arange(d, dtype=np.uint32), scratch
        starts = self.rows[2]
        fullest = np.diff(starts[:: self.lanes], append=starts[-1]).max()
        panel = aligned_empty((1 + min(fullest, d)) * self.lanes, dtype)
        panel[:] = 0
        return panel, np.zeros(d, np.uint32), scratch

    @cached_property
    def panels(self) -> Array:
        panels = aligned_empty(self.padded * self.matrix.shape[1], self.space.dtype)
        loops.pack_panels(self.matrix, panels)
        return panels

    def as_sources(self, picks: Array) -> Sources:
        order = np.arange(len(picks))
        if len(self.space.pattern) and len(picks) > loops.GROUP:
            order = order_by_pattern(self.rows, picks, self.space.pattern)
        elif self.space.group == 1:  # by length, so that the ends of loops are predictable
            order = np.argsort(self.rows[2][picks + 1] - self.rows[2][picks])
        return Sources(grouped(self.shape, self.rows, picks[order]), picks, order)

    @cached_property
    def all_as_sources(self) -> Sources:
        return self.as_sources(np.arange(len(self)))

    @cached_property
    def boxes(self) -> Array:
        return bounding_boxes(self.matrix, self.lanes)


@summing
def _half_norms(values: Array, starts: Array, n: int, out: Array) -> None:
    d = len(values) // max(n, 1)
    for i in range(n):
        row = values[starts[i] : starts[i + 1]] if len(starts) else values[i * d : (i + 1) * d]
        total = 0.0
        for k in range(len(row)):
            total += np.float64(row[k]) ** 2
        out[i] = total / 2
