"""Ranked groups of rows, and the Wilcoxon-Mann-Whitney statistic of scores over them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.checks import refuse
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.histogram import Histogram, ordered_keys, values_of
from reduce_svm.dataset.targets import real_targets
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.passes import NoRowsError, added, fold
from reduce_svm.sampling.survey import factorise
from reduce_svm.sums.moments import weighted_rows

MOST_GROUPS = 256
_TARGET_BINS, _SCORE_CELLS = 1 << 14, 1 << 19


@dataclass(frozen=True)
class Groups:
    """`graph[a, b]` is whether group a outranks group b.

    Without `cuts`, `labels` are the groups' labels. Otherwise they are each group's least target,
    and a target's group is the number of cuts that it reaches.
    """

    labels: Array
    graph: Array
    cuts: Array | None

    @classmethod
    def preferring(cls, pairs: Any) -> Self:
        """The groups that `pairs` of (higher, lower) labels name."""
        try:
            table = np.array([[higher, lower] for higher, lower in pairs])
            labels, codes = np.unique(table, return_inverse=True)
            graph = np.zeros((len(labels), len(labels)), bool)
            graph[tuple(codes.reshape(-1, 2).T)] = True
            sound = table.ndim == 2 and len(labels) <= MOST_GROUPS and not (graph & graph.T).any()
            sound &= all(isinstance(part, list | tuple) for part in (pairs, *pairs))
        except (TypeError, ValueError):
            sound = False
        if not sound:
            wanted = f"a list of (higher, lower) pairs of up to {MOST_GROUPS} labels"
            raise refuse("preferences", pairs, f"{wanted}, none in both orders")
        return cls(labels, graph, cuts=None)

    @classmethod
    def by_target(cls, engine: Engine, data: Dataset, most: int) -> Self:
        """A group for each value of `weighted_rows`, or of too many, for each quantile."""
        found = fold(engine, data, "groups", _tally_targets, Histogram.merge)
        starts = np.arange(len(found.keys))
        if len(starts) > most:
            # A value goes by the middle of its weight, so that a common one stands alone.
            middles = (np.cumsum(found.totals) - found.totals / 2) / found.totals.sum()
            quantiles = np.minimum((middles.round(12) * most).astype(int), most - 1)
            starts = np.flatnonzero(np.diff(quantiles, prepend=-1))
        cuts = least = values_of(found.keys[starts])
        if not found.lost_bits:
            # Halfway from the value below, so that a target's rounding cannot change its group.
            below = values_of(found.keys[starts - 1])
            cuts = np.maximum(below / 2 + least / 2, np.nextafter(below, np.inf))
        return cls(least, np.tri(len(starts), k=-1, dtype=bool), cuts[1:])

    def of(self, data: Dataset) -> Dataset:
        """The `weighted_rows` that are in a group, with its number as their `y`."""
        return data.map(self._encode)

    def _encode(self, block: Block) -> Block:
        if self.cuts is not None:
            return replace(block, y=np.searchsorted(self.cuts, _targets(block), "right"))
        if block.y.dtype.kind == "f":  # unlike classes, these may have fractions
            labels, positions = np.unique(real_targets(block), return_inverse=True)
        else:
            labels, positions = factorise(block)
        number = {label: code for code, label in enumerate(self.labels.tolist())}
        codes = np.array([number.get(label, -1) for label in labels.tolist()])[positions]
        return replace(block, y=codes).take(np.flatnonzero(codes >= 0))

    def pair_weight(self, engine: Engine, grouped: Dataset) -> float:
        try:
            weights = fold(engine, grouped, "groups", self._weigh, added)
        except NoRowsError:
            raise self._no_pairs() from None
        pairs = self._pairs(weights)
        if absent := self.labels[weights == 0].tolist():
            message = f"No row of positive weight has the labels {absent} that preferences names."
            warnings.warn(message, stacklevel=3)
        return pairs

    def _weigh(self, block: Block) -> Array:
        return np.bincount(block.y, block.weight, len(self.labels))

    def _pairs(self, weights: Array) -> float:
        if not (pairs := float(weights @ self.graph @ weights)):
            raise self._no_pairs()
        return pairs

    def _no_pairs(self) -> ValueError:
        named = self.cuts is None
        cause = "lacks the labels of every preference" if named else "has only one class"
        return ValueError(f"There are no pairs to rank: among rows of positive weight, y {cause}.")

    def statistic(self, predict: Callable[[Block], Array], engine: Engine, data: Dataset) -> float:
        """The share of preferred pairs that the scores put in order. A tie counts half."""
        data = self.of(weighted_rows(data)).widened(32 * len(self.labels))
        try:
            tally = partial(_tally_scores, predict, len(self.labels))
            totals = fold(engine, data, "score", tally, Histogram.merge).totals
        except NoRowsError:
            raise self._no_pairs() from None
        wins = totals.T @ (np.cumsum(totals, axis=0) - totals / 2)
        return float(wins[self.graph].sum() / self._pairs(totals.sum(axis=0)))


def _targets(block: Block) -> Array:
    if block.y.dtype.kind in "OUS" and isinstance(block.y[0], str | bytes):
        raise ValueError("Labels that are text have no order. Give it with preferences=.")
    return real_targets(block)


def _tally_targets(block: Block) -> Histogram:
    return Histogram.of(ordered_keys(_targets(block)), block.weight, _TARGET_BINS)


def _tally_scores(predict: Callable[[Block], Array], n_groups: int, block: Block) -> Histogram:
    amounts = np.zeros((len(block), n_groups))
    amounts[np.arange(len(block)), block.y] = block.weight
    return Histogram.of(ordered_keys(predict(block)), amounts, _SCORE_CELLS // n_groups)
