"""Minimum enclosing ball clustering, after Cervantes, Li, Yu and Li (2008)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import Array, Matrix, squared_norms, take_rows
from reduce_svm.checks import check_optional, check_whole
from reduce_svm.dataset.block import Block
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.neighbours import nearest_centre
from reduce_svm.kernels.primitives import tile
from reduce_svm.kernels.space import Space
from reduce_svm.selection.selector import Selector
from reduce_svm.selection.shortlist import Shortlist
from reduce_svm.selection.source import Selection, Source

_MOST_DEFAULT_CLUSTERS = 4_000  # each row meets every seed, and the time must stay linear
_DIRECTIONS = 6
_CENTRE_STEPS = 25


@dataclass(frozen=True)
class _Seeds:
    X: Matrix
    directions: Matrix
    n_classes: int


class MEBClustering(Selector):
    """One ball's centre for each class in each cluster.

    Each row joins the nearest of `n_clusters` random rows. A ball encloses the members that lie
    farthest along a few fixed directions, since those, unlike all members, merge across blocks.

    Parameters
    ----------
    n_clusters : int, optional
        By default 4 sqrt(n), from 2,000 to 4,000.
    random_state : int or RandomState, optional
    """

    def __init__(self, n_clusters: int | None = None, random_state: Any = None) -> None:
        self.n_clusters = n_clusters
        self.random_state = random_state

    def check_parameters(self) -> None:
        check_optional(check_whole, "n_clusters", self.n_clusters)

    def sample_size(self, default: int) -> int:
        return self.n_clusters or min(default, _MOST_DEFAULT_CLUSTERS)

    def learn(self, source: Source) -> _Seeds:
        X = source.draw(self.sample_size(source.size)).X
        ends = np.random.default_rng(source.seed).integers(X.shape[0], size=(2, _DIRECTIONS))
        return _Seeds(X, take_rows(X, ends[0]) - take_rows(X, ends[1]), len(source.counts))

    def summarise(self, learned: _Seeds, block: Block) -> Shortlist:
        space = Space.suited_to(Kernel("linear"), learned.X, np.float64)
        reach = tile(space.embed(block.X), space.embed(learned.directions))[:, : len(block)].T
        ball = nearest_centre(block.X, learned.X) * learned.n_classes + block.y
        weights = np.bincount(ball, block.weight, learned.X.shape[0] * learned.n_classes)
        groups = ball[:, None] * 2 * _DIRECTIONS + np.arange(2 * _DIRECTIONS)
        return Shortlist.of(block, groups, np.hstack([reach, -reach]), 1, weights)

    def merge(self, learned: _Seeds, summaries: Sequence[Shortlist]) -> Shortlist:
        return Shortlist.join(summaries)

    def finish(self, learned: _Seeds, summary: Shortlist) -> Selection:
        rim, ball = summary.block, np.empty(len(summary.block), np.intp)
        ball[summary.position] = summary.group // (2 * _DIRECTIONS)
        balls, first, member_of, sizes = np.unique(
            ball, return_index=True, return_inverse=True, return_counts=True
        )
        centres = Block(
            ball_centres(rim.X, member_of),
            rim.y[first],
            np.bincount(member_of, rim.weight) / sizes,
            np.where(sizes == 1, rim.rows[first], -1),
        )
        clusters = balls // learned.n_classes
        return Selection(centres, learned.X, clusters, np.take(summary.tally, balls))


def ball_centres(X: Matrix, group: Array) -> Matrix:
    """Badoiu and Clarkson's steps toward the farthest member, for all groups at once.

    The radius is within a factor 1 + 1 / sqrt(steps) of the least.
    """
    order = np.argsort(group, kind="stable")
    X, group = take_rows(X, order), group[order]
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    # From each group's first member, so that a group of one is its own centre to the last digit.
    first = take_rows(X, starts)
    offsets, total = X - take_rows(first, group), 0 * first
    for step in range(1, _CENTRE_STEPS + 1):
        distances = squared_norms(offsets - take_rows(total / step, group))
        tops = np.flatnonzero(distances == np.maximum.reduceat(distances, starts)[group])
        total = total + take_rows(offsets, tops[np.searchsorted(tops, starts)])
    centres = (first + total / (_CENTRE_STEPS + 1)).astype(X.dtype)
    return sp.csr_array(centres) if sp.issparse(X) else centres
