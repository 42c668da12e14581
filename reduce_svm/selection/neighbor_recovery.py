"""Recovery of each support vector's nearest rows."""

import math
from functools import partial

import numpy as np

from reduce_svm.arrays import Matrix
from reduce_svm.checks import check_optional, check_whole
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.steps import Pass
from reduce_svm.kernels.neighbours import nearest_rows
from reduce_svm.selection.recovery import FirstStage, Found, Recovery
from reduce_svm.selection.shortlist import Shortlist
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
        check_optional(check_whole, "n_neighbors", self.n_neighbors)

    def recover(self, source: Source, first: FirstStage, limit: int) -> Pass[Found]:
        centres = first.model.support.X
        count = self.n_neighbors or math.ceil(3 * source.n_rows / len(first.selection.block))
        count = max(1, min(count, 4 * limit // centres.shape[0]))
        found = partial(_found, len(source.counts), source.seed, limit)
        return Pass("recover", source.data, partial(_link, centres, count), Shortlist.join, found)


def _found(n_classes: int, seed: int, limit: int, _: Engine, links: Shortlist) -> Found:
    member = np.ones((len(links.block), n_classes - 1), bool)
    return Found.join([Found(links.block, member, random_keys(seed, links.block.rows))], limit)


def _link(centres: Matrix, count: int, block: Block) -> Shortlist:
    centre, row, closeness = nearest_rows(block.X, centres, count)
    return Shortlist(block, row, centre, -closeness, count).shortened()
