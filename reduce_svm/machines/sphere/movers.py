"""Each machine's rule for a violator, and how it moves the centre among its core's rows.

The published rules take one squared norm tau for all mapped rows. Weights make the norms differ,
so each row here has its own: 2 + 1 / (C w), with the Gaussian kernel.
"""

import math
from typing import Any

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.machines.sphere.core import Core
from reduce_svm.machines.sphere.steps import move_ball, shift_weight, touch_sphere
from reduce_svm.runtime.simd import aligned_empty
from reduce_svm.runtime.threads import check_stop
from reduce_svm.solver.descent import Descent
from reduce_svm.solver.gram import FLOAT32_TOL
from reduce_svm.solver.limits import Limits
from reduce_svm.solver.progress import ProgressReporter
from reduce_svm.solver.steps import HostSteps, Variables

_PATIENCE, _LITTLE_PATIENCE = 20_000_000, 3_000_000  # steps
_WALKERS, _WALK_STEPS = 256, 20_000  # rows of each class, and steps on one tile


def _excess(eps: float) -> float:
    return eps * (2 + eps)  # (1 + eps)^2 - 1


class Mover:
    """Moves the centre until no row of the core is a violator."""

    keeps_rows = False  # even those that lie deep inside the ball

    def threshold(self, eps: float, W: float, tau: Array) -> Any:
        """The margin below which a row is a violator."""
        raise NotImplementedError

    def move(self, core: Core, eps: float, progress: ProgressReporter) -> bool:
        """Move the centre for a while. False if that cannot be done at the core's precision."""
        raise NotImplementedError

    def shortfall(self, core: Core, eps: float) -> Array:
        """Positive for the core's violators."""
        return self.threshold(eps, core.W, 2 + core.gram.ridge) - core.margin


class _SphereSteps(HostSteps):
    def optimise(
        self, square: Any, rows: Any, variables: Variables, tol: float, reduction: float, most: int
    ) -> tuple[Array, Array]:
        before, start = variables.coef[rows], variables.residual[rows]
        after, barred = before.copy(), np.finfo(square.dtype).max / 4
        residual, unused = aligned_empty(2 * square.shape[1], square.dtype.type).reshape(2, -1)
        top = start.max()
        gap = top - start[before > 0].min(initial=top)
        residual[:], unused[:] = -barred / 2, barred
        residual[: len(rows)] = start - (top - gap / 2)  # near zero, they keep their digits
        unused[: len(rows)][before > 0] = 0
        goal = max(tol, reduction * gap)
        self.taken += shift_weight(square, after, residual, unused, goal, most)
        changed = np.flatnonzero(after != before)
        variables.coef[rows], self.stuck = after, not len(changed)
        return rows[changed], (after - before)[changed]


class Sphere(Mover):
    """Pair steps that lower W, towards its least."""

    steps: type[HostSteps] = _SphereSteps

    def __init__(self, rule: str) -> None:
        self.rule = rule

    def threshold(self, eps: float, W: float, tau: Array) -> Any:
        if self.rule == "norm":
            return (1 - eps) ** 2
        if self.rule == "adjusted":
            return 1 - eps * np.sqrt(tau / W)
        # The core set's radius. That of a single row, which is zero, would leave no tolerance.
        return 1 - _excess(eps) * np.maximum(tau - W, W) / (2 * W)

    def move(self, core: Core, eps: float, progress: ProgressReporter) -> bool:
        gram, n, single = core.gram, len(core.rows), core.gram.in_float32
        # Half of what the rule allows, which leaves room for rounding and for W to fall.
        goal = (1 - float(np.max(self.threshold(eps, core.W, 2 + gram.ridge)))) / 2
        if single and goal < FLOAT32_TOL:
            return False
        patience = (_LITTLE_PATIENCE if single else _PATIENCE) + 100 * n
        descent = Descent(self.steps(), gram.rounding, patience, Limits(progress=progress))
        variables = Variables(core.coef, 1 - core.margin, np.zeros(n), np.full(n, np.inf))
        descent.run(gram, variables, goal)
        core.margin = 1 - variables.residual
        top, bottom = descent.steps.extremes(variables)
        return core.rescale() and top - bottom <= goal


class CoreVector(Sphere):
    """The exact ball of a core set that only grows, by the SMO of `TwoStageSVC`."""

    keeps_rows, steps = True, HostSteps


class FixedSphere(Mover):
    """The sphere machine as first published, whose radius is the root of tau.

    `height` is the centre's extra coordinate, which only `Ball` uses. `taken` counts the steps.
    """

    height, taken = 0.0, 0

    def threshold(self, eps: float, W: float, tau: Array) -> Any:
        return (W + self.height**2 - _excess(eps) * tau) / (2 * W)

    def move(self, core: Core, eps: float, progress: ProgressReporter) -> bool:
        check_stop()
        rows, W = self._working_set(core, eps), core.W
        # The steps aim a little further, so that rounding leaves no row just outside.
        allowance = 0.99 * _excess(eps) * (2 + core.gram.ridge[rows])
        arrays = (core.gram.square(rows), W * core.coef[rows], W * core.margin[rows], allowance)
        steps, kept, changes = self._walk(*arrays, W)
        changed, self.taken = np.flatnonzero(changes), self.taken + steps
        if not len(changed):
            return False
        core.coef = kept * core.coef
        core.coef[rows] = np.maximum(0, (W * core.coef[rows] + changes) / W)
        core.margin = kept * core.margin + core.gram.product(rows[changed], changes[changed] / W)
        return core.rescale() and self.taken < _PATIENCE

    def _working_set(self, core: Core, eps: float) -> Array:
        depth = np.where(core.coef > 0, core.margin, -np.inf)
        return np.union1d(_largest(core, self.shortfall(core, eps)), _largest(core, depth))

    def _walk(
        self, square: Array, alpha: Array, g: Array, allowance: Array, W: float
    ) -> tuple[int, float, Array]:
        """The steps taken, the factor on all weights, and what these rows' then gain."""
        after = alpha.copy()
        return touch_sphere(square, after, g, allowance, W, _WALK_STEPS), 1.0, after - alpha


class Ball(FixedSphere):
    """`height` starts at the radius."""

    def __init__(self, height: float) -> None:
        self.height = height

    def _working_set(self, core: Core, eps: float) -> Array:
        return np.sort(_largest(core, self.shortfall(core, eps)))

    def _walk(
        self, square: Array, alpha: Array, g: Array, allowance: Array, W: float
    ) -> tuple[int, float, Array]:
        gained = np.zeros(len(g))
        steps, kept = move_ball(square, gained, g, allowance, W, self.height, _WALK_STEPS)
        self.height *= kept
        return steps, kept, gained


def _largest(core: Core, values: Array) -> Array:
    """Each class's rows of largest `values`: a step towards one class pushes the other out."""
    chosen = []
    for rows in map(np.flatnonzero, (core.gram.sign > 0, core.gram.sign < 0)):
        spare = max(0, len(rows) - _WALKERS)
        chosen.append(rows[np.argpartition(values[rows], spare)[spare:]] if spare else rows)
    return np.concatenate(chosen)


def mover_for(method: str, rule: str, tau: float) -> Mover:
    """`tau` is that of the row which starts with all the weight."""
    if method == "ball":
        return Ball(math.sqrt(tau))
    if method == "core":
        return CoreVector(rule)
    return FixedSphere() if rule == "radius" else Sphere(rule)
