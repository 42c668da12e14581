"""Newton's method for few features: one pass a step, and no state for any row.

The squared hinge is piecewise quadratic, so the steps end at its optimum (Keerthi and DeCoste,
2005). The hinge's corner is rounded over a `width`, which narrows until the true gap is small.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from reduce_svm.arrays import Array, read_only
from reduce_svm.dataset.block import Block
from reduce_svm.events import emit
from reduce_svm.execution.passes import added, fold
from reduce_svm.linear.chunk import Chunk, add, dot
from reduce_svm.linear.gram import OuterProducts, pass_bytes, solve_ridge
from reduce_svm.linear.problem import Bounds, HingeLoss, LinearProblem, progress, row_terms
from reduce_svm.pipeline.job import Job
from reduce_svm.runtime.jit import no_alloc
from reduce_svm.runtime.threads import thread_map
from reduce_svm.sampling.classes import Classes, standing_for_all

_STEPS = np.append(0, 2 ** np.linspace(-16, 0, 47))  # at which a pass measures a step's slope
_FIRST_WIDTH, _NARROWEST = 2.0, 1e-11
_NARROWING = 2.5
_CENTRED = 0.03  # of the gap that is due to rounding the corner, what a step may still gain
_ROUNDING = 1e-12  # of a share
_SAMPLE_PARTS = 4


@dataclass(frozen=True)
class _Trial:
    """Problem p's weights to measure, and those that the step to them began at."""

    p: int
    point: Array
    base: Array
    width: float


class _Measure(NamedTuple):
    """Sums over examples.

    `totals` has the loss, the lower bound's terms, the rounded loss and the support vectors.
    `pulls` has v, apart for the examples on the straight and on the bent part of the loss.
    `slopes` has the loss's slope at each of `_STEPS`, less the line between the first and last.
    """

    totals: Array
    pulls: Array
    slopes: Array
    curvature: Array


class _Descent:
    """One problem's steps. `best` holds the weights that `bounds` speaks of."""

    def __init__(self, problem: LinearProblem, start: _Trial) -> None:
        self._problem, self.trial, self.bounds, self.best = problem, start, Bounds(), start.point
        self._value, self._slope = np.inf, 0.0  # at the trial's base

    def observe(self, found: _Measure) -> None:
        trial, bounds = self.trial, self.bounds
        w, pull = trial.point, found.pulls.sum(axis=0)
        loss, bound, rounded, n_support = found.totals
        objective, value = w @ w / 2 + loss, w @ w / 2 + rounded
        # In a huge feature, rounding the shares would alone move v far enough to void the bound.
        v = np.where((w - pull) ** 2 < _ROUNDING**2 * loss * found.curvature.diagonal(), w, pull)
        lower = bound - v @ v / 2
        if objective < bounds.objective or not np.isfinite(objective):
            self.best = w
            bounds.record(objective, lower, n_support)
        else:
            bounds.record(bounds.objective, lower, bounds.n_support)
        gradient, step = w - pull, w - trial.base
        if value > self._value + 1e-4 * self._slope + 1e-14 * value and gradient @ step > 0:
            # The step went too far: go back to where the slope along it is zero.
            slopes = found.slopes + (1 - _STEPS) * self._slope + _STEPS * (gradient @ step)
            length = np.interp(0, np.maximum.accumulate(slopes), _STEPS)
            self.trial = replace(trial, point=trial.base + length * step)
            self._slope *= length
            return
        if value < self._value:
            bounds.note_gain()
        self._advance(found, gradient, value, loss - bound + w @ pull)

    def _advance(self, found: _Measure, gradient: Array, value: float, corner_gap: float) -> None:
        trial, width = self.trial, self.trial.width
        step = solve_ridge(found.curvature, 1 / width, -gradient)
        self._value, self._slope = value, float(gradient @ step)
        too_round = corner_gap > self._problem.tol * value / 2 and not self._problem.loss.ridge
        if too_round and -self._slope < _CENTRED * corner_gap and width > _NARROWEST:
            # Aim at the narrower corner's optimum as if the same examples stayed inside it.
            width /= _NARROWING
            right = (_NARROWING - 1) * found.pulls[1] - gradient
            step, self._value = solve_ridge(found.curvature, 1 / width, right), np.inf
        self.trial = _Trial(trial.p, trial.point + step, trial.point, width)


