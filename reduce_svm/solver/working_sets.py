"""The rows that each round of a descent works on."""

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.solver import strategies
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.steps import DualSurvey, Steps, Variables
from reduce_svm.solver.strategies import SMALLEST_SET

FEWEST_SCATTERED = 64  # violators from anywhere, through which places trade their sums
_TIED = 1e-6  # the least kernel value of a neighbour


class WorkingSets:
    """Each set holds the worst violators, and either half of the last set or their neighbours.

    Where kernel values are expensive, a set holds few more rows than are likely to move.
    """

    def __init__(self, gram: Gram, steps: Steps) -> None:
        self._gram, self._steps, self._expensive = gram, steps, strategies.is_expensive(gram)
        self._last = gram.index[:0]
        self._scattered = 0  # how many rows come from anywhere, if the others are neighbours
        self.size = SMALLEST_SET if self._expensive else steps.largest_set

    def survey(self, variables: Variables) -> DualSurvey:
        if self._scattered:
            return self._steps.survey(variables, self._last[:0], self._scattered)
        return self._steps.survey(variables, self._last, self.size)

    def choose(self, variables: Variables, survey: DualSurvey) -> tuple[Array, float]:
        """The set that follows this survey, and the share of its gap that the round may leave."""
        crowded = strategies.neighbour_sets(self._gram, survey.n_free, self.size)
        if crowded and self._scattered:
            found = with_neighbours(self._gram, self._steps, variables, survey, self.size)
            self._last, self._scattered = found
        else:
            self._last, self._scattered = survey.working, FEWEST_SCATTERED * crowded
        # Cached kernel values are read fastest in order.
        rows = np.sort(self._last) if self._expensive else self._last
        return rows, 0.02 if crowded else 0.1

    def note_moved(self, count: int) -> None:
        if self._expensive:
            self.size = min(max(SMALLEST_SET, 5 * count // 2), self._steps.largest_set)

    def forget(self) -> None:
        self._last = self._last[:0]


def with_neighbours(
    gram: Gram, steps: Steps, variables: Variables, survey: DualSurvey, size: int
) -> tuple[Array, int]:
    """The survey's violators and the contenders nearest the worst; and the next set's violators.

    Under a Gaussian kernel a free multiplier is tied mostly to its neighbours. When there are more
    than a set can hold, scattered violators are each corrected alone, and their neighbours undo it.
    """
    scattered, centre, band = survey.working, survey.centre, 0.1 * survey.gap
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
