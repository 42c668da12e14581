"""The solver's steps under a second constraint: each class keeps the sum that it starts with.

That constraint's multiplier adds to the residuals of one class and takes from the other's. With
it added, the solver sees an ordinary problem whose margin is no longer fixed at 1.
"""

import math
from typing import Any

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.solver.steps import DualSurvey, Steps, Variables


def margin_excess(steps: Steps, variables: Variables) -> float:
    """How far the margin lies beyond the targets."""
    coef, residual, lower, upper = variables
    centres = []
    for side in (upper > 0, upper <= 0):
        bounds = np.where(side, lower, coef), np.where(side, upper, coef)
        ends = list(filter(math.isfinite, steps.extremes(Variables(coef, residual, *bounds))))
        centres.append(sum(ends) / len(ends) if ends else math.nan)
    excess = (centres[1] - centres[0]) / 2
    return 0.0 if math.isnan(excess) else excess  # a shrunk problem may hold one class


class NuSteps:
    """Wraps a device's steps, whose inner step must be "nu"."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps

    def __getattr__(self, name: str) -> Any:
        return getattr(self._steps, name)

    def _levelled(self, variables: Variables) -> Variables:
        excess = margin_excess(self._steps, variables)
        shifts = np.where(variables.upper > 0, excess, -excess)
        return variables._replace(residual=variables.residual + shifts)

    def survey(self, variables: Variables, previous: Any = None, size: int = 0) -> DualSurvey:
        return self._steps.survey(self._levelled(variables), previous, size)

    def extremes(self, variables: Variables) -> tuple[float, float]:
        return self._steps.extremes(self._levelled(variables))

    def contenders(self, variables: Variables, low: float, high: float) -> Array:
        return self._steps.contenders(self._levelled(variables), low, high)

    def optimise(
        self, square: Any, rows: Any, variables: Variables, tol: float, reduction: float, most: int
    ) -> tuple[Array, Array]:
        return self._steps.optimise(square, rows, self._levelled(variables), tol, reduction, most)
