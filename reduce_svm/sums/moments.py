"""The first pass: it checks every row, and finds their size and each column's spread."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import Array, has_idle_columns, take_columns
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.execution.passes import NoRowsError, fold
from reduce_svm.pipeline.job import Job
from reduce_svm.sampling.survey import checked_weights


def weighted_rows(data: Dataset) -> Dataset:
    """The rows of positive weight, each with its weight in float64."""
    return data.map(_drop_weightless)


def _drop_weightless(block: Block) -> Block:
    block = replace(block, weight=checked_weights(block))
    return block if block.weight.all() else block.take(np.flatnonzero(block.weight))


class Size(NamedTuple):
    """Some rows' number, and the bytes of their features in float64."""

    n_rows: int
    feature_bytes: int

    @classmethod
    def of(cls, block: Block) -> Self:
        X = block.X
        return cls(len(block), 16 * X.nnz + 8 * len(block) if sp.issparse(X) else 8 * X.size)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(sum, zip(*parts, strict=True)))


@dataclass(frozen=True)
class ColumnMoments:
    """Weighted moments. `mean` and `variance` (m,) follow `columns` (m,); others are all zero."""

    size: Size
    weight: float
    squared_weight: float
    columns: Array
    mean: Array
    variance: Array

    @classmethod
    def of(cls, job: Job, data: Dataset) -> "ColumnMoments":
        try:
            with job.stage("survey", data.n_rows or 0):
                found = fold(job.engine, data, "survey", _of_block, _merge)
        except NoRowsError:
            raise ValueError("Every sample weight is zero.") from None
        if not 0 < found.squared_weight < np.inf:
            raise ValueError("The sample weights are too large or too small. Scale them.")
        if not np.isfinite(found.variance).all():
            raise ValueError("The features' variance overflows. Scale them.")
        return found

    def on_columns(self, columns: Array) -> "ColumnMoments":
        """With these sorted columns, which include its own."""
        if len(columns) == len(self.columns):
            return self
        mean, variance = np.zeros((2, len(columns)))
        places = np.searchsorted(columns, self.columns)
        mean[places], variance[places] = self.mean, self.variance
        return replace(self, columns=columns, mean=mean, variance=variance)

    @property
    def effective_rows(self) -> float:
        """Kish's: the number of equal weights that would give means as steady."""
        return self.weight / self.squared_weight * self.weight


@np.errstate(over="ignore", invalid="ignore")
def _of_block(block: Block) -> ColumnMoments:
    X, total = block.X, block.weight.sum()
    shares = block.weight / total
    columns = np.unique(X.indices) if has_idle_columns(X) else np.arange(X.shape[1])
    if sp.issparse(X):
        X = take_columns(X, columns) if len(columns) < X.shape[1] else X
        mean = shares @ X
        stored = np.repeat(shares, np.diff(X.indptr))
        squares, filled = (
            np.bincount(X.indices, values, X.shape[1])
            for values in (stored * (X.data - mean[X.indices]) ** 2, stored)
        )
        # Rounding must not leave a full column a share of zeros, far from its mean.
        full = np.bincount(X.indices, minlength=X.shape[1]) == len(block)
        variance = squares + np.where(full, 0, np.maximum(1 - filled, 0)) * mean**2
    else:
        deviations = np.subtract(X, X[0], dtype=np.float64)  # a constant column is exactly 0
        offset = np.einsum("i,ij->j", shares, deviations)
        deviations -= offset
        mean, variance = X[0] + offset, np.einsum("i,ij,ij->j", shares, deviations, deviations)
    return ColumnMoments(
        Size.of(block), total, np.square(block.weight).sum(), columns, mean, variance
    )


def _united(a: Array, b: Array) -> Array:
    return a if np.array_equal(a, b) else np.union1d(a, b)


@np.errstate(over="ignore", invalid="ignore")
def _merge(parts: Sequence[ColumnMoments]) -> ColumnMoments:
    columns = reduce(_united, (part.columns for part in parts))
    parts = [part.on_columns(columns) for part in parts]
    total, first = sum(part.weight for part in parts), parts[0].mean
    mean = first + sum(part.weight / total * (part.mean - first) for part in parts)
    return ColumnMoments(
        Size.merge([part.size for part in parts]),
        total,
        sum(part.squared_weight for part in parts),
        columns,
        mean,
        np.sum([p.weight / total * (p.variance + (p.mean - mean) ** 2) for p in parts], axis=0),
    )
