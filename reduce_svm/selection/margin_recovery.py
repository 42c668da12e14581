"""Recovery of a band around the margin."""

from numbers import Real

from reduce_svm.arrays import Array, Matrix
from reduce_svm.checks import refuse
from reduce_svm.selection.recovery import Recovery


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

    def wants(self, X: Matrix, y: Array, margins: Array, support_vectors: Matrix) -> Array:
        return margins <= self.margin
