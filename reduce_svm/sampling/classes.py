"""A surveyed set's classes, and its rows in their terms."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.sampling.survey import Survey, encoded, recode


@dataclass(frozen=True)
class Classes:
    """The `labels` that have any weight, with their class `weight` and their `counts` of rows.

    `data` and `sample` hold the rows of positive weight, with positions in `labels` as `y`, and
    with weights that include their class's.
    """

    labels: Array
    weight: Array
    counts: Array
    data: Dataset
    sample: Block

    @classmethod
    def of(cls, data: Dataset, found: Survey, class_weight: Any = None) -> Self:
        """`class_weight` is the estimator's parameter. Raises unless there are two classes."""
        weight = class_weights(class_weight, found.labels, found.counts)
        present = _present(found, weight)
        codes = np.cumsum(present) - 1
        return cls(
            found.labels[present],
            weight[present],
            found.weighted_counts[present],
            encoded(data, found.labels, codes, weight).widened(8 * len(found.labels)),  # margins
            recode(found.sample, found.sample.y, codes, weight),
        )


def class_weights(wanted: Any, labels: Array, counts: Array) -> Array:
    if wanted is None:
        return np.ones(len(labels))
    if isinstance(wanted, dict):
        weights = _listed_weights(wanted, labels.tolist())
    else:
        weights = compute_class_weight(wanted, classes=labels, y=labels, sample_weight=counts)
    if not ((weights >= 0) & (weights < np.inf)).all():
        raise ValueError(f"class_weight must be finite and not negative; got {weights}.")
    return weights


def _listed_weights(wanted: dict[Any, Any], labels: list[Any]) -> Array:
    """Not by scikit-learn, which looks up both "01" and "1" as the number 1."""
    if any(isinstance(label, str) for label in labels):
        wanted = {str(key): weight for key, weight in wanted.items()}
    unlisted = [label for label in labels if label not in wanted]
    if unlisted and wanted.keys() - set(labels):
        raise ValueError(f"The classes, {unlisted}, are not in class_weight, which names others.")
    return np.array([wanted.get(label, 1) for label in labels], np.float64)


def _present(found: Survey, class_weight: Array) -> Array:
    if not found.weighted_counts.any():
        raise ValueError("Every sample weight is zero; at least two classes need a positive one.")
    present = (found.weighted_counts > 0) & (class_weight > 0)
    if present.sum() < 2:
        which = "" if present.all() else " with a positive weight"
        raise ValueError(
            f"A classifier needs at least two classes, but y has {present.sum()} class{which}: "
            f"{found.labels[present].tolist()}."
        )
    return present


def stands_for(sample: Block, counts: Array) -> Array:
    """How many of its class's `counts` rows each sampled row stands for."""
    return counts[sample.y] / np.bincount(sample.y)[sample.y]


def standing_for_all(sample: Block, counts: Array) -> Block:
    """The sample, weighted to stand for all rows. `counts` (k,) has each class's rows."""
    return replace(sample, weight=sample.weight * stands_for(sample, counts))
