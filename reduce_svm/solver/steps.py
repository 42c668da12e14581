"""What the dual solver asks of a device besides kernel values, and how the CPU does it."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.solver import cache, isda, smo
from reduce_svm.solver.smo import Variables


class DualSurvey(NamedTuple):
    """The state of a descent between two rounds."""

    top: float  # the highest residual that can rise
    bottom: float  # the lowest that can fall
    centre: float  # the free variables' mean residual
    norm: float  # of `coef`
    n_free: float
    working: Any  # the rows of the next working set

    @property
    def gap(self) -> float:
        return self.top - self.bottom

    @property
    def bias(self) -> float:
        return self.centre if self.n_free else (self.top + self.bottom) / 2


class Steps(Protocol):
    """The steps of `smo.py` for one descent.

    Attributes
    ----------
    step : {"smo", "isda", "nu"}
    taken, stuck : int, bool
        The SMO steps so far, and whether the last `optimise` moved nothing. Both are sure to be
        current only after a `survey`.
    grows_sets : bool
        Whether the compiled descent of `growth.py` takes these steps.
    largest_set : int
        Rows in a working set.
    shrink_period : int
        Rounds from one attempt at shrinking to the next.
    """

    step: str
    taken: int
    stuck: bool
    grows_sets: bool
    largest_set: int
    shrink_period: int

    def survey(self, variables: Variables, previous: Any = None, size: int = 0) -> DualSurvey:
        """Chooses a set of at most `size` rows to follow `previous`, unless `size` is 0."""

    def extremes(self, variables: Variables) -> tuple[float, float]: ...

    def contenders(self, variables: Variables, low: float, high: float) -> Array:
        """A mask of the rows that can rise from above `low`, or fall from below `high`."""

    def optimise(
        self, square: Any, rows: Any, variables: Variables, tol: float, reduction: float, most: int
    ) -> tuple[Array, Array]:
        """As `smo.optimise`, without the count. The changes may be followed by zeros."""

    def sum_rows(self, square: Array, rows: Array, weights: Array) -> Array: ...


class HostSteps:
    largest_set = 1088  # whole vectors, but no power of two, whose rows would share cache sets
    shrink_period = 2
    taken, stuck = 0, False
    sum_rows = staticmethod(cache.sum_rows)

    def __init__(self, step: str = "smo") -> None:
        self.step, self.grows_sets = step, step == "smo"

    def survey(self, variables: Variables, previous: Any = None, size: int = 0) -> DualSurvey:
        if size:
            working, top, bottom = smo.choose_working_set(variables, previous, size)
        else:
            working, (top, bottom) = None, smo.extremes(variables)
        centre, norm, n_free = smo.free_summary(variables)
        return DualSurvey(top, bottom, centre, norm, n_free, working)

    def extremes(self, variables: Variables) -> tuple[float, float]:
        return smo.extremes(variables)

    def contenders(self, variables: Variables, low: float, high: float) -> Array:
        mask = np.empty(len(variables.coef), np.bool_)
        smo.mark_contenders(variables, low, high, mask)
        return mask

    def optimise(
        self, square: Any, rows: Any, variables: Variables, tol: float, reduction: float, most: int
    ) -> tuple[Array, Array]:
        arguments = (square, rows, variables, tol, reduction, most)
        if self.step == "isda":
            changed, changes, steps = isda.optimise(*arguments)
        else:
            changed, changes, steps = smo.optimise(*arguments, self.step == "nu")
        self.taken, self.stuck = self.taken + steps, not len(changed)
        return changed, changes
