"""Recovery of a band around the margin."""

from functools import partial
from numbers import Real

from reduce_svm.arrays import Array
from reduce_svm.checks import refuse
from reduce_svm.dataset.block import Block
from reduce_svm.selection.recovery import FirstStage, Found, Recovery, search_wanted
from reduce_svm.selection.source import Source
from reduce_svm.solver.model import PairwiseModel


class MarginRecovery(Recovery):
    """The rows with y f(x) <= `margin` under stage 1's decision function f.

    Parameters
    ----------
    margin : float, default=2.0
        At least 1, where the support vectors lie. A narrow band misses rows that stage 1 misjudged.
    """

    def __init__(self, margin: float = 2.0) -> None:
        self.margin = margin

    def check_parameters(self) -> None:
        if not (isinstance(self.margin, Real) and self.margin >= 1):
            raise refuse("margin", self.margin, "a number from 1")

    def recover(self, source: Source, first: FirstStage, limit: int) -> Found:
        return search_wanted(source, partial(_within, first.model, self.margin), limit)


def _within(model: PairwiseModel, margin: float, block: Block) -> Array:
    return model.margins(block) <= margin
