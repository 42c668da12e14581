"""One array of every row's result."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.passes import map_pieces, stream


def stacked(
    engine: Engine, data: Dataset, name: str, function: Callable[[Block], Array], empty: Array
) -> Array:
    """All blocks' results, of shape (n, ...), for local rows. `empty` has the shape (0, ...)."""
    if empty.ndim == 1:
        return np.concatenate(list(stream(engine, data, name, function)))
    # Wide results may dwarf the rows, so each goes straight to its place.
    out = np.empty((data.n_rows or 0, *empty.shape[1:]), empty.dtype)
    map_pieces(engine, data, name, partial(_fill, out, function))
    return out


def _fill(out: Array, function: Callable[[Block], Array], blocks: Iterator[Block]) -> None:
    for block in blocks:
        out[block.rows[0] : block.rows[-1] + 1] = function(block)
