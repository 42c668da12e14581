"""The machines' compiled steps, on a square tile of Q. Here g = Q alpha, and W = alpha'g."""

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.runtime.jit import no_alloc
from reduce_svm.runtime.simd import filled, lanes, largest_tag, load, maximum, store, tagged
from reduce_svm.solver.smo import FLAT

_RELAXATION = 1.5  # a step this much longer than the best still lowers W, and fewer are needed


@no_alloc
def _bend(square: Array, u: int, v: int) -> float:
    """The squared distance between two mapped rows."""
    return max(np.float64(square[u, u]) + square[v, v] - 2 * np.float64(square[u, v]), FLAT)


@no_alloc
def shift_weight(
    square: Array, alpha: Array, residual: Array, unused: Array, goal: float, most: int
) -> int:
    """Move weight from the deepest support vector u to the farthest row v (Strack and Kecman).

    `residual` is a constant less g, and `unused` is huge where alpha is 0. Both are padded as the
    tile is, with the padding's residual far below all others. Returns the number of steps.
    """
    padded, width = square.shape[1], lanes(square)
    barred = np.finfo(square.dtype).max / 4  # finite, because a tagged infinity would be NaN
    u, v, beta = 0, 0, 0.0
    for steps in range(most):
        farthest = deepest = filled(square, -barred)
        for k in range(0, padded, width):
            change = load(square, v * padded + k) - load(square, u * padded + k)
            updated = load(residual, k) - change * beta
            store(residual, k, updated)
            farthest = maximum(farthest, tagged(updated, k))
            deepest = maximum(deepest, tagged(0 - updated - load(unused, k), k))
        u, v = largest_tag(deepest), largest_tag(farthest)
        gap = np.float64(residual[v]) - residual[u]
        if max(u, v) >= len(alpha) or unused[u] or not gap > goal:
            return steps
        beta = min(alpha[u], _RELAXATION * gap / _bend(square, u, v))
        alpha[u] -= beta
        alpha[v] += beta
        unused[u], unused[v] = 0 if alpha[u] else barred, 0
    return most


@no_alloc
def _worst(g: Array, allowance: Array, level: float) -> int:
    """The row that lies farthest outside the ball, or -1 if all are inside."""
    worst = -1
    for k in range(len(g)):
        if 2 * g[k] + allowance[k] < level:
            worst, level = k, 2 * g[k] + allowance[k]
    return worst


@no_alloc
def touch_sphere(
    square: Array, alpha: Array, g: Array, allowance: Array, W: float, most: int
) -> int:
    """As `shift_weight`, but only until v touches the sphere of fixed radius."""
    for steps in range(most):
        v, u = _worst(g, allowance, W), -1
        for k in range(len(g)):
            if alpha[k] > 0 and (u < 0 or g[k] > g[u]):
                u = k
        if min(u, v) < 0 or g[u] <= g[v]:
            return steps
        gap, bend = g[u] - g[v], _bend(square, u, v)
        r = (gap + square[v, v] - square[u, v]) / bend
        touching = r - np.sqrt(max(0, r * r - (W - 2 * g[v]) / bend))
        beta = min(alpha[u], touching, gap / bend)  # the last, so that W never rises
        W += beta * (beta * bend - 2 * gap)
        alpha[u] -= beta
        alpha[v] += beta
        for k in range(len(g)):
            g[k] += beta * (np.float64(square[v, k]) - square[u, k])
    return most


@no_alloc
def move_ball(
    square: Array, gained: Array, g: Array, allowance: Array, W: float, height: float, most: int
) -> tuple[int, float]:
    """Pull the centre towards the farthest row until that is on the sphere (Tsang et al., 2007).

    `height` is the centre's extra coordinate. Returns the number of steps, and the factor by which
    it and all earlier weights have shrunk. `gained` gets the rows' new weights.
    """
    kept = 1.0
    for steps in range(most):
        level = W + (kept * height) ** 2
        v = _worst(g, allowance, level)
        if v < 0:
            return steps, kept
        tau = np.float64(square[v, v])
        beta = np.sqrt(tau / (tau - 2 * g[v] + level))
        W = beta * beta * W + (1 - beta) * (2 * beta * g[v] + (1 - beta) * tau)
        kept *= beta
        for k in range(len(g)):
            g[k] = beta * g[k] + (1 - beta) * square[v, k]
            gained[k] *= beta
        gained[v] += 1 - beta
    return most, kept
