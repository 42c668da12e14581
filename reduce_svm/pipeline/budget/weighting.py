"""Keeps a few enormous weights from spoiling a budget fit.

A row that outweighs all ordinary rows together is fitted first already. More weight hardly moves
the optimum, but drowns the other rows in rounding, and makes a corner too sharp for Newton's steps.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reduce_svm.dataset.block import Block
from reduce_svm.selection.source import Source
from reduce_svm.solver.gram import Gram

_FEW = 4  # rows for each centre
_SPAN = 10  # the heaviest row keeps this many times the dominant weight
_FIRM_BOUND = 1e4  # C x weight x the kernel's largest value, from which the norm hardly resists


@dataclass(frozen=True)
class Weighting:
    """Weights above `dominant` are multiplied by `scale`, but stay at least `dominant`.

    Only a few rows for each centre are heavier than `usual`.
    """

    usual: float
    dominant: float
    scale: float = 1.0

    @classmethod
    def of(cls, source: Source, centres: Block) -> Self:
        problem, share = source.problem, max(0.5, 1 - _FEW * len(centres) / source.n_rows)
        usual = float(np.quantile(source.draw(source.size).weight, share, method="lower"))
        if problem.total:  # the weights set the scale of a one-class model
            return cls(usual, math.inf)
        stiffness = max(problem.C * Gram.of(problem.kernel, centres.X).ceiling, 1e-100)
        return cls(usual, max(source.n_rows * usual, _FIRM_BOUND / stiffness))

    def allowing(self, heaviest: float) -> Self:
        return replace(self, scale=min(self.scale, _SPAN * self.dominant / heaviest))

    def applied(self, block: Block) -> Block:
        weight = np.maximum(np.minimum(block.weight, self.dominant), self.scale * block.weight)
        return replace(block, weight=weight)
