"""Rounds of working-set SMO, with shrinking, at one precision."""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.runtime.threads import check_stop
from reduce_svm.solver import smo
from reduce_svm.solver.gram import Gram

import os

P = dict(
    q=1024,
    red=0.1,
    theta=0.05,
    frac=0.7,
    sub=0.1,
    every=2,
    whole=1400,
    sub0=0.1,
    theta0=0.05,
    wmin=0,
)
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
        n = len(gram)
        whole = n <= P["whole"]
        working = np.arange(n if whole else 0)
        square = None
        best, steps_at_best, rounds = math.inf, self.steps, 0
        while not self.halted:
            check_stop()
            if whole:
                top, bottom = smo.extremes(*variables)
            else:
                working, top, bottom = smo.choose_working_set(*variables, working, P["q"])
            gap = top - bottom
            centre, norm = smo.centre_and_norm(*variables)
            if gap <= max(tol, self.rounding * norm):
                return
            if gap < best / 2:
                best, steps_at_best = gap, self.steps
            self.stalled = not math.isfinite(gap) or self.steps - steps_at_best > self.patience

            if not whole and rounds % P["every"] == 0:
                centre = (top + bottom) / 2 if math.isnan(centre) else centre
                width = P["theta"] * gap if depth else max(P["wmin"], P["theta0"] * gap)
                active = variables.contenders(centre - width, centre + width)
                if np.count_nonzero(active) < P["frac"] * n:
                    before = self.steps
                    self._shrunk(
                        gram,
                        variables,
                        active,
                        max(tol, P["sub" if depth else "sub0"] * gap),
                        depth,
                    )
                    working, rounds = working[:0], int(self.steps == before)
                    continue

            if square is None or not whole:
                square = gram.square(working)
            changed, changes, steps = smo.optimise(
                square,
                working,
                *variables,
                0.9 * tol,
                1e-4 if whole else P["red"],
                100_000 if whole else 20 * P["q"],
            )
            self.steps += steps
            self.stalled |= not len(changed)
            variables.residual[:] -= gram.product(changed, changes)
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
