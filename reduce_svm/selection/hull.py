"""Convex-concave hulls, after Lopez Chau, Li and Yu (2013)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reduce_svm.arrays import Array, Matrix, to_dense
from reduce_svm.checks import check_optional, check_whole, refuse
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.selection.dense import require_dense
from reduce_svm.selection.outline import mark_outlines
from reduce_svm.selection.selector import Selector
from reduce_svm.selection.shortlist import Shortlist
from reduce_svm.selection.source import Selection, Source

_OUTLINE_ROWS = 8  # what a tile's outline is expected to keep
_MOST_CELLS = 1 << 17
_FINEST_GRID, _LARGEST_GRID = 256, 1 << 20


@dataclass(frozen=True)
class _Grid:
    """`axes` are the plane's, then those cut into bins. `low` and `span` are their ranges."""

    axes: Array
    low: Array
    span: Array
    tiles: int
    bins: int
    cells: int
    seed: int

    def place(self, X: Matrix) -> Array:
        """Coordinates in which the sample spans 0 to 1."""
        return (to_dense(X[:, self.axes]) - self.low) / self.span

    def piece(self, places: Array, codes: Array) -> Array:
        """The number of each row's (class, slice, tile)."""
        cuts = np.array([self.tiles] * 2 + [self.bins] * (len(self.axes) - 2))
        steps = np.clip(places * cuts, 0, cuts - 1).astype(np.int64)
        return codes * cuts.prod() + np.ravel_multi_index(tuple(steps.T), cuts)


class ConvexConcaveHull(Selector):
    """The outline of each class, tile by tile, in the plane of the two widest features.

    Further features are cut into slices, the widest first, for as long as the expected output stays
    near the default size. It suits data of few features, and cannot take sparse input.

    Parameters
    ----------
    n_neighbors : int, default=5
        The nearest rows among which the walk steps outward. Fewer dig deeper into hollows.
    n_tiles : int, default=4
        Tiles along each axis of the plane. Without them, holes and inner borders are missed.
    n_bins : int, default=2
        Slices of each further feature.
    grid : int, optional
        Cells along each axis of the plane; one row of each is kept for the walk, which bounds the
        memory. By default at most 256.
    random_state : int or RandomState, optional
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        n_tiles: int = 4,
        n_bins: int = 2,
        grid: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_tiles = n_tiles
        self.n_bins = n_bins
        self.grid = grid
        self.random_state = random_state

    def check_parameters(self) -> None:
        check_whole("n_neighbors", self.n_neighbors)
        _check_cuts("n_tiles", self.n_tiles)
        _check_cuts("n_bins", self.n_bins)
        check_optional(_check_cuts, "grid", self.grid)

    def learn(self, source: Source) -> _Grid:
        sample, k = source.draw(source.size), len(source.counts)
        require_dense(self, sample)
        X = to_dense(sample.X).astype(np.float64)
        slices = max(1, 2 * source.size / (k * self.n_tiles**2 * _OUTLINE_ROWS))
        n_sliced = int(math.log(slices, self.n_bins)) if self.n_bins > 1 else 0
        axes = np.argsort(-X.var(axis=0), kind="stable")[: 2 + n_sliced]
        axes = np.resize(axes, max(2, len(axes)))  # one feature is a plane's diagonal
        low, span = X[:, axes].min(axis=0), np.ptp(X[:, axes], axis=0)
        room = math.isqrt(_MOST_CELLS // (k * self.n_bins ** (len(axes) - 2)))
        cells = self.grid or max(4 * self.n_tiles, min(_FINEST_GRID, room))
        return _Grid(axes, low, span + (span == 0), self.n_tiles, self.n_bins, cells, source.seed)

    def summarise(self, learned: _Grid, block: Block) -> Shortlist:
        places, cells = learned.place(block.X), learned.cells
        # Rows may lie beyond the sample's range, so the grid goes on for one more range each way.
        column, row = (np.clip(places[:, :2] + 1, 0, 3) * cells).astype(np.int64).T
        side = 3 * cells + 1
        cell = ((learned.piece(places, block.y) * side + column) * side + row) & (2**63 - 1)
        return Shortlist.of(block, cell, random_keys(learned.seed, block.rows), 1)

    def merge(self, learned: _Grid, summaries: Sequence[Shortlist]) -> Shortlist:
        return Shortlist.join(summaries)

    def finish(self, learned: _Grid, summary: Shortlist) -> Selection:
        rows = summary.block
        places = learned.place(rows.X)
        piece = learned.piece(places, rows.y)
        order = np.lexsort((places[:, 1], places[:, 0], piece))
        ends = np.flatnonzero(np.diff(piece[order], append=-1)) + 1
        kept = np.zeros(len(rows), bool)
        mark_outlines(places[order, 0], places[order, 1], ends, int(self.n_neighbors), kept)
        return Selection(rows.take(np.sort(order[kept])))


def _check_cuts(name: str, value: Any) -> None:
    if check_whole(name, value) > _LARGEST_GRID:
        raise refuse(name, value, f"at most {_LARGEST_GRID:,}")
