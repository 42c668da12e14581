"""Newton steps on a set's free variables, for when SMO crawls.

A large C, or unscaled features under a linear kernel, leave directions of almost no curvature. They
involve many variables at once, so steps on two at a time zigzag along them for millions of steps.
Newton's step follows such a direction to the first bound, drops that variable, and goes on.
"""

from contextlib import suppress

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from scipy.linalg.blas import dger

from reduce_svm.arrays import Array
from reduce_svm.runtime.blas import serial_blas
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.steps import Variables

_MOST_VARIABLES = 256  # which cost about as much as the SMO steps before them
_RIDGE = {"float32": 1e-6, "float64": 1e-11}  # of the largest kernel value: above its rounding


def newton_moves(
    gram: Gram, variables: Variables, rows: Array, bias: float, nu: bool
) -> tuple[Array, Array]:
    """Move the free ones among `rows`, on the host. Returns those that changed, and their changes.

    If `nu`, positive and negative variables each keep their own sum.
    """
    put, fetch = gram.device.put, gram.device.fetch
    free = rows[variables.take(rows).free()]
    violations = abs(fetch(variables.residual[free]) - bias)
    free = free[put(np.argsort(-violations)[:_MOST_VARIABLES])]
    own = Variables(*map(fetch, variables.take(free)))
    coef = own.coef
    if len(free) > 2:
        square = fetch(gram.square(free))[:, : len(free)]
        side = np.unique((own.upper > 0) & nu, return_inverse=True)[1]
        with serial_blas(), np.errstate(all="ignore"), suppress(LinAlgError):  # if indefinite
            inverse = _constrained_inverse(square, side)
            coef = _descend(square.astype(np.float64), inverse, side, own)
    moved = np.flatnonzero(coef != own.coef)
    changed = free[put(moved)]
    variables.coef[changed] = put(coef[moved])
    return changed, put((coef - own.coef)[moved])


def _constrained_inverse(square: Array, side: Array) -> Array:
    """Turns residuals into the best move that keeps each side's sum, up to a factor."""
    ridge = _RIDGE[square.dtype.name] * len(square) ** 0.5 * np.eye(len(square))
    matrix = square.astype(np.float64) / abs(square).max() + ridge
    factor = cho_factor(matrix, check_finite=False)
    inverse = np.asfortranarray(cho_solve(factor, np.eye(len(square)), check_finite=False))
    for number in range(side.max() + 1):
        _forbid(inverse, 1.0 * (side == number))
    return inverse


def _forbid(inverse: Array, direction: Array) -> None:
    """Update `inverse` in place, so that its moves are orthogonal to `direction`."""
    image = inverse @ direction
    dger(-1 / (image @ direction), image, image, a=inverse, overwrite_a=True)


def _descend(tile: Array, inverse: Array, side: Array, variables: Variables) -> Array:
    """The new multipliers. Step lengths come from `tile`, so a poor `inverse` does no harm."""
    coef, residual, lower, upper = variables
    free = np.ones(len(coef))
    for _ in range(len(coef)):
        residual = residual - _side_means(residual, side, free)
        move = free * (inverse @ residual)
        move -= free * _side_means(move, side, free)  # what rounding has left of the sums
        slope, effect = residual @ move, tile @ move
        if not 0 < slope < np.inf:
            break
        bounds = np.where(move > 0, upper, lower)
        room = np.where(move != 0, (bounds - coef) / move, np.inf)
        first, bend = room.argmin(), move @ effect
        length = min(room[first], slope / bend if bend > 0 else np.inf)
        if length == np.inf:
            break
        coef, residual = np.clip(coef + length * move, lower, upper), residual - length * effect
        if length < room[first]:
            break
        coef[first], free[first] = bounds[first], 0
        _forbid(inverse, 1.0 * (np.arange(len(coef)) == first))
    return coef


def _side_means(values: Array, side: Array, free: Array) -> Array:
    return (np.bincount(side, values * free) / np.maximum(np.bincount(side, free), 1))[side]
