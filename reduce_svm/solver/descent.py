"""Rounds of working-set SMO, with shrinking, at one precision."""

import math
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.runtime.threads import check_stop
from reduce_svm.solver.active_set import newton_moves
from reduce_svm.solver.cache import CachedGram, cached_if_it_fits, is_expensive, rows_to_keep
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.growth import grow, rows_within
from reduce_svm.solver.limits import Limits
from reduce_svm.solver.steps import Steps, Survey, Variables
from reduce_svm.solver.working_sets import SMALLEST_SET, WorkingSets

_LARGEST_WHOLE = 3000  # within the positions that a tagged vector, or a block of threads, can hold
_CHEAP_TILE = 6e7  # multiply-adds that cost less than a few rounds' bookkeeping
_LARGEST_EXPENSIVE_GROWTH = 10_000  # rows, up to which keeping whole kernel rows beats shrinking
_LEAST_ROOM = 32 << 20  # bytes for a set's kernel values, from the share that passes leave idle
_STEPS_A_ROW = 20  # of a working set, in one round
_LEAST_WIDTH = 0.05  # of a band that is to last
_MOST_KEPT = 0.8  # the share of the rows up to which dropping the others pays
_INNER_TOL = 0.9  # of tol, so that a set's rounding leaves the true gap below it


class _Band(NamedTuple):
    """How near the margin a row must lie to stay in a shrunk problem, as shares of the gap.

    From the gap `settling` on, other rows rarely come back. Shrinking pays if at most the share
    `most` of the rows stay. Before `settling`, their solve may leave the share `left` of the gap.
    Rows beyond `dropped` hardly ever come back.
    """

    first: float
    later: float
    settled: float
    settling: float
    most: float
    left: float
    dropped: float


_BAND = _Band(first=0.03, later=0.03, settled=0.3, settling=1.0, most=0.75, left=0.1, dropped=0.8)
_EXPENSIVE_BAND = _BAND._replace(first=0.0, settled=0.15, settling=5.0, most=0.55, dropped=0.15)
_GRID_BAND = _BAND._replace(first=0.1, later=0.1, most=0.3, left=0.15)  # further rows cost little


def _band_for(gram: Gram) -> _Band:
    gridded = gram.points.space.gridded and not gram.points.space.local
    return _EXPENSIVE_BAND if is_expensive(gram) else _GRID_BAND if gridded else _BAND