def minimise(job: Job, problem: LinearProblem, classes: Classes) -> tuple[Array, list[Bounds]]:
    """The weights (problems, size) and their bounds. Problems share passes, as memory allows."""
    each, n_rows = pass_bytes(problem.size, job.engine.slots), int(classes.counts.sum())
    what = f"Newton's method on {problem.features.size:,} features"
    job.memory.require_solver(each, what, "use dual=True")
    count, together = len(problem.costs), int(job.memory.solver_bytes // each)

    def one_pass(trials: list[_Trial]) -> list[_Measure]:
        job.count_pass()
        return fold(job.engine, classes.data, "newton", partial(_measure, problem, trials), _merge)

    sample = standing_for_all(classes.sample, classes.counts)
    solved: list[_Descent] = []
    for first in range(0, count, together):
        zero, width = np.zeros(problem.size), problem.loss.ridge or _FIRST_WIDTH
        starts = [_Trial(p, zero, zero, width) for p in range(count)[first : first + together]]
        if 2 * len(sample) < n_rows:
            with job.stage("sample", len(sample)):
                starts = job.engine.call("sample", _rehearse, problem, sample, starts)
        with job.stage("newton", n_rows) as counts:
            solved += _descend(problem, starts, one_pass)
            counts.n_support = max(descent.bounds.n_support for descent in solved)
    return np.array([descent.best for descent in solved]), [descent.bounds for descent in solved]


def _descend(
    problem: LinearProblem, starts: list[_Trial], measure: Callable[[list[_Trial]], list[_Measure]]
) -> list[_Descent]:
    pending = descents = [_Descent(problem, start) for start in starts]
    while pending:
        for descent, found in zip(pending, measure([d.trial for d in pending]), strict=True):
            with np.errstate(over="ignore", invalid="ignore"):
                descent.observe(found)
        emit(progress([descent.bounds for descent in descents], problem.tol))
        pending = [d for d in pending if not d.bounds.is_final(problem)]
    return descents


def _rehearse(problem: LinearProblem, sample: Block, starts: list[_Trial]) -> list[_Trial]:
    """Solve the sample, about as closely as it resembles the whole."""
    rough = replace(problem, tol=max(problem.tol, min(0.1, problem.size / len(sample))))
    step = -(-len(sample) // _SAMPLE_PARTS)
    parts = [sample.take(slice(start, start + step)) for start in range(0, len(sample), step)]

    def measure(trials: list[_Trial]) -> list[_Measure]:
        return _merge(thread_map(partial(_measure, problem, trials), parts))

    return [replace(d.trial, point=d.best, base=d.best) for d in _descend(rough, starts, measure)]


def _measure(problem: LinearProblem, trials: list[_Trial], block: Block) -> list[_Measure]:
    size, constant = problem.size, problem.constant
    grams = [OuterProducts(size) for _ in trials]
    sums = [(np.zeros(4), np.zeros((2, size)), np.zeros(len(_STEPS))) for _ in trials]
    for examples, chunk in problem.features.chunks(block.X):
        for trial, gram, out in zip(trials, grams, sums, strict=True):
            costs = problem.signed_costs(trial.p, block, examples)
            ends = read_only(trial.point), read_only(trial.base)
            _measure_chunk(chunk, constant, costs, problem.loss, *ends, trial.width, *out)
            gram.add(chunk, constant, costs)
    return [_Measure(*out, gram.upper) for gram, out in zip(grams, sums, strict=True)]


def _merge(parts: Sequence[list[_Measure]]) -> list[_Measure]:
    by_trial = zip(*parts, strict=True)
    return [_Measure(*map(added, zip(*measures, strict=True))) for measures in by_trial]


@no_alloc
def _measure_chunk(
    chunk: Chunk,
    constant: float,
    costs: Array,
    loss: HingeLoss,
    point: Array,
    base: Array,
    width: float,
    totals: Array,
    pulls: Array,
    slopes: Array,
) -> None:
    """Turns the signed `costs` into each example's weight in the curvature."""
    steepness = 1 / width
    for i in range(len(costs)):
        sign, cost = np.copysign(1.0, costs[i]), abs(costs[i])
        shortfall = 1 - sign * dot(chunk, constant, i, point)
        before = 1 - sign * dot(chunk, constant, i, base)
        share = min(max(shortfall * steepness, 0.0), loss.cap)
        earlier = min(max(before * steepness, 0.0), loss.cap)
        bent = (share > 0) & (share < loss.cap)
        if ((share > 0) != (earlier > 0)) | ((share < loss.cap) != (earlier < loss.cap)):
            move = shortfall - before
            for s in range(len(_STEPS)):
                between = min(max((before + _STEPS[s] * move) * steepness, 0.0), loss.cap)
                slopes[s] += cost * move * (between - earlier - _STEPS[s] * (share - earlier))
        if share > 0:
            value, bound = row_terms(loss, shortfall, share)
            totals[0] += cost * value
            totals[1] += cost * bound
            totals[2] += cost * share * (shortfall - width * share / 2)
            totals[3] += 1
            add(chunk, constant, i, costs[i] * share, pulls[np.intp(bent)])
        costs[i] = cost * bent
