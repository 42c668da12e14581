"""What every feature map promises (Sonnenburg and Franc, COFFIN, 2010).

A map makes the features of a few examples at a time, into a chunk that fits the cache. The chunk
serves a dot and an add for each example, and is dropped.
"""

import copy
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from reduce_svm.arrays import Array, Matrix, read_only
from reduce_svm.checks import refuse
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.inputs import as_dataset, is_lazy
from reduce_svm.dataset.numeric import numeric
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.passes import fold
from reduce_svm.linear.chunk import Chunk, add_each, dot_each
from reduce_svm.runtime.threads import check_stop, thread_map

_CHUNK_ENTRIES = 1 << 17  # of dense rows; those of sparse rows count twice, for their columns


class FeatureMap(BaseEstimator):
    """Turns a row into features, which are never stored.

    The solvers use the copy that `bound` makes. It knows the rows' `width`, and its own `size`:
    the number of features. Example e is variant `e % copies` of row `e // copies`.
    """

    width: int
    size: int
    copies = 1

    def dimension(self, X: Any) -> int:
        """The number of features that rows like these have."""
        return self._held(X)[0].size

    def dot(self, X: Any, w: Any) -> Array:
        """The product of `w` and each example's features, for rows in memory."""
        features, rows = self._held(X)
        return features.dots(rows, 0.0, np.append(_vector("w", w, features.size), 0)[None])[0]

    def add(self, X: Any, amounts: Any, w: Array) -> None:
        """Add each example's features, times its amount, to `w` in place."""
        features, rows = self._held(X)
        amounts = _vector("amounts", amounts, rows.shape[0] * features.copies)
        sums = np.append(_vector("w", w, features.size), 0)[None]
        for examples, chunk in features.chunks(rows):
            add_each(chunk, 0.0, amounts[examples], np.zeros_like(examples), sums)
        w[:] = sums[0, :-1]

    def _held(self, X: Any) -> tuple[Self, Matrix]:
        if is_lazy(X):
            raise TypeError("A feature map's own methods take rows in memory.")
        with open_engine(None, local=True) as engine:
            data = self.prepared(self.dataset(X, None, None), None)
            rows = fold(engine, data, "gather", copy.copy, Block.join).X
        return self.bound(rows.shape[1]), rows

    @property
    def reads_strings(self) -> bool:
        return False

    @property
    def plain(self) -> "FeatureMap":
        """The map without any virtual examples, as prediction uses it."""
        return self

    def dataset(self, X: Any, y: Any, weight: Any) -> Dataset:
        """The user's input, unread."""
        return as_dataset(X, y, weight)

    def prepared(self, data: Dataset, width: int | None) -> Dataset:
        """Checked blocks as `chunk` takes them, of this `width` if it is known."""
        return numeric(data)

    def bound(self, width: int) -> Self:
        """A copy for rows of this width. Raises if a parameter is wrong."""
        features = copy.deepcopy(self)
        features.width = width
        features.size = features._bind()
        return features

    def _bind(self) -> int:
        """Check the parameters, derive what `chunk` needs, and return the size."""
        raise NotImplementedError

    def entries(self, lengths: Any) -> Any:
        """At most how many features rows with these numbers of entries have."""
        return lengths

    def chunk(self, X: Matrix, examples: Array) -> Chunk:
        raise NotImplementedError

    def batches(self, X: Matrix, examples: Array | None = None) -> list[Array]:
        """These examples, or all, in runs whose features fit the cache."""
        examples = np.arange(X.shape[0] * self.copies) if examples is None else examples
        if not sp.issparse(X):
            step = max(1, _CHUNK_ENTRIES // max(1, self.entries(X.shape[1])))
            return [examples[start : start + step] for start in range(0, len(examples), step)]
        rows = examples // self.copies
        sizes = self.entries((X.indptr[rows + 1] - X.indptr[rows]).astype(np.int64)) + 1
        firsts = np.flatnonzero(np.diff(2 * np.cumsum(sizes) // _CHUNK_ENTRIES, prepend=-1))
        return [examples[start:stop] for start, stop in pairwise([*firsts, len(examples)])]

    def chunks(self, X: Matrix, examples: Array | None = None) -> Iterator[tuple[Array, Chunk]]:
        for batch in self.batches(X, examples):
            check_stop()
            yield batch, self.chunk(X, batch)

    def dots(self, X: Matrix, constant: float, weights: Array) -> Array:
        """Shape (len(weights), examples), on the allowed threads."""
        assert weights.shape[1] == self.size + 1  # the compiled loops check no bounds
        out, weights = np.empty((len(weights), X.shape[0] * self.copies)), read_only(weights)

        def fill(batch: Array) -> None:
            dot_each(self.chunk(X, batch), constant, weights, out, batch[0])

        thread_map(fill, self.batches(X))
        return out


class Columns(FeatureMap):
    """The row itself."""

    def _bind(self) -> int:
        return self.width

    def chunk(self, X: Matrix, examples: Array) -> Chunk:
        return Chunk.of_rows(X, examples)


def check_features(value: Any) -> FeatureMap:
    if not (value is None or isinstance(value, FeatureMap)):
        raise refuse("features", value, "None or a feature map, such as Degree2()")
    return Columns() if value is None else value


def inner_features(value: Any) -> FeatureMap:
    """The `features` parameter of a map that wraps another."""
    features = check_features(value)
    if features.plain is not features:
        raise refuse("features", value, "a map without virtual examples, which go outermost")
    return features


def _vector(name: str, values: Any, length: int) -> Array:
    if np.shape(values) != (length,):
        raise ValueError(f"{name} must have the shape ({length},); it has {np.shape(values)}.")
    return np.asarray(values, np.float64)
