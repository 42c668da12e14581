"""Rows of a `Space`, and the views of them that the compiled loops take."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from reduce_svm.arrays import Array, Matrix, take_rows, value_cost
from reduce_svm.kernels import loops
from reduce_svm.kernels.groups import Sources, grouped, order_by_pattern
from reduce_svm.kernels.places import bounding_boxes
from reduce_svm.runtime.jit import summing
from reduce_svm.runtime.simd import aligned_empty, lanes_of

if TYPE_CHECKING:
    from reduce_svm.kernels.space import Space

_SPARSE_SLOWDOWN = 2  # of the loops on compressed rows, for each stored value
_COARSEST_DISTANCE = 5e-4  # the rounding of a scaled squared distance that a solver can bear
_NO_COLUMNS, _NO_STARTS = np.empty(0, np.uint32), np.empty(0, np.int64)


class Points:
    """`matrix` has shape (n, d). `padded` is n, rounded up to whole vectors of `lanes`."""

    def __init__(self, space: "Space", matrix: Matrix) -> None:
        self.space, self.matrix = space, matrix
        self.lanes = lanes_of(space.dtype)
        self.padded = -(-len(self) // self.lanes) * self.lanes
        self.layout = loops.Layout(*space.formula, space.direct, space.group, matrix.shape[1])

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def take(self, index: Array) -> "Points":
        return type(self)(self.space, take_rows(self.matrix, index))

    @cached_property
    def cost(self) -> float:
        """The work of one kernel value, in multiply-adds."""
        return value_cost(self.matrix) * (_SPARSE_SLOWDOWN if self.space.sparse else 1)

    def log10_ceiling(self) -> float:
        """log10 of the largest kernel value among these points; infinite if they overflowed."""
        if self.space.direct:
            return 0.0 if np.isfinite(self.matrix).all() else np.inf
        return self.space.kernel.log10_ceiling(2 * float(self.rows.norm_terms.max()))

    def loses_digits(self) -> bool:
        """Whether distances from dot products cancel too much at this precision."""
        kernel, dtype = self.space.kernel, self.space.dtype
        if self.space.direct or not kernel.decays:
            return False
        rounding = 2 * float(self.rows.norm_terms.max()) * float(np.finfo(dtype).eps)
        return (rounding if kernel.family.smooth else rounding**0.5) > _COARSEST_DISTANCE

    @cached_property
    def rows(self) -> loops.RowArrays:
        half_norms = np.zeros(self.padded, self.space.dtype)
        if self.space.sparse:
            values, starts = self.matrix.data, self.matrix.indptr.astype(np.int64, copy=False)
            columns = self.matrix.indices.astype(np.uint32)
        else:
            values, columns, starts = self.matrix.reshape(-1), _NO_COLUMNS, _NO_STARTS
        if not self.space.direct:
            _half_norms(values, starts, len(self), half_norms)
        return loops.RowArrays(values, columns, starts, half_norms)

    def workspace(self) -> loops.Workspace:
        """What one thread needs to use these points as targets."""
        dtype, d = self.space.dtype, self.matrix.shape[1]
        scratch = aligned_empty(loops.BATCH * self.lanes, dtype)
        if not self.space.sparse:
            return loops.Workspace(self.panels, np.arange(d, dtype=np.uint32), scratch)
        starts = self.rows.starts
        fullest = np.diff(starts[:: self.lanes], append=starts[-1]).max()
        panel = aligned_empty((1 + min(fullest, d)) * self.lanes, dtype)
        panel[:] = 0
        return loops.Workspace(panel, np.zeros(d, np.uint32), scratch)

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
            order = np.argsort(self.rows.starts[picks + 1] - self.rows.starts[picks])
        return Sources(grouped(self.layout, self.rows, picks[order]), picks, order)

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
