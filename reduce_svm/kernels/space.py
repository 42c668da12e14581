"""A `Space`, the layout in which the compiled loops read rows fastest, and its `Points`."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, singledispatch
from typing import Any, Self, cast

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import (
    Array,
    Matrix,
    dense_parts,
    has_idle_columns,
    read_only,
    renumbered,
    squared_norms,
    take_rows,
    value_cost,
)
from reduce_svm.kernels import loops
from reduce_svm.kernels.cuda.points import GpuPoints
from reduce_svm.kernels.groups import (
    Sources,
    grouped,
    order_by_pattern,
    pattern_bits,
    pays_to_group,
)
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.places import bounding_boxes
from reduce_svm.runtime.jit import no_alloc, summing
from reduce_svm.runtime.simd import aligned_empty, lanes_of
from reduce_svm.runtime.threads import allowed_device

GRID_FEATURES = 3
_SAMPLE_ROWS, _FEWEST_SAMPLED, _SAMPLE_VALUES = 256, 16, 1 << 20
_SPARSE_PAYS = 0.3  # share of nonzeros below which skipping zeros beats the dense loop
_NEVER_DENSE = 0.05  # and below which a dense copy of sparse rows would be too large
_FEW, _WIDE = 4, 64  # features up to which dots are no faster than differences, and far faster
_MILD_NORM = 8.0  # scaled squared norm up to which distances from dots keep their digits
_OUTLYING_NORM, _OUTLYING_NORM_IF_WIDE = 32.0, 1024.0  # and the most for any one row
_HARMLESS_OFFSET = 1.0  # the scaled squared distance from the origin that is not worth a shift
_FAR_BITS, _LEAST_FAR = 48, 4  # rows are far apart at this reach, and scaled squared distance
_SORTED_ROWS = 1024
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
    group : int
        How many sources of a dot product are read together.
    pattern : array of shape (n_features,), or empty
        Sorts sources into groups whose zeros coincide.
    local : bool
        Whether most pairs of rows are too far apart to matter, so that sorting by place pays.
    gridded : bool
        Whether a sum may go through a `Grid`.
    on_gpu : bool
        Whether points live on the GPU, which neither sorts them nor skips zeros of dense rows.
    columns : sorted array, or None for all
        Those in use in the rows that the space is suited to, if they are few of many. Any other
        only adds to a row's norm, so of two points that meet, one must have no other.
    """

    kernel: Kernel
    dtype: Any
    centred: Array = field(default_factory=lambda: np.arange(0))
    centre: Array = field(default_factory=lambda: np.empty(0))
    sparse: bool = False
    direct: bool = False
    group: int = loops.GROUP
    pattern: Array = field(default_factory=lambda: np.empty(0))
    local: bool = False
    gridded: bool = False
    on_gpu: bool = False
    columns: Array | None = None

    @staticmethod
    def suited_to(kernel: Kernel, X: Matrix, dtype: Any = np.float32) -> "Space":
        """The fastest space that keeps the digits of rows like `X`, judged from a sample."""
        return choose_space(kernel, X, dtype)

    @cached_property
    def formula(self) -> loops.Formula:
        return self.kernel.formula

    def _suits_dots(self, X: Matrix) -> bool:
        """Whether distances may come from dot products: only if no row lies far from the origin."""
        d, wide = X.shape[1], X.shape[1] >= _WIDE
        if not self.kernel.decays:
            return wide
        if not wide and (d <= _FEW or self.kernel.compact or self.on_gpu):
            return False
        origin = self._origin(d)
        farthest = max(_largest_norm(read_only(part), origin) for _, part in dense_parts(X))
        return farthest * self.kernel.scale**2 <= (
            _OUTLYING_NORM_IF_WIDE if wide else _OUTLYING_NORM
        )

    def _origin(self, d: int) -> Array:
        origin = np.zeros(d)
        origin[self.centred] = self.centre
        return origin

    @cached_property
    def in_float64(self) -> Self:
        return replace(self, dtype=np.float64)

    @cached_property
    def of_dot_products(self) -> Self:
        return type(self)(Kernel("linear"), self.dtype)

    def negligible_bits(self, n_terms: int) -> float:
        """The b for which `n_terms` terms below 2^-b add up to only a few roundings of 1."""
        return np.finfo(self.dtype).nmant - 3 + math.log2(max(1, n_terms))

    def embed(self, X: Matrix) -> Points:
        n, d = X.shape
        if sp.issparse(X) and self.sparse:
            matrix = self._scale_sparse(X)
        elif self.sparse:
            matrix = self._compress(read_only(X), self._origin(d))
        else:
            matrix, centre = np.empty((n, d), self.dtype), self._origin(d)
            for rows, part in dense_parts(X):
                _scale_dense(read_only(part), centre, self.kernel.scale, matrix[rows])
        points = Points(self, matrix if self.columns is None else renumbered(matrix, self.columns))
        return cast(Points, GpuPoints(points)) if self.on_gpu else points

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


