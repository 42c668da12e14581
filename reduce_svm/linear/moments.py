"""The proximal SVM's whole state: sums over rows, which add, subtract and scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.execution.passes import fold
from reduce_svm.linear.chunk import add_each
from reduce_svm.linear.features import FeatureMap
from reduce_svm.linear.gram import OuterProducts, pass_bytes, solve_ridge
from reduce_svm.pipeline.job import Job
from reduce_svm.pipeline.memory import MemoryPlan
from reduce_svm.sampling.classes import class_weights
from reduce_svm.sampling.survey import checked_weights, factorise, united

_ROUNDING = 1e-10  # of a class's weight, what subtracting all of it may leave


@dataclass(frozen=True)
class ProximalSums:
    """Weighted sums of f and of f f', where f is a row's features and then 1.

    Attributes
    ----------
    labels : array of shape (k,), sorted
    sums : array of shape (k, size)
        The last column is each class's weight.
    grams : array of shape (k, size, size) if `by_class`, else (1, size, size)
        Upper triangles.
    """

    labels: Array
    sums: Array
    grams: Array
    by_class: bool

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        labels, by_class = united([part.labels for part in parts]), parts[0].by_class
        size = parts[0].sums.shape[1]
        sums = np.zeros((len(labels), size))
        grams = np.zeros((len(labels) if by_class else 1, size, size))
        for part in parts:
            places = np.searchsorted(labels, part.labels)
            sums[places] += part.sums
            grams[places if by_class else slice(None)] += part.grams
        return cls(labels, sums, grams, by_class)

    def times(self, factor: float) -> Self:
        return type(self)(self.labels, factor * self.sums, factor * self.grams, self.by_class)

    def with_labels(self, labels: Array) -> Self:
        """The same sums, which also know of these classes."""
        size, count = self.sums.shape[1], len(labels) if self.by_class else 1
        nothing = np.zeros((len(labels), size)), np.zeros((count, size, size))
        return self.merge([self, type(self)(labels, *nothing, self.by_class)])

    def among(self, kept: Array) -> Self:
        grams = self.grams[kept] if self.by_class else self.grams
        return type(self)(self.labels[kept], self.sums[kept], grams, self.by_class)

    def without(self, rows: Self) -> Self:
        """Subtract `rows`. A class that loses all its own goes, if two classes remain."""
        rest = self.merge([self, rows.times(-1.0)])
        rounding, left = _ROUNDING * self.merge([self, rows]).sums[:, -1], rest.sums[:, -1]
        if (left < -rounding).any():
            raise ValueError(
                f"These rows of class {rest.labels[left < -rounding].tolist()[0]!r} weigh more "
                "than the model holds of it. Were they added, and with these weights and this age?"
            )
        gone = left < rounding
        rest.sums[gone] = 0
        return rest.among(~gone) if (~gone).sum() >= 2 else rest

    def solve(self, C: float, class_weight: Any) -> Array:
        """Weights for each class against the rest; with two classes, for the second."""
        if len(self.labels) < 2:
            raise ValueError(
                f"A classifier needs at least two classes, but y has {len(self.labels)} class with "
                f"a weight above zero: {self.labels.tolist()}. Tell partial_fit the classes=."
            )
        if class_weight is not None and not self.by_class:
            raise ValueError("class_weight must be set before the model sees its first rows.")
        totals, weight = self.sums[:, -1], np.zeros(len(self.labels))
        if isinstance(class_weight, dict):  # it may name classes that have gone, or are to come
            class_weight = {label: class_weight.get(label, 1) for label in self.labels.tolist()}
        known = (totals > 0) | (class_weight != "balanced")
        if known.any():
            weight[known] = class_weights(class_weight, self.labels[known], totals[known])
        gram = np.einsum("c,cij->ij", weight, self.grams) if self.by_class else self.grams[0]
        sums = weight[:, None] * self.sums
        targets = (2 * sums - sums.sum(axis=0))[int(len(sums) == 2) :]
        try:
            return np.ascontiguousarray(solve_ridge(gram, C, C * targets.T).T)
        except np.linalg.LinAlgError:
            raise ValueError(
                "These sums belong to no rows. Were others forgotten than added, or rows so large "
                "that the rest was lost to rounding? Fit afresh."
            ) from None


def summed(job: Job, data: Dataset, features: FeatureMap, by_class: bool) -> ProximalSums:
    """Sum the rows in one pass. Classes without weight are left out."""
    require_room(job.memory, features.size, 1)
    each, merge = (partial(step, job.memory, features) for step in (_sum_block, _merge))
    with job.stage("sums", data.n_rows or 0):
        job.count_pass()
        moments = fold(job.engine, data, "sums", partial(each, by_class), merge)
    return moments.among(moments.sums[:, -1] > 0)


def require_room(memory: MemoryPlan, size: int, n_grams: int) -> None:
    what = f"A proximal SVM on {size:,} features"
    needed = n_grams * pass_bytes(size + 1, memory.slots)
    memory.require_solver(needed, what, "use fewer features or centres, or LinearSVC")


def _sum_block(
    memory: MemoryPlan, features: FeatureMap, by_class: bool, block: Block
) -> ProximalSums:
    labels, codes = factorise(block)
    given = checked_weights(block) if len(block.weight) else None
    count, X = len(labels) if by_class else 1, block.X
    require_room(memory, features.size, count)
    if X.shape[1] > features.width:
        raise ValueError(
            f"{block.origin} has {X.shape[1]:,} features, but the model's first rows fixed their "
            f"number at {features.width:,}."
        )
    sums = np.zeros((len(labels), features.size + 1))
    grams = [OuterProducts(features.size + 1) for _ in range(count)]
    for rows, chunk in features.chunks(X):
        run = slice(rows[0], rows[-1] + 1)
        weights = np.ones(len(rows)) if given is None else given[run]
        add_each(chunk, 1.0, weights, codes[run], sums)
        for code, gram in enumerate(grams):
            gram.add(chunk, 1.0, weights * (codes[run] == code) if by_class else weights)
    return ProximalSums(labels, sums, np.triu([gram.upper for gram in grams]), by_class)


def _merge(memory: MemoryPlan, features: FeatureMap, parts: Sequence[ProximalSums]) -> ProximalSums:
    merged = ProximalSums.merge(parts)
    require_room(memory, features.size, len(merged.grams))
    return merged
