"""Rows in the form that the compiled loops read fastest."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import Array, Matrix, read_only, squared_norms, take_rows, to_dense
from reduce_svm.kernels import loops
from reduce_svm.kernels.cuda.points import CardPoints
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.places import bounding_boxes
from reduce_svm.runtime.jit import hot, summing
from reduce_svm.runtime.simd import aligned_empty, lanes_of
from reduce_svm.runtime.threads import allowed_device

_SAMPLE_ROWS = 256
_SPARSE_PAYS = 0.3  # share of nonzeros below which skipping zeros beats the dense loop
_NEVER_DENSE = 0.05  # and below which a dense copy of sparse rows would be too large
_WIDE = 64  # features from which a dot product is faster than direct differences
_MILD_NORM = 8.0  # scaled squared norm up to which distances from dots keep their digits
_CACHED_COLUMNS = 256  # vectors that about fill the first-level cache
_FAR, _FAR_IF_COMPACT = 48, 4  # scaled squared distances
_SORTED_ROWS = 1024
_GIVEN_COST = 1000  # so that values which come through Python are kept

_NO_COLUMNS, _NO_STARTS = np.empty(0, np.uint32), np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Space:
    """How rows are shifted, scaled, rounded and stored. Only points of one space can meet.

    Attributes
    ----------
    centred, centre : arrays of shape (n_centred,)
        Columns that lie far from zero, and their means. Such a column is mostly filled, so
        shifting it leaves sparse rows sparse.
    direct : bool
        Whether distances come from differences rather than from dot products.
    span : int
        Columns of a sparse panel that are worked on at a time; 0 for all.
    local : bool
        Whether most pairs of rows are too far apart to matter, so that sorting by place pays.
    on_card : bool
        Whether points live on the GPU, which neither sorts them nor skips zeros of dense rows.
    """

    kernel: Kernel
    dtype: Any
    centred: Array
    centre: Array
    sparse: bool
    direct: bool
    span: int
    local: bool
    on_card: bool

    @classmethod
    def suited_to(cls, kernel: Kernel, X: Matrix, dtype: Any = np.float32) -> Self:
        if kernel.given:  # whose rows are positions, and must stay as they are
            return cls(kernel, np.float64, _NO_STARTS, np.empty(0), False, True, 0, False, False)
        sample = X[:: max(1, X.shape[0] // _SAMPLE_ROWS)].astype(np.float64)
        n, d = max(1, sample.shape[0]), sample.shape[1]
        if sp.issparse(sample):
            columns, position = np.unique(sample.indices, return_inverse=True)
            totals = np.bincount(position, sample.data), np.bincount(position, sample.data**2)
            density = sample.nnz / (n * d)
        else:
            columns, totals = np.arange(d), (sample.sum(0), np.einsum("ij,ij->j", sample, sample))
            density = np.count_nonzero(sample) / (n * d)
        mean, square = totals[0] / n, totals[1] / n
        far = (2 * mean**2 > square) & kernel.uses_distance
        norm = (square.sum() - (mean[far] ** 2).sum()) * kernel.scale**2
        cancels = kernel.decays and not norm <= _MILD_NORM
        on_card = allowed_device() == "cuda"
        sparse = (density < _SPARSE_PAYS and d >= _WIDE and not cancels and not on_card) or (
            density < _NEVER_DENSE and sp.issparse(X)
        )
        direct = kernel.uses_distance and not sparse and (cancels or d < _WIDE)
        span = _CACHED_COLUMNS if density * _CACHED_COLUMNS > 10 else 0
        sortable = cancels and direct and X.shape[0] >= _SORTED_ROWS and not on_card
        layout = (bool(sparse), bool(direct), span, sortable and _mostly_far(kernel, sample))
        return cls(kernel, dtype, columns[far], mean[far], *layout, on_card)

    @cached_property
    def in_float64(self) -> Self:
        return replace(self, dtype=np.float64)

    def embed(self, X: Matrix) -> "Points":
        n, d = X.shape
        if sp.issparse(X) and self.sparse:
            matrix = self._scale_sparse(X)
        else:
            X = read_only(to_dense(X))
            centre = np.zeros(d)
            centre[self.centred] = self.centre
            if self.sparse:
                matrix = self._compress(X, centre)
            else:
                matrix = np.empty((n, d), self.dtype)
                _scale_dense(X, centre, self.kernel.scale, matrix)
        points = Points(self, matrix)
        return cast(Points, CardPoints(points)) if self.on_card else points

    def _scale_sparse(self, X: Matrix) -> Matrix:
        if len(self.centred):
            row = sp.csr_array((self.centre, self.centred, [0, len(self.centred)]), (1, X.shape[1]))
            X = X - row[np.zeros(X.shape[0], np.intp)]
        with np.errstate(over="ignore"):
            values = np.multiply(X.data, self.kernel.scale, dtype=np.float64).astype(self.dtype)
        return sp.csr_array((values, X.indices, X.indptr), X.shape)

    def _compress(self, X: Array, centre: Array) -> Matrix:
        starts = np.zeros(len(X) + 1, np.int64)
        _count_nonzeros(X, centre, starts)
        values, columns = np.empty(starts[-1] + 1, self.dtype), np.empty(starts[-1] + 1, np.int32)
        _copy_nonzeros(X, centre, self.kernel.scale, values, columns)
        index = sp.get_index_dtype(maxval=starts[-1])
        return sp.csr_array((values[:-1], columns[:-1], starts.astype(index)), X.shape)


def _mostly_far(kernel: Kernel, sample: Matrix) -> bool:
    steps = np.diff(to_dense(sample[np.random.default_rng(0).permutation(sample.shape[0])]), axis=0)
    far = _FAR_IF_COMPACT if kernel.compact else _FAR
    return bool(np.mean(kernel.scale**2 * squared_norms(steps) > far) > 0.5)


class Points:
    """Rows embedded in a `Space`."""

    def __init__(self, space: Space, matrix: Matrix) -> None:
        self.space, self.matrix = space, matrix
        self.lanes = lanes_of(space.dtype)
        self.padded = -(-len(self) // self.lanes) * self.lanes
        form, degree, coef0 = space.kernel.formula
        d = matrix.shape[1]
        self.shape: loops.Shape = (form, space.direct, degree, coef0, d, space.span or max(d, 1))

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def take(self, index: Array) -> "Points":
        return Points(self.space, take_rows(self.matrix, index))

    @cached_property
    def cost(self) -> float:
        """The work of one kernel value, in multiply-adds."""
        if self.space.kernel.given:
            return _GIVEN_COST
        if self.space.sparse:
            return 12 + 2 * self.matrix.nnz / max(1, len(self))
        return 8 + self.matrix.shape[1]

    def log10_ceiling(self) -> float:
        """The magnitude that kernel values among these points can reach."""
        if self.space.direct:
            return 0.0 if np.isfinite(self.matrix).all() else np.inf
        return self.space.kernel.log10_ceiling(2 * float(self.rows[3].max()))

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
            return self.panels, _NO_COLUMNS, scratch, _NO_STARTS
        starts = self.rows[2]
        fullest = np.diff(starts[:: self.lanes], append=starts[-1]).max()
        panel = aligned_empty((1 + min(fullest, d)) * self.lanes, dtype)
        panel[: self.lanes] = 0
        return panel, np.zeros(d, np.uint32), scratch, np.empty(loops.BATCH, np.int64)

    @cached_property
    def panels(self) -> Array:
        panels = aligned_empty(self.padded * self.matrix.shape[1], self.space.dtype)
        loops.pack_panels(self.matrix, panels)
        return panels

    @cached_property
    def boxes(self) -> Array:
        return bounding_boxes(self.matrix, self.lanes)


@hot
def _scale_dense(X: Array, centre: Array, scale: float, out: Array) -> None:
    """In float64, so that a far centre costs no digits."""
    for i in range(X.shape[0]):
        for k in range(X.shape[1]):
            out[i, k] = (X[i, k] - centre[k]) * scale


@hot
def _count_nonzeros(X: Array, centre: Array, starts: Array) -> None:
    for i in range(X.shape[0]):
        count = 0
        for k in range(X.shape[1]):
            count += X[i, k] != centre[k]
        starts[i + 1] = starts[i] + count


@hot
def _copy_nonzeros(X: Array, centre: Array, scale: float, values: Array, columns: Array) -> None:
    """Writes every entry and keeps only the nonzeros, since a branch would mispredict."""
    at = np.uintp(0)
    for i in range(X.shape[0]):
        for k in range(X.shape[1]):
            values[at], columns[at] = (X[i, k] - centre[k]) * scale, k
            at += np.uintp(X[i, k] != centre[k])


@summing
def _half_norms(values: Array, starts: Array, n: int, out: Array) -> None:
    d = len(values) // max(n, 1)
    for i in range(n):
        row = values[starts[i] : starts[i + 1]] if len(starts) else values[i * d : (i + 1) * d]
        total = 0.0
        for k in range(len(row)):
            total += np.float64(row[k]) ** 2
        out[i] = total / 2
