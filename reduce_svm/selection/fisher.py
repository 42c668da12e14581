"""Decision tree and Fisher's discriminant, after Lopez Chau, Li and Yu (2014)."""

from functools import partial

import numpy as np

from reduce_svm.arrays import Array, read_only
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.runtime.jit import no_alloc
from reduce_svm.selection.leaves import LeafSelector, Leaves, Ranking

_MOST_NEIGHBOURS = 6  # among many features nearly all leaves touch
_RIDGE = 1e-6


class FisherTreeFilter(LeafSelector):
    """The rows that face each other across the borders between a tree's leaves of unlike class.

    Toward each of its nearest such neighbours, a leaf keeps the rows that lie farthest along
    Fisher's discriminant of the two leaves. It cannot take sparse input.

    Parameters
    ----------
    fraction : float, optional
        The share of a leaf to keep toward each neighbour. By default 0.1, or less on a large set.
    min_samples_leaf : int, default=25
        In the sample that the tree is grown on.
    random_state : int or RandomState, optional
    """

    usual_fraction = 0.1

    def rank(self, leaves: Leaves, members: list[Array], seed: int) -> Ranking:
        means, labels = np.array([rows.mean(axis=0) for rows in members]), leaves.labels()
        low, high = leaves.boxes()
        directions = np.zeros((len(leaves), _MOST_NEIGHBOURS, means.shape[1]))
        used = np.zeros(directions.shape[:2], bool)
        for a in range(len(leaves)):
            others = np.flatnonzero(labels != labels[a])
            overlap = np.minimum(high[a], high[others]) - np.maximum(low[a], low[others])
            # Neighbours share a face: their boxes touch along one axis, and overlap along the rest.
            others = others[(overlap >= 0).all(axis=1) & ((overlap == 0).sum(axis=1) == 1)]
            nearest = np.argsort(((means[others] - means[a]) ** 2).sum(axis=1), kind="stable")
            for slot, b in enumerate(others[nearest[:_MOST_NEIGHBOURS]]):
                directions[a, slot], used[a, slot] = discriminant(members[a], members[b]), True
        if not used.any():  # the tree found no border, so every leaf gives a random share
            return Ranking(leaves, ~used[:, :1], partial(_at_random, seed))
        return Ranking(leaves, used, partial(_project, directions, means))


def discriminant(first: Array, second: Array) -> Array:
    """Fisher's direction, which points from the second group to the first."""
    means = first.mean(axis=0), second.mean(axis=0)
    centred, gap = np.vstack([first - means[0], second - means[1]]), means[0] - means[1]
    n, d = centred.shape
    ridge = _RIDGE * (centred**2).sum() / d or 1.0
    if d <= n:
        return np.linalg.solve(centred.T @ centred + ridge * np.eye(d), gap)
    # Woodbury's identity: a system as large as the rows, not the features.
    inner = np.linalg.solve(centred @ centred.T + ridge * np.eye(n), centred @ gap)
    return (gap - centred.T @ inner) / ridge


def _at_random(seed: int, X: Array, leaf: Array, rows: Array) -> Array:
    return random_keys(seed, rows)


def _project(directions: Array, means: Array, X: Array, leaf: Array, rows: Array) -> Array:
    scores = np.zeros((len(X), directions.shape[1]))
    _add_projections(read_only(X), leaf, read_only(directions), read_only(means), scores)
    return scores


@no_alloc
def _add_projections(X: Array, leaf: Array, directions: Array, means: Array, out: Array) -> None:
    """Row by row, since a matrix product would round differently in each block."""
    for i in range(len(X)):
        for k in range(X.shape[1]):
            offset = X[i, k] - means[leaf[i], k]
            for slot in range(out.shape[1]):
                out[i, slot] += offset * directions[leaf[i], slot, k]
