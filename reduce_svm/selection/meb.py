"""Minimum enclosing ball clustering, after Cervantes, Li, Yu and Li (2008)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import Array, Matrix, squared_norms, take_rows
from reduce_svm.dataset.block import Block
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.neighbours import nearest_centre
from reduce_svm.kernels.primitives import tile
from reduce_svm.kernels.space import Space
from reduce_svm.runtime.jit import hot
from reduce_svm.selection.selector import Selection, Selector, count_or
from reduce_svm.selection.source import Source

_DIRECTIONS = 6
_CENTRE_STEPS = 25


class MEBClustering(Selector):
    """One ball's centre for each class in each cluster.

    Each row joins the nearest of `n_clusters` random rows. A ball encloses the members that lie
    farthest along a few fixed directions, since those, unlike all members, merge across blocks.

    Parameters
    ----------
    n_clusters : int, optional
        By default 4 sqrt(n), and at least 2,000.
    """

    def __init__(self, n_clusters: int | None = None) -> None:
        self.n_clusters = n_clusters

    def sample_size(self, default: int) -> int:
        return count_or(self.n_clusters, "n_clusters", default)

    def select(self, source: Source) -> Selection:
        seeds, n_classes = source.draw(self.sample_size(source.size)).X, len(source.counts)
        ends = np.random.default_rng(source.seed).integers(
            len(source.sample), size=(2, _DIRECTIONS)
        )
        directions = take_rows(source.sample.X, ends[0]) - take_rows(source.sample.X, ends[1])
        rim = source.fold("select", partial(_rim_of_block, seeds, directions, n_classes), _merge)

        groups, first, member_of, sizes = np.unique(
            rim.group, return_index=True, return_inverse=True, return_counts=True
        )
        centres = Block(
            ball_centres(rim.block.X, member_of),
            rim.block.y[first],
            np.bincount(member_of, rim.block.weight) / sizes,
            np.where(sizes == 1, rim.block.rows[first], -1),
        )
        return Selection(centres, seeds, groups // n_classes)


@dataclass(frozen=True)
class _Rim:
    """Rows, their (cluster, class) group, and how far they reach along each direction."""

    block: Block
    group: Array
    reach: Array

    def outermost(self) -> "_Rim":
        groups, member_of = np.unique(self.group, return_inverse=True)
        winners = np.full((len(groups), self.reach.shape[1]), -1)
        _farthest(member_of, self.reach, winners)
        keep = np.unique(winners)
        return _Rim(self.block.take(keep), self.group[keep], self.reach[keep])


def _rim_of_block(seeds: Matrix, directions: Matrix, n_classes: int, block: Block) -> _Rim:
    space = Space.suited_to(Kernel("linear"), seeds, np.float64)
    reach = tile(space.embed(block.X), space.embed(directions))[:, : len(block)].T
    group = nearest_centre(block.X, seeds) * n_classes + block.y
    return _Rim(replace(block, ids=None), group, np.hstack([reach, -reach])).outermost()


def _merge(rims: Sequence[_Rim]) -> _Rim:
    return _Rim(
        Block.join([rim.block for rim in rims]),
        np.concatenate([rim.group for rim in rims]),
        np.concatenate([rim.reach for rim in rims]),
    ).outermost()


@hot
def _farthest(group: Array, values: Array, winners: Array) -> None:
    """Each group's first row of largest value, in each column. `winners` starts at -1."""
    for i in range(len(group)):
        for column in range(values.shape[1]):
            best = winners[group[i], column]
            if best < 0 or values[i, column] > values[best, column]:
                winners[group[i], column] = i


def ball_centres(X: Matrix, group: Array) -> Matrix:
    """Badoiu and Clarkson's steps toward the farthest member, for all groups at once.

    The radius is within a factor 1 + 1 / sqrt(steps) of the least.
    """
    points, n_groups = X.astype(np.float64), group.max() + 1
    visits = np.zeros(len(group))
    distances = np.zeros(len(group))
    for step in range(1, _CENTRE_STEPS + 2):
        winners = np.full((n_groups, 1), -1)
        _farthest(group, distances[:, None], winners)
        visits[winners[:, 0]] += 1
        visited = np.flatnonzero(visits)
        shares = (visits[visited] / step, (group[visited], visited))
        centres = sp.csr_array(shares, (n_groups, len(group))) @ points
        distances = squared_norms(points - take_rows(centres, group))
    return centres.astype(X.dtype)
