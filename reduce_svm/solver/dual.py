"""The one dual solver.

    minimise  1/2 c'Kc - t'c   subject to  lower <= c <= upper  and  sum(c) = total.

A classifier has t = y, c = y * alpha and a total of 0. The residual t - Kc is the negative
gradient, and the decision function is f(x) = sum_i c_i k(x_i, x) + bias.

The work is done in float32 where that can resolve `tol`, and the rows that decide the gap are
rechecked in float64. That only spares failed proofs: no claim rests on what the solver reports.
"""

import math
from dataclasses import dataclass

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.solver import strategies
from reduce_svm.solver.cuda.steps import GpuSteps
from reduce_svm.solver.descent import Descent
from reduce_svm.solver.gram import FLOAT32_ERROR, FLOAT32_TOL, Gram
from reduce_svm.solver.limits import UNLIMITED, Limits
from reduce_svm.solver.nu import NuSteps
from reduce_svm.solver.start import adding_up_to, balanced
from reduce_svm.solver.steps import HostSteps, Steps, Variables

# Residuals this close to deciding the gap are rechecked; float32 must err by far less.
_BORDER = 0.02
ACCEPTED = 0.8  # of tol. The rest is for the proof's bound on its own rounding.
_SPOT_ROWS = 96  # that are rechecked first
_SPOT_SAFETY = 6  # how far the gap may err, as a multiple of their worst error
_AIM = 0.5  # of tol
_LAST_DIGIT = float(np.finfo(np.float64).eps)  # of a multiplier
_ATTEMPTS = 3
_SAMPLE_SHARE, _SAMPLE_TOL = 1 / 8, 0.3
_PATIENCE, _LITTLE_PATIENCE = 50_000_000, 3_000_000


@dataclass(frozen=True)
class Solution:
    """`top` and `bottom` are the residuals whose difference is the KKT gap.

    `status` is "converged", "paused" at the deadline, or "stalled". `rounding` is the largest
    error of float32 that was seen, or infinity if float32 was not enough.
    """

    coef: Array
    residual: Array
    bias: float
    top: float
    bottom: float
    steps: int
    status: str
    rounding: float


def solve(
    gram: Gram,
    target: Array,
    lower: Array,
    upper: Array,
    tol: float,
    start: Array | None = None,
    residual: Array | None = None,
    *,
    limits: Limits = UNLIMITED,
    rough_above: float = math.inf,
    total: float = 0.0,
    step: str = "smo",
    checked: bool = False,
) -> Solution:
    """Reach a KKT gap of `tol`, on the device of `gram`. The arrays are the host's.

    Parameters
    ----------
    start : array of shape (n,), optional
        Any multipliers: they are clipped to their bounds and rebalanced.
    residual : array of shape (n,), optional
        The start's residuals, where an earlier solution has them, and NaN elsewhere.
    rough_above : float
        A solution whose gap is above this only guides later work, and is not rechecked.
    total : float
        If it is not 0, all lower bounds must be.
    step : {"smo", "isda", "nu"}
        The inner step. "nu" is SMO that keeps each sign's own sum, as the start has it.
    checked : bool
        Whether the caller checks all rows afterwards. Rows far from the margin are then left to
        that check, with residuals of NaN, and only a sample of the others is rechecked.
    """
    coef = np.zeros(len(gram)) if start is None else start
    if strategies.sample_start(gram, not (total or coef.any()), limits.cache_bytes):
        some = np.flatnonzero(np.random.default_rng(0).random(len(gram)) < _SAMPLE_SHARE)
        part = (gram.take(some), target[some], lower[some], upper[some], max(tol, _SAMPLE_TOL))
        coef, start = np.zeros(len(gram)), None
        coef[some] = solve(*part, limits=limits, rough_above=0, step=step).coef
    coef = adding_up_to(total, gram, coef, upper) if total else balanced(coef, lower, upper)
    known = start is not None and residual is not None and np.array_equal(coef, start)
    arrays = (target, coef, np.full(len(coef), residual if known else np.nan), lower, upper)
    with gram.device.own_stream():
        target, *parts = map(gram.device.put, arrays)
        return _solve(gram, target, Variables(*parts), tol, step, limits, rough_above, checked)