@dataclass
class _Course:
    """One problem's way to its `tol`. Its gap last halved, to `best`, at `steps_at_best`.

    Should the last round's SMO run to its limit, the steps will have reached `crawls_at`.
    """

    tol: float
    steps_at_best: int
    best: float = math.inf
    crawls_at: float = math.inf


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
    """

    steps: Steps
    rounding: float
    patience: float
    limits: Limits
    may_drop: bool = False
    stalled: bool = False
    _set_aside: list[tuple[Array, Array]] = field(default_factory=list)  # by each shrinking
    _dropped_support: int = 0

    def run(self, gram: Gram, variables: Variables, tol: float, shrunk: bool = False) -> None:
        steps, course, expensive = self.steps, _Course(tol, self.steps.taken), is_expensive(gram)
        if most_rows := self._rows_to_grow(gram, variables):
            steps.taken += grow(gram, variables, tol, self.rounding, most_rows, self.limits)
        sets, rounds = WorkingSets(gram, steps, expensive), 0
        while not self._ends(variables, survey := sets.survey(variables), course):
            if len(gram) <= sets.size or self._suits_one_set(gram, survey):
                self._run_on_one_set(gram, variables, course, survey)
                return
            if expensive and not isinstance(gram, CachedGram):
                gram = cached_if_it_fits(gram, variables.free(), self.limits.cache_bytes)
            due = rounds % steps.shrink_period == 0 and not isinstance(gram, CachedGram)
            if due and shrunk and self._drop(gram, variables, survey, tol):
                return
            if due and self._shrink(gram, variables, survey, tol, shrunk):
                sets.forget()
                rounds, shrunk, course.crawls_at = 0, True, math.inf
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
        most = _STEPS_A_ROW * max(len(rows), SMALLEST_SET)
        course.crawls_at = self.steps.taken + most
        return self.steps.optimise(
            square, rows, variables, _INNER_TOL * course.tol, reduction, most
        )

    def _newton(
        self, gram: Gram, rows: Array, variables: Variables, survey: Survey, course: _Course
    ) -> tuple[Array, Array] | None:
        """Its moves, if SMO has just crawled and there are any."""
        if self.steps.taken < course.crawls_at:
            return None
        course.crawls_at = math.inf
        moves = newton_moves(gram, variables, rows, survey.bias, self.steps.step == "nu")
        return moves if len(moves[0]) else None

    def _ends(self, variables: Variables, survey: Survey, course: _Course) -> bool:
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
        self.stalled = not math.isfinite(gap) or taken - course.steps_at_best > self.patience
        return False

    def _rows_to_grow(self, gram: Gram, variables: Variables) -> int:
        """The most that a growing set may hold, or 0 if other sets would do better."""
        n, most = len(gram), min(len(gram), _LARGEST_WHOLE)
        suited = SMALLEST_SET < n <= (_LARGEST_EXPENSIVE_GROWTH if is_expensive(gram) else most)
        if not (suited and self.steps.grows_sets and gram.bare):
            return 0
        most = min(most, rows_within(gram, max(self.limits.cache_bytes, _LEAST_ROOM)))
        return most * (4 * self.steps.survey(variables).n_free < most)

    def _suits_one_set(self, gram: Gram, survey: Survey) -> bool:
        """Whether one tile of all rows, computed once, beats working sets."""
        n, room = len(gram), max(self.limits.cache_bytes, _LEAST_ROOM)
        if n > _LARGEST_WHOLE or (rows_to_keep(gram, room) < n and not gram.points.space.on_gpu):
            return False
        return n * n * gram.points.cost <= _CHEAP_TILE or 4 * survey.n_free > n

    def _run_on_one_set(
        self, gram: Gram, variables: Variables, course: _Course, survey: Survey
    ) -> None:
        steps, rows, square = self.steps, gram.device.arange(len(gram)), None
        while not self._ends(variables, survey, course):
            square = gram.square(rows) if square is None else square
            moves = self._newton(gram, rows, variables, survey, course)
            moves = moves or self._smo(square, rows, variables, 1e-4, course)
            variables.residual[:] -= steps.sum_rows(square, *moves)[: len(gram)]
            survey = steps.survey(variables)

    def _drop(self, gram: Gram, variables: Variables, survey: Survey, tol: float) -> bool:
        """Finish on the rows that could still come to matter, if that spares many. Says whether."""
        if self._set_aside or not self.may_drop:
            return False
        width = max(2 * _LEAST_WIDTH, _band_for(gram).dropped * survey.gap)
        near = self.steps.contenders(variables, survey.bias - width, survey.bias + width)
        kept, dropped = np.flatnonzero(near), np.flatnonzero(~near)
        if len(kept) > _MOST_KEPT * len(gram):
            return False
        variables.lower[dropped] = variables.upper[dropped] = coef = variables.coef[dropped]
        self._dropped_support += int(np.count_nonzero(coef))
        part = variables.take(kept)
        self.run(gram.take(kept), part, tol, shrunk=True)
        for whole, own in zip(variables, part, strict=True):
            whole[kept] = own
        return True

    def _shrink(
        self, gram: Gram, variables: Variables, survey: Survey, tol: float, again: bool
    ) -> bool:
        """Work on the rows near the margin alone, if they are few, and say whether that moved any.

        One sum then updates the other rows. Those are many at the outermost level, which therefore
        takes a wider band once the gap is small, and solves it to the end.
        """
        gap, outermost, band = survey.gap, not self._set_aside, _band_for(gram)
        if outermost and gap < band.settling:
            width, goal = max(_LEAST_WIDTH, band.settled * gap), 0.0
        else:
            width, goal = (
                gap * (band.first if outermost and not again else band.later),
                gap * band.left,
            )
        active = self.steps.contenders(variables, survey.bias - width, survey.bias + width)
        if int(np.count_nonzero(active)) > band.most * len(gram):
            return False
        return self.run_part(gram, variables, active, max(tol, goal))

    def run_part(
        self, gram: Gram, variables: Variables, active: Array, tol: float, precise: bool = False
    ) -> bool:
        """`run` on the active rows, in float64 if `precise`. Says whether that moved any."""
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
