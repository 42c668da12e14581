"""Rounds of working-set SMO, with shrinking, at one precision."""

import math
import time
from dataclasses import dataclass, field

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.runtime.threads import check_stop
from reduce_svm.solver import growth, strategies
from reduce_svm.solver.active_set import newton_moves
from reduce_svm.solver.cache import CachedGram
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.limits import Limits
from reduce_svm.solver.steps import DualSurvey, Steps, Variables
from reduce_svm.solver.working_sets import WorkingSets

_LEAST_ROOM = 32 << 20  # bytes for a set's kernel values, from the share that passes leave idle
_STEPS_A_ROW = 20  # of a working set, in one round
_LEAST_WIDTH = 0.05  # of a band that is to last
_LAST_PATIENCE = 100_000  # steps
_INNER_TOL = 0.9  # of tol, so that a set's rounding leaves the true gap below it


@dataclass
class _Course:
    """The progress of one call of `Descent.run`."""

    tol: float
    steps_at_best: int
    best: float = math.inf  # the gap, when it last halved
    steps_limit: float = math.inf  # the count of steps at which the last round's SMO had to stop


@dataclass
class Descent:
    """Lowers the KKT gap, and leaves the residuals in step with the multipliers.

    Attributes
    ----------
    rounding : float
        It stops early once the gap is below this, times the norm of the multipliers.
    patience : float
        SMO steps that may pass without the gap halving, before it gives up as `stalled`.
    may_drop : bool
        Whether rows far from the margin may be dropped for good. Their bounds then close on their
        multipliers, and their residuals fall out of step.
    resolution : float
        Below this gap, times the norm, a multiplier's last digit matters, and it gives up sooner.
    """

    steps: Steps
    rounding: float
    patience: float
    limits: Limits
    may_drop: bool = False
    resolution: float = 0.0
    stalled: bool = False
    _set_aside: list[tuple[Array, Array]] = field(default_factory=list)  # by each shrinking
    _dropped_support: int = 0

    def run(self, gram: Gram, variables: Variables, tol: float, shrunk: bool = False) -> None:
        """Reach a gap of `tol`. `shrunk` says that a shrinking has already lowered it."""
        steps, course = self.steps, _Course(tol, self.steps.taken)
        room = max(self.limits.cache_bytes, _LEAST_ROOM)
        if steps.grows_sets and gram.bare and len(gram) > strategies.SMALLEST_SET:
            most = min(strategies.LARGEST_SET, growth.largest_set(gram, room))
            if strategies.growing_set(gram, steps.survey(variables).n_free, most):
                steps.taken += growth.grow(gram, variables, tol, self.rounding, most, self.limits)
        sets, rounds = WorkingSets(gram, steps), 0
        while not self._ends(variables, survey := sets.survey(variables), course):
            if len(gram) <= sets.size or strategies.one_tile(gram, survey.n_free, room):
                self._run_on_one_tile(gram, variables, course, survey)
                return
            cached = isinstance(gram, CachedGram)
            if not cached and strategies.cached_rows(gram, survey.n_free, self.limits.cache_bytes):
                gram, cached = CachedGram(gram, self.limits.cache_bytes, variables.free()), True
            due = rounds % steps.shrink_period == 0 and not cached
            if due and shrunk and self._drop(gram, variables, survey, tol):
                return
            if due and self._shrink(gram, variables, survey, tol, shrunk):
                sets.forget()
                rounds, shrunk, course.steps_limit = 0, True, math.inf
                continue
            rows, reduction = sets.choose(variables, survey)
            moves = self._newton(gram, rows, variables, survey, course)
            moves = moves or self._smo(gram.square(rows), rows, variables, reduction, course)
            variables.residual[:] -= gram.product(*moves)
            sets.note_moved(len(moves[0]))
            rounds += 1

    def _smo(
        self, square: Array, rows: Array, variables: Variables, reduction: float, course: _Course
    ) -> tuple[Array, Array]:
        most = _STEPS_A_ROW * max(len(rows), strategies.SMALLEST_SET)
        course.steps_limit = self.steps.taken + most
        return self.steps.optimise(
            square, rows, variables, _INNER_TOL * course.tol, reduction, most
        )

    def _newton(
        self, gram: Gram, rows: Array, variables: Variables, survey: DualSurvey, course: _Course
    ) -> tuple[Array, Array] | None:
        """The rows that Newton steps changed and their changes, or None if SMO should run."""
        if not strategies.newton_steps(gram, self.steps.taken >= course.steps_limit):
            return None
        course.steps_limit = math.inf
        moves = newton_moves(gram, variables, rows, survey.bias, self.steps.step == "nu")
        return moves if len(moves[0]) else None

    def _ends(self, variables: Variables, survey: DualSurvey, course: _Course) -> bool:
        """Report a round's survey, and say whether it is the last."""
        check_stop()
        gap, taken, progress = survey.gap, self.steps.taken, self.limits.progress
        self.stalled |= self.steps.stuck
        if progress and time.monotonic() > progress.due:
            coefs = [variables.coef, *(coef[rows] for coef, rows in self._set_aside)]
            progress.report(gap, self._dropped_support + sum(map(np.count_nonzero, coefs)))
        halted = self.stalled or (taken > 0 and self.limits.overdue)
        if halted or gap <= max(course.tol, self.rounding * survey.norm):
            return True
        if gap < course.best / 2:
            course.best, course.steps_at_best = gap, taken
        patience = _LAST_PATIENCE if gap < self.resolution * survey.norm else self.patience
        self.stalled = not math.isfinite(gap) or taken - course.steps_at_best > patience
        return False

    def _run_on_one_tile(
        self, gram: Gram, variables: Variables, course: _Course, survey: DualSurvey
    ) -> None:
        """For a problem whose whole tile is computed once."""
        steps, rows, square = self.steps, gram.device.arange(len(gram)), None
        while not self._ends(variables, survey, course):
            square = gram.square(rows) if square is None else square
            moves = self._newton(gram, rows, variables, survey, course)
            moves = moves or self._smo(square, rows, variables, 1e-4, course)
            variables.residual[:] -= steps.sum_rows(square, *moves)[: len(gram)]
            survey = steps.survey(variables)

    def _drop(self, gram: Gram, variables: Variables, survey: DualSurvey, tol: float) -> bool:
        """Finish on the rows near the margin, if that spares many. Returns whether it did."""
        if self._set_aside or not self.may_drop:
            return False
        width = max(2 * _LEAST_WIDTH, strategies.band_for(gram).dropped * survey.gap)
        near = self.steps.contenders(variables, survey.bias - width, survey.bias + width)
        kept, dropped = np.flatnonzero(near), np.flatnonzero(~near)
        if not strategies.dropping(gram, len(kept)):
            return False
        variables.lower[dropped] = variables.upper[dropped] = coef = variables.coef[dropped]
        self._dropped_support += int(np.count_nonzero(coef))
        part = variables.take(kept)
        self.run(gram.take(kept), part, tol, shrunk=True)
        for whole, own in zip(variables, part, strict=True):
            whole[kept] = own
        return True

    def _shrink(
        self, gram: Gram, variables: Variables, survey: DualSurvey, tol: float, again: bool
    ) -> bool:
        """Work on the rows near the margin alone, if they are few. Returns whether any moved.

        One sum then updates the other rows. Those are many at the outermost level, which therefore
        takes a wider band once the gap is small, and solves it to the end.
        """
        gap, outermost, band = survey.gap, not self._set_aside, strategies.band_for(gram)
        if outermost and gap < band.settling:
            width, goal = max(_LEAST_WIDTH, band.settled * gap), 0.0
        else:
            width = gap * (band.first if outermost and not again else band.later)
            goal = gap * band.left
        active = self.steps.contenders(variables, survey.bias - width, survey.bias + width)
        if not strategies.shrinking(gram, int(np.count_nonzero(active))):
            return False
        return self.run_part(gram, variables, active, max(tol, goal))

    def run_part(
        self, gram: Gram, variables: Variables, active: Array, tol: float, precise: bool = False
    ) -> bool:
        """`run` on the active rows, in float64 if `precise`. Returns whether any moved."""
        inside, outside = np.flatnonzero(active), np.flatnonzero(~active)
        part, own = variables.take(inside), gram.take(inside)
        self._set_aside.append((variables.coef, outside))
        self.run(own.to_float64() if precise else own, part, tol)
        self._set_aside.pop()
        changes = part.coef - variables.coef[inside]
        if not len(moved := np.flatnonzero(changes)):
            return False
        variables.coef[inside], variables.residual[inside] = part.coef, part.residual
        if len(outside):
            variables.residual[outside] -= gram.product(inside[moved], changes[moved], outside)
        return True
