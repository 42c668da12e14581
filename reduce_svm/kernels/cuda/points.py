"""Embedded rows on the GPU."""

from copy import copy
from typing import Any, Self

import numpy as np

from reduce_svm.runtime.gpu import cupy


class GpuPoints:
    """A copy of the host's `Points`, with the part of their interface that is not layout.

    Taking rows copies none: `index` lists those of the stored rows that take part.
    """

    def __init__(self, points: Any) -> None:
        put, (values, columns, starts, half_norms) = cupy().asarray, points.rows
        self.space, self.cost, self.log10_ceiling = points.space, points.cost, points.log10_ceiling
        self.loses_digits = points.loses_digits
        self.n_features, self.half_norms = points.matrix.shape[1], put(half_norms)
        self.values = put(values if self.space.sparse else points.matrix)
        if self.space.sparse:
            self.columns, self.starts = put(columns.view(np.int32)), put(starts)
            self.fullest = int(np.diff(starts).max(initial=0))
        self.index, self._taken = cupy().arange(len(points), dtype=np.int64), False

    def __len__(self) -> int:
        return len(self.index)

    @property
    def padded(self) -> int:
        return len(self)

    def take(self, index: Any) -> Self:
        if isinstance(index, slice) and index == slice(0, len(self)):
            return self
        taken = copy(self)
        taken.index = self.index[index if isinstance(index, slice) else cupy().asarray(index)]
        taken._taken = True
        return taken

    def matrix(self) -> Any:
        """Dense rows side by side, as cuBLAS needs them."""
        return self.values.take(self.index, axis=0) if self._taken else self.values
