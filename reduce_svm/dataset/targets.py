"""Rows without classes: a regression's, or those that have no labels at all."""

from dataclasses import replace

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.numeric import locate


def real_targets(block: Block) -> Array:
    """The block's `y` as finite float64."""
    try:
        if block.y.dtype.kind in "cmM":
            raise TypeError(f"they have the type {block.y.dtype}")
        targets = block.y.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The targets of a regression must be real numbers: {error}.") from error
    if len(bad := np.flatnonzero(~np.isfinite(targets))):
        what = "NaN" if np.isnan(targets[bad[0]]) else "infinity"
        raise ValueError(f"Input y contains {what}, in {locate(block, bad[0])}.")
    return targets


def with_targets(data: Dataset) -> Dataset:
    """All rows in class 0, with their `y` moved to `target`."""
    return data.map(_move_targets)


def without_labels(data: Dataset) -> Dataset:
    """All rows in class 0, whether or not they had a label."""
    return replace(data.map(as_one_class), labelled=True, n_unlabelled=0)


def as_one_class(block: Block) -> Block:
    return replace(block, y=np.zeros(len(block), np.intp))


def _move_targets(block: Block) -> Block:
    return replace(as_one_class(block), target=real_targets(block))
