"""Finding, in a sample, the features whose size would hinder a solver.

A feature does no harm while its square times the cost is about 1. The dual method scales those
that are far larger. That is not enough where large features nearly repeat each other, as columns
far from zero do, since their small differences carry the signal. Reflections first gather what
they share into features of its own. Lengths stay the same, and so does the problem.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.linalg

from reduce_svm.arrays import Array, Matrix
from reduce_svm.dataset.block import Block
from reduce_svm.linear.chunk import Chunk
from reduce_svm.linear.features import FeatureMap
from reduce_svm.linear.problem import LinearProblem
from reduce_svm.runtime.blas import serial_blas

DWARFS = 30  # the factor from which one size dwarfs another
_MOST_REFLECTIONS = 32


def feature_scales(problem: LinearProblem, sample: Block) -> Array | None:
    """Shape (size,): how many times too large each feature is. None if no feature is."""
    examples = problem.spread(sample)
    harmless = problem.mean_cost(sample, examples) ** -0.5
    chunks = partial(problem.features.chunks, sample.X, examples)
    if all(np.abs(chunk.values).max(initial=0) < DWARFS * harmless for _, chunk in chunks()):
        return None
    peaks = np.zeros(problem.size)
    for _, chunk in chunks():
        np.maximum.at(peaks, chunk.listed_columns(), np.abs(chunk.values))
    peaks /= max(harmless, np.median(peaks[peaks > 0]))
    peaks[peaks < DWARFS] = 1
    return peaks if peaks.max() > 1 else None


class Reflected(FeatureMap):
    """Another map, with the `directions` among some `columns` turned onto the first of those."""

    def __init__(self, inner: FeatureMap, columns: Array, directions: Array) -> None:
        self.inner, self.columns = inner, columns
        self.width, self.size, self.copies = inner.width, inner.size, inner.copies
        self._mirrors, _ = scipy.linalg.qr(directions.T, mode="raw")

    def entries(self, lengths: Array) -> Array:
        return self.inner.entries(lengths)

    def chunk(self, X: Matrix, examples: Array) -> Chunk:
        chunk = self.inner.chunk(X, examples)
        return chunk.with_table(self.columns, self._reflect(chunk.table(self.columns), "T"))

    def restore(self, weights: Array) -> None:
        """Turn `weights` (problems, size + 1) into those of the inner map, in place."""
        weights[:, self.columns] = self._reflect(weights[:, self.columns], "N")

    @serial_blas()
    def _reflect(self, rows: Array, transposed: str) -> Array:
        return scipy.linalg.lapack.dormqr("L", transposed, *self._mirrors, rows.T, len(rows))[0].T


@serial_blas()
def untangled(problem: LinearProblem, sample: Block, excess: float) -> LinearProblem:
    """With `Reflected` features, if those that are `excess` times too large repeat each other."""
    examples = problem.spread(sample)[: 2 * _MOST_REFLECTIONS]
    least = excess * problem.mean_cost(sample, examples) ** -0.5
    chunks = partial(problem.features.chunks, sample.X, examples)
    large = [chunk.listed_columns()[np.abs(chunk.values) > least] for _, chunk in chunks()]
    columns, counts = np.unique(np.concatenate(large), return_counts=True)
    # Reflections fill their columns, which must not make sparse examples much longer.
    columns = columns[2 * counts > len(examples)]
    if len(columns) < 2:
        return problem
    table = np.vstack([chunk.table(columns) for _, chunk in chunks()])
    peaks = np.abs(table).max(axis=0)
    if not np.isfinite(peaks).all() or not _n_dwarfing(scipy.linalg.svdvals(table / peaks)):
        return problem
    order = np.argsort(-peaks)  # with the largest first, its rounding spares the others
    _, spreads, directions = scipy.linalg.svd(table[:, order], full_matrices=False)
    directions = directions[: max(1, _n_dwarfing(spreads))]
    return replace(problem, features=Reflected(problem.features, columns[order], directions))


def _n_dwarfing(spreads: Array) -> int:
    """How many of these falling values dwarf what the most reflections would leave."""
    return int(np.count_nonzero(spreads > DWARFS * spreads[: _MOST_REFLECTIONS + 1][-1]))
