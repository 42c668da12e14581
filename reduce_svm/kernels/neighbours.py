"""Nearest rows by Euclidean distance, from tiles that are reduced where they were computed."""

from collections.abc import Callable

import numpy as np

from reduce_svm.arrays import Array, Matrix
from reduce_svm.kernels import loops
from reduce_svm.kernels.device import device_of
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.space import Points, Space


def _embed(X: Matrix, centres: Matrix) -> tuple[Points, Points]:
    """The space depends on the centres alone, so that a distance is the same in any block."""
    spread = float(abs(centres).max()) or 1.0
    space = Space.suited_to(Kernel("closeness", gamma=min(1 / spread, 1e150) ** 2), centres)
    return space.embed(X), space.embed(centres)


def _each_tile(sources: Points, targets: Points, use: Callable[[slice, Array], None]) -> None:
    device = device_of(targets)

    def work(rows: slice) -> None:
        values = device.tile(targets, sources, rows.start + device.arange(rows.stop - rows.start))
        values[:, len(targets) :] = -np.inf
        use(rows, values)

    device.in_parts(len(sources), max(loops.BATCH, device.TILE_VALUES // targets.padded), work)


def nearest_centre(X: Matrix, centres: Matrix) -> Array:
    """The position of each row's nearest centre; the lowest on a tie."""
    sources, targets = _embed(X, centres)
    found, fetch = np.empty(X.shape[0], np.intp), device_of(targets).fetch

    def note(rows: slice, values: Array) -> None:
        found[rows] = fetch(values.argmax(axis=1))

    _each_tile(sources, targets, note)
    return found


def nearest_rows(X: Matrix, centres: Matrix, count: int) -> tuple[Array, Array, Array]:
    """(centre, row, closeness) for each centre's `count` nearest rows, and those that tie."""
    rows, sources = _embed(X, centres)
    found, fetch = [], device_of(rows).fetch

    def note(part: slice, values: Array) -> None:
        place = values.shape[1] - min(count, len(rows))
        centre, row = np.nonzero(values >= np.partition(values, place)[:, place, None])
        found.append((part.start + fetch(centre), fetch(row), fetch(values[centre, row])))

    _each_tile(sources, rows, note)
    centre, row, closeness = map(np.concatenate, zip(*found, strict=True))
    return centre, row, closeness