def _solve(
    gram: Gram,
    target: Array,
    variables: Variables,
    tol: float,
    step: str,
    limits: Limits,
    rough_above: float,
    checked: bool,
) -> Solution:
    unchecked = np.isnan(variables.residual)
    _fill_residuals(gram, variables, target, np.flatnonzero(unchecked))

    taken, rounding, attempt, status, accepted = 0, 0.0, 0, "", ACCEPTED * tol
    while not status:
        single, steps = gram.in_float32, _steps(gram, step)
        effort = _rounding_and_patience(gram, variables, tol, attempt)
        descent = Descent(steps, *effort, limits, checked and single, _LAST_DIGIT * gram.ceiling)
        if attempt and strategies.float64_polishing(gram, tol):
            # The last digits move few rows, and those were just rechecked.
            descent.run_part(gram, variables, _borderline(steps, variables), tol / 2, precise=True)
        elif _gap(steps, variables) > accepted:
            descent.run(gram, variables, max(_AIM * tol, FLOAT32_TOL * single))
        taken, attempt = taken + steps.taken, attempt + 1
        unchecked |= steps.taken > 0
        gap = (last := steps.survey(variables)).gap
        if rough_above < gap <= accepted or (gap > accepted and limits.overdue):
            status = "converged" if gap <= accepted else "paused"
            break
        room = accepted - gap if checked else 0
        # What float64 leaves, the check finds in extended precision. A recheck would undo that.
        error = FLOAT32_ERROR * gram.ceiling * last.norm if single else 0.0
        if not checked or (single and not error < room / 2):
            rows = np.flatnonzero(_borderline(steps, variables) & unchecked)
            error = _recheck(gram, variables, target, rows, room)
            last = steps.survey(variables)
        rounding = max(rounding, error if single else math.inf)
        if last.gap <= accepted and error <= max(_BORDER, tol) / 4:
            status = "converged"
        elif single and (descent.stalled or error > _BORDER / 4 or attempt == _ATTEMPTS):
            gram, attempt = gram.to_float64(), 0
            _fill_residuals(gram, variables, target, gram.device.arange(len(gram)))
        elif descent.stalled or attempt == _ATTEMPTS:
            status = "stalled"

    variables.residual[variables.lower == variables.upper] = np.nan  # the rows that were dropped
    coef, residual = map(gram.device.fetch, variables[:2])
    return Solution(coef, residual, last.bias, last.top, last.bottom, taken, status, rounding)


def _steps(gram: Gram, step: str) -> Steps:
    steps = GpuSteps(step) if gram.space.on_gpu else HostSteps(step)
    return NuSteps(steps) if step == "nu" else steps


def _gap(steps: Steps, variables: Variables) -> float:
    top, bottom = steps.extremes(variables)
    return top - bottom


def _borderline(steps: Steps, variables: Variables) -> Array:
    top, bottom = steps.extremes(variables)
    return steps.contenders(variables, min(top, bottom) - _BORDER, max(top, bottom) + _BORDER)


def patience_for(n_rows: int) -> int:
    """The steps that may pass in float64 without the gap halving."""
    return _PATIENCE + 500 * n_rows


def _rounding_and_patience(
    gram: Gram, variables: Variables, tol: float, attempt: int
) -> tuple[float, float]:
    if gram.in_float32:
        # Later attempts start from corrected residuals, and only their own small moves add error.
        rounding = gram.rounding * (attempt == 0)
        return rounding, _LITTLE_PATIENCE + 100 * len(gram)
    # Where even float64 cannot resolve a multiplier at its bound, waiting will not help.
    largest = max(float(variables.upper.max()), -float(variables.lower.min()))
    hopeless = gram.rounding * largest > tol
    return 0.0, _LITTLE_PATIENCE if hopeless else patience_for(len(gram))


def _fill_residuals(gram: Gram, variables: Variables, target: Array, rows: Array) -> None:
    """Compute these rows' residuals; in float64 if float32 could hide a violator."""
    variables.residual[rows] = target[rows]
    support = np.flatnonzero(variables.coef)
    if len(support) and len(rows):
        coef = variables.coef[support]
        rounding = gram.rounding * math.sqrt((coef * coef).sum())
        coarse = gram.in_float32 and rounding > _BORDER / 20
        product = gram.precise_product if coarse else gram.product
        variables.residual[rows] -= product(support, coef, rows)


def _recheck(gram: Gram, variables: Variables, target: Array, rows: Array, room: float) -> float:
    """Correct these residuals from scratch in float64, and return the largest correction.

    A sample of them is enough if it errs by far less than the `room` that the gap has left.
    """
    if room > 0 and len(rows) > _SPOT_ROWS:
        error = _recheck(gram, variables, target, rows[:: 1 + len(rows) // _SPOT_ROWS], 0)
        if _SPOT_SAFETY * error <= room:
            return error
        return max(error, _recheck(gram, variables, target, rows, 0))
    support = np.flatnonzero(variables.coef)
    if not len(rows) or not len(support):
        return 0.0
    residual = target[rows] - gram.precise_product(support, variables.coef[support], rows)
    error = float(np.abs(residual - variables.residual[rows]).max())
    variables.residual[rows] = residual
    return error if math.isfinite(error) else math.inf
