"""The ranker's problem: the mean cost of the preferred pairs, plus a ridge, minimised by L-BFGS."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize

from reduce_svm.arrays import Array, Matrix
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.histogram import Histogram
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.passes import added, fold
from reduce_svm.runtime.blas import serial_blas
from reduce_svm.runtime.threads import allowed_device, thread_map
from reduce_svm.sums.erfc import SPACING, Slab, potentials_of

# Applies a function to each slab of the rows, and merges the results.
Sweep: TypeAlias = Callable[[Callable[[Slab], Any], Callable[[Any], Any]], Any]

MEMORY = 20  # L-BFGS's pairs of vectors
_CACHED_ROWS = 1 << 16
_CURVATURE = 0.2  # of the mean cost, along a feature of variance 1
_OUTLYING = 30  # times the typical spread, in a column's standard deviation
_TRIAL_STEP = 0.01


class Cost(NamedTuple):
    value: float
    gradient: Array


class RankingSolution(NamedTuple):
    """`gradient` is the largest part of the last gradient, over that of the first."""

    coef: Array
    n_iter: int
    gradient: float
    device: str


@dataclass(frozen=True)
class RankingProblem:
    """`pairs` is the weight of all preferred pairs. `typical` is the columns' `typical_spread`."""

    graph: Array
    pairs: float
    mean: Array
    variance: Array
    typical: Array
    alpha: float
    tol: float
    max_iter: int

    def solve_held(self, rows: Block) -> RankingSolution:
        """Solve rows in memory, which go to the device once."""
        step = _CACHED_ROWS if allowed_device() == "cpu" else len(rows)
        parts = (rows.take(slice(start, start + step)) for start in range(0, len(rows), step))
        slabs = [Slab(part, len(self.graph)) for part in parts]
        return self._solve(lambda each, merge: merge(thread_map(each, slabs)), allowed_device())

    def solve_streamed(self, engine: Engine, data: Dataset) -> RankingSolution:
        def sweep(each: Callable[[Slab], Any], merge: Callable[[Any], Any]) -> Any:
            return fold(engine, data, "rank", partial(_on_slab, each, len(self.graph)), merge)

        return self._solve(sweep, engine.device)

    def cost(self, sweep: Sweep, coef: Array) -> Cost:
        """The cost at `coef`, of shape (d,), from two sweeps over the rows."""
        line = coef / SPACING, -(self.mean @ coef) / SPACING
        masses = sweep(methodcaller("masses", line), Histogram.merge)
        potentials = potentials_of(masses, self.graph.astype(float))
        pull = sweep(methodcaller("gradient", line, masses.keys, potentials), added)
        cost = SPACING * masses.totals @ potentials + self.alpha * coef @ coef
        gradient = pull[:-1] - pull[-1] * self.mean + self.alpha * coef
        return Cost(cost / (2 * self.pairs), gradient / self.pairs)

    def _units(self, variance: Array) -> Array:
        """Shape (d,): steps along which the curvature is about 1; 0 for a constant column."""
        return (self.variance > 0) / np.sqrt(_CURVATURE * variance + self.alpha / self.pairs)

    @serial_blas()
    def _solve(self, sweep: Sweep, device: str) -> RankingSolution:
        """A column whose variance is that of a few outliers looks flat once those are in order.

        So each such column is tried with a step that suits its other rows, and if that gains, the
        descent goes on in their units.
        """
        cost = partial(self.cost, sweep)
        units, typical_units = self._units(self.variance), self._units(self.typical**2)
        coef, n_iter = np.zeros(len(units)), 0
        here = cost(coef)
        first = max(
            np.abs(here.gradient * units).max(), 1e-3
        )  # else rounding alone could set the goal
        while True:
            most = max(1, self.max_iter - n_iter)
            coef, here, count = _descend(cost, coef, here, units, self.tol * first, most)
            n_iter, descended = n_iter + count, here
            for column in np.flatnonzero(typical_units > _OUTLYING * units):
                for step in (_TRIAL_STEP, -_TRIAL_STEP):
                    trial = coef.copy()
                    trial[column] += step * typical_units[column]
                    if (there := cost(trial)).value < here.value:
                        coef, here, units[column] = trial, there, typical_units[column]
                        break
            if here is descended or n_iter >= self.max_iter:
                return RankingSolution(
                    coef, n_iter, float(np.abs(here.gradient * units).max() / first), device
                )


def _descend(
    cost: Callable[[Array], Cost], start: Array, here: Cost, units: Array, goal: float, most: int
) -> tuple[Array, Cost, int]:
    """The coefficients, their cost and the steps taken. `here` is the cost at the start."""

    def scaled(move: Array) -> tuple[float, Array]:
        value, gradient = cost(start + move * units) if move.any() else here
        return value, gradient * units

    options = {"gtol": goal, "ftol": 0, "maxiter": most, "maxcor": MEMORY}
    found = minimize(scaled, np.zeros(len(units)), jac=True, method="L-BFGS-B", options=options)
    there = Cost(found.fun, found.jac / np.where(units, units, 1))
    return start + found.x * units, there, found.nit


def typical_spread(sample: Matrix) -> Array:
    """Each column's geometric mean difference between rows that differ in it; else infinity."""
    half, d = sample.shape[0] // 2, sample.shape[1]
    steps = sp.coo_array(sample[half : 2 * half].astype(np.float64) - sample[:half])
    counts = np.bincount(steps.col, minlength=d)
    logs = np.bincount(steps.col, np.log(np.abs(steps.data)), d)
    return np.where(counts, np.exp(logs / np.maximum(counts, 1)), np.inf)


def _on_slab(each: Callable[[Slab], Any], n_groups: int, block: Block) -> Any:
    return each(Slab(block, n_groups))
