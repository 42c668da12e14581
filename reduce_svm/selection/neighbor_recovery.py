"""Recovery of each support vector's nearest rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from reduce_svm.arrays import Array, Matrix
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.kernels.neighbours import nearest_rows
from reduce_svm.selection.recovery import FirstStage, Found, Recovery
from reduce_svm.selection.selector import count_or
from reduce_svm.selection.source import Source


class NeighborRecovery(Recovery):
    """The source rows nearest to each of stage 1's support vectors, of any class.

    Parameters
    ----------
    n_neighbors : int, optional
        By default, three times the rows that a representative stands for.
    """

    def __init__(self, n_neighbors: int | None = None) -> None:
        self.n_neighbors = n_neighbors

    def check_parameters(self) -> None:
        count_or(self.n_neighbors, "n_neighbors", 1)

    def recover(self, source: Source, first: FirstStage, limit: int) -> Found:
        centres = first.model.support.X
        count = self.n_neighbors or math.ceil(3 * source.n_rows / len(first.selection.block))
        count = max(1, min(count, 4 * limit // centres.shape[0]))
        links = source.fold("recover", partial(_link, centres, count), partial(_merge, count))
        member = np.ones((len(links.block), len(source.counts) - 1), bool)
        found = Found(links.block, member, random_keys(source.seed, links.block.rows))
        return Found.join([found], limit)


@dataclass(frozen=True)
class _Links:
    """Row `position[i]` of the block is a neighbour of `centre[i]`."""

    block: Block
    centre: Array
    position: Array
    closeness: Array

    def nearest(self, count: int) -> "_Links":
        order = np.lexsort((self.position, -self.closeness, self.centre))
        centre = self.centre[order]
        order = order[np.arange(len(order)) - np.searchsorted(centre, centre) < count]
        kept, position = np.unique(self.position[order], return_inverse=True)
        return _Links(self.block.take(kept), self.centre[order], position, self.closeness[order])


def _link(centres: Matrix, count: int, block: Block) -> _Links:
    return _Links(block, *nearest_rows(block.X, centres, count)).nearest(count)


def _merge(count: int, parts: Sequence[_Links]) -> _Links:
    starts = np.cumsum([0, *(len(part.block) for part in parts)])
    return _Links(
        Block.join([part.block for part in parts]),
        np.concatenate([part.centre for part in parts]),
        np.concatenate([part.position + start for part, start in zip(parts, starts, strict=False)]),
        np.concatenate([part.closeness for part in parts]),
    ).nearest(count)