@singledispatch
def choose_space(kernel: Kernel, X: Matrix, dtype: Any) -> Space:
    sampled = min(_SAMPLE_ROWS, max(_FEWEST_SAMPLED, int(_SAMPLE_VALUES / value_cost(X))))
    sample, d = X[:: max(1, X.shape[0] // sampled)].astype(np.float64), X.shape[1]
    columns, filled, mean, square = _column_moments(sample)
    far = (2 * mean**2 > square) & kernel.uses_distance
    if kernel.decays and (mean[far] ** 2).sum() * kernel.scale**2 <= _HARMLESS_OFFSET:
        far[:] = False
    on_gpu = allowed_device() == "cuda"
    plain = Space(kernel, dtype, columns[far], mean[far], on_gpu=on_gpu)

    norm, density = (square.sum() - (mean[far] ** 2).sum()) * kernel.scale**2, filled.sum() / d
    cancels = not kernel.family.smooth or (kernel.decays and not norm <= _MILD_NORM)
    cancels &= kernel.uses_distance
    skips_zeros = density < _SPARSE_PAYS and d >= _WIDE and not cancels and not on_gpu
    stays_sparse = sp.issparse(X) and (skips_zeros or density < _NEVER_DENSE)
    if kernel.uses_distance and not stays_sparse and (cancels or not plain._suits_dots(X)):
        sortable = cancels and X.shape[0] >= _SORTED_ROWS and not on_gpu
        local = sortable and _mostly_far(kernel, sample)
        gridded = kernel.name == "rbf" and d <= GRID_FEATURES
        return replace(plain, direct=True, local=local, gridded=gridded)
    sparse = bool(skips_zeros or stays_sparse)
    filled[far] = 1  # once shifted
    if sparse and has_idle_columns(X):
        used = np.unique(X.indices)
        plain, d = replace(plain, columns=used), len(used) + 1
        columns = np.searchsorted(used, columns)
    if sparse and not pays_to_group(filled):
        return replace(plain, sparse=True, group=1)
    return replace(plain, sparse=sparse, pattern=pattern_bits(columns, filled, d))


def _column_moments(sample: Matrix) -> tuple[Array, Array, Array, Array]:
    """The columns in use, and each one's share of nonzeros, its mean and its mean square."""
    if sp.issparse(sample):
        columns, position = np.unique(sample.indices, return_inverse=True)
        totals = [np.bincount(position, sample.data**power) for power in range(3)]
    else:
        columns = np.arange(sample.shape[1])
        totals = [(sample != 0).sum(0), sample.sum(0), np.einsum("ij,ij->j", sample, sample)]
    filled, mean, square = (total / max(1, sample.shape[0]) for total in totals)
    return columns, filled, mean, square


def _mostly_far(kernel: Kernel, sample: Matrix) -> bool:
    shuffled = sample[np.random.default_rng(0).permutation(sample.shape[0])]
    steps = shuffled[1:] - shuffled[:-1]
    far = max(kernel.reach(_FAR_BITS), _LEAST_FAR)
    return bool(np.mean(kernel.scale**2 * squared_norms(steps) > far) > 0.5)


@no_alloc
def _scale_dense(X: Array, centre: Array, scale: float, out: Array) -> None:
    """Shifts and scales in float64, so that a far centre costs no digits."""
    for i in range(X.shape[0]):
        for k in range(X.shape[1]):
            out[i, k] = (X[i, k] - centre[k]) * scale


@summing
def _largest_norm(X: Array, centre: Array) -> float:
    largest = 0.0
    for i in range(X.shape[0]):
        total = 0.0
        for k in range(X.shape[1]):
            total += (X[i, k] - centre[k]) ** 2
        largest = max(largest, total)
    return largest


@no_alloc
def _count_nonzeros(X: Array, centre: Array, starts: Array) -> None:
    for i in range(X.shape[0]):
        count = 0
        for k in range(X.shape[1]):
            count += X[i, k] != centre[k]
        starts[i + 1] = starts[i] + count


@no_alloc
def _copy_nonzeros(X: Array, centre: Array, scale: float, values: Array, columns: Array) -> None:
    """Writes every entry and keeps only the nonzeros, since a branch would mispredict."""
    at = np.uintp(0)
    for i in range(X.shape[0]):
        for k in range(X.shape[1]):
            values[at], columns[at] = (X[i, k] - centre[k]) * scale, k
            at += np.uintp(X[i, k] != centre[k])
