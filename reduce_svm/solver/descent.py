"""Rounds of working-set SMO, with shrinking, at one precision."""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.runtime.threads import check_stop
from reduce_svm.solver import smo
from reduce_svm.solver.cache import sum_rows
from reduce_svm.solver.gram import Gram

import os
P = dict(q=1024, q0=256, qk=3, red=0.1, theta=0.05, frac=0.7, sub=0.1, every=2, whole=2048, cheap=6e7, sub0=.1, wmin=0, far=0)
P.update(eval("dict(%s)" % os.environ.get("PP", "")))


class Variables(NamedTuple):
    """The arrays that the compiled steps take, in their order."""

    coef: Array
    residual: Array
    lower: Array
    upper: Array

    def take(self, rows: Array) -> "Variables":
        return Variables(*(array[rows] for array in self))

    def gap(self) -> float:
        top, bottom = smo.extremes(*self)
        return top - bottom

    def contenders(self, low: float, high: float) -> Array:
        mask = np.empty(len(self.coef), np.bool_)
        smo.mark_contenders(*self, low, high, mask)
        return mask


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

    rounding: float
    patience: float
    deadline: float
    steps: int = 0
    stalled: bool = False

    @property
    def halted(self) -> bool:
        return self.stalled or (self.steps > 0 and time.monotonic() > self.deadline)

    def run(self, gram: Gram, variables: Variables, tol: float, depth=0) -> None:
        n, size = len(gram), P["q0"]
        working, square = np.arange(0), None
        best, steps_at_best, rounds = math.inf, self.steps, 0
        while not self.halted:
            check_stop()
            centre, norm, n_free = smo.free_summary(*variables)
            whole = square is not None or n <= size or (n <= P["whole"] and (n * n * gram.points.cost <= P["cheap"] or 4 * n_free > n))
            if whole:
                working, (top, bottom) = np.arange(n), smo.extremes(*variables)
            else:
                working, top, bottom = smo.choose_working_set(*variables, working, size)
            gap = top - bottom
            if gap <= max(tol, self.rounding * norm):
                return
            if gap < best / 2:
                best, steps_at_best = gap, self.steps
            self.stalled = not math.isfinite(gap) or self.steps - steps_at_best > self.patience

            if not whole and n > P["q"] and rounds % P["every"] == 0:
                centre = centre if n_free else (top + bottom) / 2
                width, goal = P["theta"] * gap, P["sub"] * gap
                if depth == 0 and gap < P["far"]:
                    width, goal = max(P["wmin"], P["sub0"] * gap), 0
                active = variables.contenders(centre - width, centre + width)
                if np.count_nonzero(active) < P["frac"] * n:
                    before = self.steps
                    self._shrunk(gram, variables, active, max(tol, goal), depth)
                    working, rounds = working[:0], int(self.steps == before)
                    continue

            if whole and square is None:
                square = gram.square(working)
            changed, changes, steps = smo.optimise(
                square if whole else gram.square(working),
                working,
                *variables,
                0.9 * tol,
                1e-4 if whole else P["red"],
                100_000 if whole else 20 * P["q"],
            )
            self.steps += steps
            self.stalled |= not len(changed)
            if whole:
                variables.residual[:] -= sum_rows(square, changed, changes)[:n]
            else:
                variables.residual[:] -= gram.product(changed, changes)
            size = int(min(max(P["q0"], P["qk"] * len(changed)), P["q"]))
            rounds += 1

    def _shrunk(self, gram: Gram, variables: Variables, active: Array, tol: float, depth) -> None:
        """Work on the active rows alone, then bring the others up to date with one sum."""
        inside, outside = np.flatnonzero(active), np.flatnonzero(~active)
        part = variables.take(inside)
        self.run(gram.take(inside), part, tol, depth + 1)
        changes = part.coef - variables.coef[inside]
        moved = np.flatnonzero(changes)
        variables.coef[inside], variables.residual[inside] = part.coef, part.residual
        variables.residual[outside] -= gram.product(inside[moved], changes[moved], outside)
