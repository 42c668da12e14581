"""Many small pairs of classes, solved in one compiled loop.

The interpreter would take longer over each than its arithmetic does. Nothing is rechecked: a pair
for which float32 may be too coarse is solved again in float64.
"""

import time
from functools import partial

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.kernels import loops
from reduce_svm.kernels.space import Points
from reduce_svm.runtime.jit import jit
from reduce_svm.runtime.simd import lanes
from reduce_svm.runtime.threads import thread_map
from reduce_svm.solver import growth, smo, strategies
from reduce_svm.solver.dual import ACCEPTED
from reduce_svm.solver.gram import FLOAT32_ERROR, FLOAT32_TOL, Gram
from reduce_svm.solver.pool import Pool, Problem

_MOST_STEPS = 20_000
_PAIRS_A_CALL = 32
_AIM = 0.2  # of tol. So few multipliers leave more of a gap in the objective.
_FIELDS = ("bias", "top", "bottom", "rounding", "steps")


def solve_small_pairs(
    problem: Problem, pool: Pool, gram: Gram, tol: float, deadline: float
) -> None:
    """Solves, in place, pairs that have all their classes' rows and no start. The rest stay."""
    if pool.n_classes <= 2 or problem.step != "smo" or pool.alpha.any() or not pool.member.all():
        return
    counts = np.bincount(pool.block.y, minlength=pool.n_classes)
    classes = np.transpose(np.triu_indices(pool.n_classes, 1))
    small = strategies.are_small(gram, counts[classes].sum(axis=1))
    chosen = np.flatnonzero(small & pool.pairs["pending"])
    if not strategies.small_pairs(gram, len(chosen)):
        return
    edges, bounds = np.append(0, np.cumsum(counts)), problem.C * pool.block.weight

    def solve(points: Points, pairs: Array) -> None:
        if time.monotonic() > deadline:
            return
        rows = (points.layout, points.matrix, points.rows, edges, bounds, classes[pairs])
        results = _solve(*rows, tol, pool.alpha, pool.residual)
        results[:, _FIELDS.index("rounding")] *= FLOAT32_ERROR * gram.ceiling
        for name, values in zip(_FIELDS, results.T, strict=True):
            pool.pairs[name][pairs] = values
        own, single = pool.pairs[pairs], points.space.dtype == np.float32
        gaps = own["top"] - own["bottom"] + 2 * single * own["rounding"]
        pool.pairs["pending"][pairs] = ~(gaps <= ACCEPTED * tol)

    for single in (True, False):
        pairs = chosen[pool.pairs["pending"][chosen]]
        if len(pairs) and (not single or (gram.in_float32 and _AIM * tol >= FLOAT32_TOL)):
            calls = np.array_split(pairs, -(-len(pairs) // _PAIRS_A_CALL))
            thread_map(partial(solve, (gram if single else gram.to_float64()).points), calls)


@jit
def _solve(
    layout: loops.Layout,
    X: Array,
    points: loops.RowArrays,
    edges: Array,
    bounds: Array,
    classes: Array,
    tol: float,
    alpha: Array,
    residuals: Array,
) -> Array:
    """For each pair, its `_FIELDS`, with the multipliers' norm in the place of the rounding."""
    results, width, d = np.empty((len(classes), 5)), lanes(X), X.shape[1]
    scratch, slots = np.empty(loops.BATCH * width, X.dtype), np.arange(d).astype(np.uint32)
    for number in range(len(classes)):
        a, b = classes[number, 0], classes[number, 1]
        n_first = edges[a + 1] - edges[a]
        n = n_first + edges[b + 1] - edges[b]
        padded, rows = -(-n // width) * width, np.empty(n, np.int64)
        own, panels = np.empty((n, d), X.dtype), np.empty(padded * d, X.dtype)
        norms = np.zeros(padded, X.dtype)
        coef, residual, lower, upper = np.zeros(n), np.empty(n), np.zeros(n), np.zeros(n)
        for i in range(n):
            row = rows[i] = edges[a] + i if i < n_first else edges[b] + i - n_first
            for k in range(d):
                own[i, k] = X[row, k]
            norms[i], residual[i] = points.norm_terms[row], 1 if i < n_first else -1
            (upper if i < n_first else lower)[i] = residual[i] * bounds[row]
        loops.pack_panels(own, panels)
        variables = smo.Variables(coef, residual, lower, upper)

        empty = (np.empty(n, np.int64), np.zeros(n, np.uint8), np.empty((n, padded), X.dtype))
        state = (*empty, np.empty((0, 0), X.dtype), np.int64(0), np.int64(0), np.int64(0))
        values = loops.RowArrays(own.reshape(-1), points.columns, points.starts, norms)
        kernel = (layout, values, loops.Workspace(panels, slots, scratch), np.inf)
        limits = (_AIM * tol, 0.0, np.int64(_MOST_STEPS))
        steps = growth.rounds(*(variables, *state, *kernel, *limits))[3]

        centre, norm, n_free = smo.free_summary(variables)
        top, bottom = smo.extremes(variables)
        bias = centre if n_free else (top + bottom) / 2
        for k, value in enumerate((bias, top, bottom, norm, float(steps))):
            results[number, k] = value
        for i in range(n):
            column = b - 1 if i < n_first else a
            alpha[rows[i], column], residuals[rows[i], column] = abs(coef[i]), residual[i]
    return results
