"""The non-linear proximal SVM's features: kernel values against a few random rows.

A row's lot is drawn from its values, so the centres are distinct, and the same whether a row is
repeated or has a weight.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from reduce_svm.arrays import Array, Matrix, stack_rows, take_rows
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.hashing import random_keys, row_hashes
from reduce_svm.dataset.targets import without_labels
from reduce_svm.estimators.base import resolved_kernel
from reduce_svm.execution.passes import fold
from reduce_svm.kernels.expansion import Expansion
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.primitives import tile
from reduce_svm.kernels.space import Points, Space
from reduce_svm.linear.chunk import Chunk
from reduce_svm.linear.features import FeatureMap
from reduce_svm.pipeline.job import Job
from reduce_svm.pipeline.settings import KernelChoice
from reduce_svm.sampling.survey import checked_weights


class KernelValues(FeatureMap):
    """A row's kernel values against fixed centres."""

    def __init__(self, kernel: Kernel, centres: Matrix) -> None:
        self.kernel = kernel
        self.centres = centres

    def _bind(self) -> int:
        return self.centres.shape[0]

    @cached_property
    def _points(self) -> Points:
        return Space.suited_to(self.kernel, self.centres, np.float64).embed(self.centres)

    def entries(self, lengths: Any) -> Any:
        return lengths + self.size

    def chunk(self, X: Matrix, examples: Array) -> Chunk:
        rows = self._points.space.embed(take_rows(X, examples))
        return Chunk.of_rows(tile(self._points, rows)[:, : self.size], np.arange(len(examples)))

    def decisions(self, weights: Array, X: Matrix) -> Array:
        """Shape (problems, n), from `weights` (problems, centres + 1), in one kernel sum."""
        expansion = Expansion(self.kernel, self.centres, weights[:, :-1].T, precise=True)
        return expansion(X) + weights[:, -1:]


def drawn_centres(
    job: Job, data: Dataset, choice: KernelChoice, count: int, seed: int
) -> KernelValues:
    """The map to kernel values against up to `count` random rows of positive weight."""
    with job.stage("centres", data.n_rows or 0) as counts:
        job.count_pass()
        each, merge = partial(_of_block, seed, count), partial(_merge, seed, count)
        centres = fold(job.engine, data, "centres", each, merge)
        counts.rows_out = centres.shape[0]
    if not centres.shape[0]:
        raise ValueError("Every sample weight is zero, so there is nothing to learn.")
    kernel = resolved_kernel(job, without_labels(data), choice)
    return KernelValues(kernel, centres).bound(centres.shape[1])


def _of_block(seed: int, count: int, block: Block) -> Matrix:
    return _merge(seed, count, [take_rows(block.X, np.flatnonzero(checked_weights(block)))])


def _merge(seed: int, count: int, parts: Sequence[Matrix]) -> Matrix:
    """The distinct rows of the lowest lots."""
    X = stack_rows(parts) if len(parts) > 1 else parts[0]
    lots = random_keys(seed, row_hashes(X, np.zeros(X.shape[0])).view(np.int64))
    return take_rows(X, np.unique(lots, return_index=True)[1][:count])
