"""The rows that a machine holds, and their weights."""

from dataclasses import dataclass

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.machines.sphere.matrix import SphereGram


@dataclass
class Core:
    """Sorted `rows` of a pair of classes, and their part of Q.

    The weights are kept as `coef` = alpha / W, so that `margin` = g / W is y f(x) plus the row's
    slack, and is 1 on every support vector at the optimum.
    """

    rows: Array
    gram: SphereGram
    coef: Array
    margin: Array

    @property
    def W(self) -> float:
        return 1 / float(self.coef.sum())

    def rescale(self) -> bool:
        """Divide by the new W after a move. False if rounding has swallowed W."""
        squared_norm = float((self.coef * self.margin).sum())
        if not 0 < squared_norm < np.inf:
            return False
        factor = self.coef.sum() / squared_norm
        self.coef, self.margin = factor * self.coef, factor * self.margin
        return True
