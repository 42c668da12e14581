"""The one dual solver.

    minimise  1/2 c'Kc - t'c   subject to  lower <= c <= upper  and  sum(c) = 0.

A classifier has t = y and c = y * alpha. The residual t - Kc is the negative gradient, and the
decision function is f(x) = sum_i c_i k(x_i, x) + bias.

The work is done in float32 where that can resolve `tol`. No claim rests on it: the rows that decide
the gap are always computed again in float64.
"""

import math
import time
from dataclasses import dataclass

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.kernels.primitives import kernel_sum
from reduce_svm.solver import smo
from reduce_svm.solver.descent import Descent, Variables
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.pulse import Pulse

# Residuals this close to deciding the gap are rechecked; float32 must err by far less.
_BORDER = 0.02
_FLOAT32_ROUNDING = 5e-8  # of a residual, for each unit of the multipliers' norm: a low estimate
_FLOAT32_TOL = 1e-4  # the tightest gap that is sought in float32
_FLOAT64_ROUNDING = 2e-16
_ATTEMPTS = 3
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
    deadline: float = math.inf,
    cache_bytes: float = 0,
    rough_above: float = math.inf,
    pulse: Pulse | None = None,
) -> Solution:
    """Reach a KKT gap of `tol`.

    Parameters
    ----------
    start : array of shape (n,), optional
        Any multipliers: they are clipped to their bounds and rebalanced.
    residual : array of shape (n,), optional
        The start's residuals, where an earlier solution has them, and NaN elsewhere.
    deadline : float
        On the clock `time.monotonic`.
    cache_bytes : float
        Room for kernel values that are dear to compute again.
    rough_above : float
        A solution whose gap is above this only guides later work, and is not rechecked.
    """
    coef = np.zeros(len(gram)) if start is None else _feasible(start, lower, upper)
    known = start is not None and residual is not None and np.array_equal(coef, start)
    variables = Variables(coef, np.full(len(coef), residual if known else np.nan), lower, upper)
    unchecked = np.isnan(variables.residual)
    _fill_residuals(gram, variables, target, np.flatnonzero(unchecked))

    steps, rounding, attempt, status = 0, 0.0, 0, ""
    while not status:
        single = gram.in_float32
        descent = Descent(*_limits(gram, variables, tol, attempt), deadline, cache_bytes, pulse)
        if variables.gap() > tol:
            descent.run(gram, variables, max(tol / 2, _FLOAT32_TOL * single))
        steps, attempt = steps + descent.steps, attempt + 1
        unchecked |= descent.steps > 0
        gap = variables.gap()
        if rough_above < gap <= tol or (gap > tol and time.monotonic() > deadline):
            status = "converged" if gap <= tol else "paused"
            break
        error = _recheck(gram, variables, target, unchecked)
        rounding = max(rounding, error if single else math.inf)
        if variables.gap() <= tol and error <= max(_BORDER, tol) / 4:
            status = "converged"
        elif single and (
            descent.stalled or error > _BORDER / 4 or attempt == _ATTEMPTS or tol < 2 * _FLOAT32_TOL
        ):
            gram, attempt = gram.to_float64(), 0
            _fill_residuals(gram, variables, target, np.arange(len(gram)))
        elif descent.stalled or attempt == _ATTEMPTS:
            status = "stalled"

    top, bottom = smo.extremes(*variables)
    bias = smo.free_summary(*variables)[0]
    bias = (top + bottom) / 2 if math.isnan(bias) else bias
    return Solution(coef, variables.residual, bias, top, bottom, steps, status, rounding)


def _feasible(start: Array, lower: Array, upper: Array) -> Array:
    """Clip to the bounds, then scale the heavier sign down until the sum is zero."""
    coef = np.clip(start, lower, upper)
    positive, negative = coef[coef > 0].sum(), -coef[coef < 0].sum()
    if abs(positive - negative) > 1e-11 * positive:
        heavier = coef > 0 if positive > negative else coef < 0
        coef[heavier] *= min(positive, negative) / max(positive, negative)
    return coef


def _limits(gram: Gram, variables: Variables, tol: float, attempt: int) -> tuple[float, float]:
    """A descent's rounding and patience."""
    if gram.in_float32:
        # Later attempts start from corrected residuals, and only their own small moves add error.
        rounding = _FLOAT32_ROUNDING * gram.ceiling * (attempt == 0)
        return rounding, _LITTLE_PATIENCE + 100 * len(gram)
    # Where even float64 cannot resolve a multiplier at its bound, waiting will not help.
    largest = max(variables.upper.max(), -variables.lower.min())
    hopeless = _FLOAT64_ROUNDING * gram.ceiling * largest > tol
    return 0.0, _LITTLE_PATIENCE if hopeless else _PATIENCE + 500 * len(gram)


def _fill_residuals(gram: Gram, variables: Variables, target: Array, rows: Array) -> None:
    variables.residual[rows] = target[rows]
    support = np.flatnonzero(variables.coef)
    if len(support) and len(rows):
        variables.residual[rows] -= gram.product(support, variables.coef[support], rows)


def _recheck(gram: Gram, variables: Variables, target: Array, unchecked: Array) -> float:
    """Correct the borderline residuals from scratch in float64; return the largest correction."""
    top, bottom = smo.extremes(*variables)
    low, high = min(top, bottom) - _BORDER, max(top, bottom) + _BORDER
    rows = np.flatnonzero(variables.contenders(low, high) & unchecked)
    support = np.flatnonzero(variables.coef)
    if not len(rows) or not len(support):
        return 0.0
    picks = np.arange(len(support))
    sums = kernel_sum(gram.precise(rows), gram.precise(support), picks, variables.coef[support])
    error = np.abs(target[rows] - sums - variables.residual[rows]).max()
    variables.residual[rows] = target[rows] - sums
    return float(error) if math.isfinite(error) else math.inf
