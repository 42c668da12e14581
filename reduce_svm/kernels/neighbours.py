"""Nearest rows by Euclidean distance, from tiles that stay in the cache."""

from collections.abc import Iterator

import numpy as np

from reduce_svm.arrays import Array, Matrix
from reduce_svm.kernels import loops
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.primitives import tile
from reduce_svm.kernels.space import Points, Space

_TILE_VALUES = 1 << 18


def _embed(X: Matrix, centres: Matrix) -> tuple[Points, Points]:
    """The space depends on the centres alone, so that a distance is the same in any block."""
    spread = float(abs(centres).max()) or 1.0
    space = Space.suited_to(Kernel("closeness", gamma=min(1 / spread, 1e150) ** 2), centres)
    return space.embed(X), space.embed(centres)


def _tiles(sources: Points, targets: Points) -> Iterator[tuple[int, Array]]:
    step = max(loops.BATCH, _TILE_VALUES // targets.padded)
    for start in range(0, len(sources), step):
        values = tile(targets, sources, np.arange(start, min(start + step, len(sources))))
        values[:, len(targets) :] = -np.inf
        yield start, values


def nearest_centre(X: Matrix, centres: Matrix) -> Array:
    """The position of each row's nearest centre; the lowest on a tie."""
    found = np.empty(X.shape[0], np.intp)
    for start, values in _tiles(*_embed(X, centres)):
        values.argmax(axis=1, out=found[start : start + len(values)])
    return found


def nearest_rows(X: Matrix, centres: Matrix, count: int) -> tuple[Array, Array, Array]:
    """(centre, row, closeness) for each centre's `count` nearest rows, and those that tie."""
    rows, sources = _embed(X, centres)
    found = []
    for start, values in _tiles(sources, rows):
        place = values.shape[1] - min(count, len(rows))
        centre, row = np.nonzero(values >= np.partition(values, place)[:, place, None])
        found.append((start + centre, row, values[centre, row]))
    centre, row, closeness = map(np.concatenate, zip(*found, strict=True))
    return centre, row, closeness
