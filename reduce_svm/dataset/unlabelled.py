"""Rows without a label. A reader masks their `y`, so that they keep their row numbers."""

from dataclasses import replace

import numpy as np

from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset


def labelled_rows(data: Dataset) -> Dataset:
    """The rows that can be learned from, or scored. Reads nothing."""
    if data.n_unlabelled == 0 or data.n_kept is not None:
        return data
    if data.n_rows is None or data.n_unlabelled is None:
        return data.map(only_labelled)
    if data.n_unlabelled == data.n_rows:
        raise ValueError(f"None of the {data.n_rows:,} rows has a label.")
    return replace(data.map(only_labelled), n_kept=data.n_rows - data.n_unlabelled)


def count_unlabelled(block: Block) -> int:
    return int(np.count_nonzero(np.ma.getmask(block.y)))


def only_labelled(block: Block) -> Block:
    if not np.ma.isMaskedArray(block.y):
        return block
    present = np.flatnonzero(~np.ma.getmaskarray(block.y))
    return replace(block, y=np.ma.getdata(block.y)).take(present)
