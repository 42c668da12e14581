"""Working sets of rows that lie close together.

Under a Gaussian kernel a free multiplier is tied mostly to its neighbours. When there are more than
a set can hold, scattered violators are each corrected alone, and their neighbours then undo it.
"""

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.steps import Steps, Survey, Variables

FEWEST_SCATTERED = 64  # violators from anywhere, through which places trade their sums
_TIED = 1e-6  # the least kernel value of a neighbour


def with_neighbours(
    gram: Gram, steps: Steps, variables: Variables, survey: Survey, size: int
) -> tuple[Array, int]:
    """The survey's violators and the contenders nearest the worst; and the next set's violators."""
    scattered, centre, band = survey.working, survey.centre, 0.1 * (survey.top - survey.bottom)
    coef, residual, lower, upper = variables.take(scattered)
    violation = abs(residual - centre) * np.where(residual > centre, coef < upper, coef > lower)
    closeness = gram.product(
        scattered[violation == violation.max()][:1], gram.device.put(np.ones(1))
    )
    closeness[scattered] = 0
    contending = steps.contenders(variables, centre - band, centre + band)
    near, room = np.flatnonzero(contending & (closeness > _TIED)), size - len(scattered)
    count = min(max(FEWEST_SCATTERED, size - len(near)), size // 2)
    if len(near) > room:
        near = near[np.argpartition(-closeness[near], room)[:room]]
    return np.concatenate([scattered, near]), count
