"""Rounds of working-set SMO, with shrinking, at one precision."""

import math
import time
from dataclasses import dataclass, field

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.runtime.threads import check_stop
from reduce_svm.solver.cache import CachedGram, is_dear, square_bytes
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.growth import grow, rows_within
from reduce_svm.solver.neighbourhood import FEWEST_SCATTERED, with_neighbours
from reduce_svm.solver.pulse import Pulse
from reduce_svm.solver.steps import Steps, Variables

_SMALLEST_SET, _LARGEST_SET = 256, 1024
_LARGEST_WHOLE = 3000  # within the positions that a tagged vector, or a block of threads, can hold
_CHEAP_TILE = 6e7  # multiply-adds that cost less than a few rounds' bookkeeping
_LARGEST_DEAR_GROWTH = 10_000  # rows, up to which keeping whole kernel rows beats shrinking
_LEAST_ROOM = 32 << 20  # bytes for a set's kernel values, from the share that passes leave idle
_SHRINK_BELOW = 0.7  # of the rows
# The gap from which rows far from the margin rarely come back, and the share of it that is near.
_BAND, _DEAR_BAND = (1.0, 0.3), (5.0, 0.1)


@dataclass
class Descent:
    """Lowers the KKT gap, and leaves the residuals in step with the multipliers.

    Attributes
    ----------
    rounding : float
        It stops early once the gap is below this, times the norm of the multipliers.
    patience : float
        SMO steps that may pass without the gap halving, before it gives up as `stalled`.
    deadline : float
        On the clock `time.monotonic`.
    """

    steps: Steps
    rounding: float
    patience: float
    deadline: float
    cache_bytes: float
    pulse: Pulse | None = None
    stalled: bool = False
    _set_aside: list[tuple[Array, Array]] = field(default_factory=list)  # by each shrinking

    @property
    def halted(self) -> bool:
        return self.stalled or (self.steps.taken > 0 and time.monotonic() > self.deadline)

    def run(self, gram: Gram, variables: Variables, tol: float, outermost: bool = True) -> None:
        steps, n = self.steps, len(gram)
        dear = steps.keeps_rows and is_dear(gram)
        # Where kernel values are dear, a set holds few more rows than are likely to move.
        size = _SMALLEST_SET if dear else _LARGEST_SET
        working, square = gram.index[:0], None
        best, steps_at_best, rounds = math.inf, steps.taken, 0
        scattered = 0  # how many of a set's rows come from anywhere, if the others are neighbours
        if steps.grows_sets and gram.bare and (most_rows := self._rows_to_grow(gram, variables)):
            steps.taken += grow(gram, variables, tol, self.rounding, most_rows, self.deadline)
        while True:
            check_stop()
            whole = square is not None or n <= size
            previous = working[:0] if scattered else working
            survey = steps.survey(variables, previous, 0 if whole else scattered or size)
            top, bottom, centre, norm, n_free, working = survey
            gap = top - bottom
            self.stalled |= steps.stuck
            if self.pulse and time.monotonic() > self.pulse.due:
                coefs = [variables.coef, *(coef[rows] for coef, rows in self._set_aside)]
                self.pulse.beat(gap, sum(map(np.count_nonzero, coefs)))
            if self.halted or gap <= max(tol, self.rounding * norm):
                return
            if gap < best / 2:
                best, steps_at_best = gap, steps.taken
            self.stalled = not math.isfinite(gap) or steps.taken - steps_at_best > self.patience

            if whole or _suits_one_set(gram, n_free, self.cache_bytes):
                working = gram.device.arange(n)
                square = gram.square(working) if square is None else square
                moves = steps.optimise(square, working, variables, 0.9 * tol, 1e-4, 100_000)
                variables.residual[:] -= steps.sum_rows(square, *moves)[:n]
                continue
            if not isinstance(gram, CachedGram):
                centre = centre if n_free else (top + bottom) / 2
                due = rounds % steps.shrink_period == 0
                if due and self._shrink(gram, variables, centre, gap, tol, outermost):
                    working, rounds = working[:0], 0
                    continue
                gram = CachedGram(gram) if dear and square_bytes(gram) <= self.cache_bytes else gram
            local = gram.bare and gram.points.space.kernel.name == "rbf"
            crowded = n_free > size and local and not dear
            if crowded and scattered:
                working, scattered = with_neighbours(gram, steps, variables, survey, size)
            else:
                scattered = FEWEST_SCATTERED * crowded
            tile, limits = gram.square(working), (0.9 * tol, 0.02 if crowded else 0.1, 20 * size)
            changed, changes = steps.optimise(tile, working, variables, *limits)
            variables.residual[:] -= gram.product(changed, changes)
            size = min(max(_SMALLEST_SET, 5 * len(changed) // 2), _LARGEST_SET) if dear else size
            rounds += 1

    def _rows_to_grow(self, gram: Gram, variables: Variables) -> int:
        """The most that a growing set may hold, or 0 if other sets would do better."""
        n, most = len(gram), min(len(gram), _LARGEST_WHOLE)
        if n <= _SMALLEST_SET or n > (_LARGEST_DEAR_GROWTH if is_dear(gram) else most):
            return 0
        most = min(most, rows_within(gram, max(self.cache_bytes, _LEAST_ROOM)))
        return most * (4 * self.steps.survey(variables).n_free < most)

    def _shrink(
        self,
        gram: Gram,
        variables: Variables,
        centre: float,
        gap: float,
        tol: float,
        outermost: bool,
    ) -> bool:
        """Work on the rows near the margin alone, if they are few, and say whether that moved any.

        One sum then updates the other rows. Those are many at the outermost level, which therefore
        takes a wider band, and solves it to the end.
        """
        settling, share = _DEAR_BAND if self.steps.keeps_rows and is_dear(gram) else _BAND
        settled = outermost and gap < settling
        width, goal = (max(0.05, share * gap), 0.0) if settled else (0.03 * gap, 0.1 * gap)
        active = self.steps.contenders(variables, centre - width, centre + width)
        if int(np.count_nonzero(active)) > _SHRINK_BELOW * len(gram):
            return False
        return self.run_part(gram, variables, active, max(tol, goal))

    def run_part(
        self, gram: Gram, variables: Variables, active: Array, tol: float, precise: bool = False
    ) -> bool:
        """`run` on the active rows, in float64 if `precise`. Says whether that moved any."""
        inside, outside = np.flatnonzero(active), np.flatnonzero(~active)
        part, own = variables.take(inside), gram.take(inside)
        self._set_aside.append((variables.coef, outside))
        self.run(own.to_float64() if precise else own, part, tol, outermost=False)
        self._set_aside.pop()
        changes = part.coef - variables.coef[inside]
        if not len(moved := np.flatnonzero(changes)):
            return False
        variables.coef[inside], variables.residual[inside] = part.coef, part.residual
        if len(outside):
            variables.residual[outside] -= gram.product(inside[moved], changes[moved], outside)
        return True


def _suits_one_set(gram: Gram, n_free: float, cache_bytes: float) -> bool:
    """Whether one tile of all rows, computed once, beats working sets."""
    n = len(gram)
    if not gram.points.space.on_card and square_bytes(gram) > max(cache_bytes, _LEAST_ROOM):
        return False
    return n <= _LARGEST_WHOLE and (n * n * gram.points.cost <= _CHEAP_TILE or 4 * n_free > n)
