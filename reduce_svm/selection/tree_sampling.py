"""Decision-tree directed random sampling, after Lopez Chau and others (2012)."""

from functools import partial

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.selection.leaves import LeafSelector, Leaves, Ranking


class TreeDirectedSampling(LeafSelector):
    """A random share of each leaf of a decision tree, leaning to the leaf's rim.

    A row's weight in the draw is 1 - exp(-z / 2), where z is the mean of its squared standard
    scores within its leaf. It cannot take sparse input.

    Parameters
    ----------
    fraction : float, optional
        The share of each leaf to keep. By default 0.15, or less on a large set.
    min_samples_leaf : int, default=25
        In the sample that the tree is grown on.
    random_state : int or RandomState, optional
    """

    usual_fraction = 0.15

    def rank(self, leaves: Leaves, members: list[Array], seed: int) -> Ranking:
        means = np.array([rows.mean(axis=0) for rows in members])
        varies = np.array([np.ptp(rows, axis=0) > 0 for rows in members])
        spread = np.array([rows.var(axis=0) for rows in members]) * varies.sum(axis=1)[:, None]
        scales = np.divide(1, np.sqrt(spread), out=np.zeros_like(spread), where=varies)
        # Other keys than the sample's, so that the rows that grew the tree are not favoured.
        score = partial(_keys, means, scales, seed + 1)
        return Ranking(leaves, np.ones((len(leaves), 1), bool), score)


def _keys(means: Array, scales: Array, seed: int, X: Array, leaf: Array, rows: Array) -> Array:
    """The lowest of Exp(1) / weight are a weighted draw without replacement."""
    z = (((X - means[leaf]) * scales[leaf]) ** 2).sum(axis=1)
    return -np.log1p(-random_keys(seed, rows)) / (1e-12 - np.expm1(-z / 2))
