"""Recovery by reopening clusters, after Cervantes, Li, Yu and Li (2008)."""

from functools import partial

import numpy as np

from reduce_svm.arrays import Array, Matrix, take_rows
from reduce_svm.dataset.block import Block
from reduce_svm.execution.steps import Pass
from reduce_svm.kernels.neighbours import nearest_centre
from reduce_svm.selection.recovery import FirstStage, Found, Recovery, search_wanted
from reduce_svm.selection.source import Source
from reduce_svm.solver.model import other_classes


class ClusterRecovery(Recovery):
    """The clusters of stage 1's support vectors, and clusters that mix classes.

    After a selector that makes no clusters, a row belongs to the nearest representative of its
    own class.
    """

    def recover(self, source: Source, first: FirstStage, limit: int) -> Pass[Found]:
        selection, codes = first.selection, first.selection.block.y
        if selection.seeds is None:
            wants = partial(_follow_own_class, selection.block, first.supports)
            return search_wanted(source, wants, limit)
        representative = np.full((selection.seeds.shape[0], len(source.counts)), -1)
        representative[selection.cluster, codes] = np.arange(len(codes))
        rivals = other_classes(len(source.counts))[codes]
        mixed = np.take_along_axis(representative[selection.cluster], rivals, axis=1) >= 0
        # The extra row serves -1: in a chain, a cluster may hold a class that it never saw.
        reopened = np.vstack([first.supports | mixed, np.ones(rivals.shape[1], bool)])
        wants = partial(_follow_cluster, selection.seeds, representative, reopened)
        return search_wanted(source, wants, limit)


def _follow_cluster(seeds: Matrix, representative: Array, reopened: Array, block: Block) -> Array:
    return reopened[representative[nearest_centre(block.X, seeds), block.y]]


def _follow_own_class(representatives: Block, supports: Array, block: Block) -> Array:
    wanted = np.empty((len(block), supports.shape[1]), bool)
    for code in np.unique(block.y):
        rows, own = np.flatnonzero(block.y == code), np.flatnonzero(representatives.y == code)
        nearest = nearest_centre(take_rows(block.X, rows), take_rows(representatives.X, own))
        wanted[rows] = supports[own[nearest]]
    return wanted
