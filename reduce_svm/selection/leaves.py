"""The decision tree that the tree selectors share: its leaves act as clusters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reduce_svm.arrays import Array, to_dense
from reduce_svm.checks import check_optional, check_share, check_whole
from reduce_svm.dataset.block import Block
from reduce_svm.sampling.classes import stands_for
from reduce_svm.selection.dense import require_dense
from reduce_svm.selection.selector import Selector
from reduce_svm.selection.shortlist import Shortlist
from reduce_svm.selection.source import Selection, Source

_SAMPLE_GROWTH = 5
_MOST_LEAVES = 1024
_REACH_BITS = 40  # the tree ignores differences under 1e-7, and float32 ends at 2^128
_CLASS_ROWS = 256  # of each class in the sample, so that a rare one can have leaves


@dataclass(frozen=True)
class Leaves:
    """A tree grown on a sample. It rounds to float32, so it sees the features in its own frame.

    Attributes
    ----------
    numbers : int array of shape (nodes,)
        Each leaf's number from 0.
    sizes : array of shape (leaves,)
        The source rows that each leaf is expected to hold.
    """

    tree: Any
    origin: Array
    scale: Array
    numbers: Array
    sizes: Array

    @classmethod
    def grow(cls, source: Source, sample: Block, min_samples_leaf: int) -> "Leaves":
        from sklearn.tree import DecisionTreeClassifier

        tree = DecisionTreeClassifier(
            criterion="entropy",
            min_samples_leaf=min_samples_leaf,
            max_leaf_nodes=_MOST_LEAVES,
            random_state=source.seed % 2**32,
        )
        origin = np.median(sample.X, axis=0).astype(np.float64)
        _, bits = np.frexp(np.abs(sample.X - origin).max(axis=0))
        scale = np.ldexp(1.0, np.minimum(_REACH_BITS - bits, 1023))
        leaves = cls(tree, origin, scale, np.empty(0), np.empty(0))
        tree.fit(leaves.framed(sample.X), sample.y, sample.weight)
        leaves = replace(leaves, numbers=np.cumsum(tree.tree_.children_left < 0) - 1)
        weights = stands_for(sample, source.counts)
        return replace(leaves, sizes=np.bincount(leaves.of(sample.X), weights))

    def __len__(self) -> int:
        return self.tree.get_n_leaves()

    def framed(self, X: Array) -> Array:
        with np.errstate(over="ignore"):  # a far outlier's infinity still finds its leaf
            return np.multiply(X - self.origin, self.scale, out=np.empty(X.shape, np.float32))

    def of(self, X: Array) -> Array:
        return self.numbers[self.tree.apply(self.framed(X), check_input=False)]

    def labels(self) -> Array:
        nodes = self.tree.tree_
        return nodes.value[nodes.children_left < 0, 0].argmax(axis=1)

    def boxes(self) -> tuple[Array, Array]:
        """Each leaf's lower and upper corner, in the tree's frame."""
        nodes = self.tree.tree_
        low = np.full((nodes.node_count, nodes.n_features), -np.inf)
        high = -low
        for node in np.flatnonzero(nodes.children_left >= 0):  # parents come before children
            left, right = nodes.children_left[node], nodes.children_right[node]
            low[[left, right]], high[[left, right]] = low[node], high[node]
            axis = nodes.feature[node]
            high[left, axis] = low[right, axis] = nodes.threshold[node]
        return low[nodes.children_left < 0], high[nodes.children_left < 0]


@dataclass(frozen=True)
class Ranking:
    """Each leaf ranks its rows in up to `lists` ways, and keeps the share `fraction` of each list.

    `score(X, leaf, rows)` has shape (n, lists); `used` says which lists a leaf has.
    """

    leaves: Leaves
    used: Array
    score: Callable[[Array, Array, Array], Array]
    fraction: float = 1.0

    def quotas(self, sizes: Array) -> Array:
        return np.repeat(np.ceil(self.fraction * sizes - 1e-9), self.used.shape[1]).astype(np.intp)


class LeafSelector(Selector):
    """Keeps a share of each leaf. Subclasses say which rows, by `rank`."""

    usual_fraction: float

    def __init__(
        self, fraction: float | None = None, min_samples_leaf: int = 25, random_state: Any = None
    ) -> None:
        self.fraction = fraction
        self.min_samples_leaf = min_samples_leaf
        self.random_state = random_state

    def check_parameters(self) -> None:
        check_optional(check_share, "fraction", self.fraction)
        check_whole("min_samples_leaf", self.min_samples_leaf)

    def sample_size(self, default: int) -> int:
        return _SAMPLE_GROWTH * default

    def rank(self, leaves: Leaves, members: list[Array], seed: int) -> Ranking:
        """From each leaf's rows of the sample."""
        raise NotImplementedError

    def learn(self, source: Source) -> Ranking:
        sample = source.draw(self.sample_size(source.size), _CLASS_ROWS)
        require_dense(self, sample)
        sample = replace(sample, X=to_dense(sample.X))
        leaves = Leaves.grow(source, sample, self.min_samples_leaf)
        X, leaf = sample.X.astype(np.float64), leaves.of(sample.X)
        ranking = self.rank(leaves, [X[leaf == n] for n in range(len(leaves))], source.seed)
        bounded = 2 * source.size / (leaves.sizes @ ranking.used.sum(axis=1))
        return replace(ranking, fraction=self.fraction or min(self.usual_fraction, bounded))

    def summarise(self, learned: Ranking, block: Block) -> Shortlist:
        X, lists = to_dense(block.X), learned.used.shape[1]
        leaf = learned.leaves.of(X)
        groups = np.where(learned.used[leaf], leaf[:, None] * lists + np.arange(lists), -1)
        # A leaf's true size is known only after the pass, so until then its lists are longer.
        quotas = learned.quotas(3 * learned.leaves.sizes) + 8
        sizes = np.bincount(leaf, minlength=len(learned.leaves))
        return Shortlist.of(block, groups, learned.score(X, leaf, block.rows), quotas, sizes)

    def merge(self, learned: Ranking, summaries: Sequence[Shortlist]) -> Shortlist:
        return Shortlist.join(summaries)

    def finish(self, learned: Ranking, summary: Shortlist) -> Selection:
        quotas = learned.quotas(np.asarray(summary.tally))
        return Selection(replace(summary, quota=quotas).shortened().block)
