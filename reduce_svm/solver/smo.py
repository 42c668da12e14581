"""The compiled steps of the dual solver: choosing a working set, and SMO inside it.

A variable can *rise* below its upper bound and *fall* above its lower one. The point is optimal
when no residual that can rise exceeds one that can fall; the largest excess is the KKT gap.
"""

from typing import NamedTuple

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.runtime.jit import inline, jit, no_alloc, summing
from reduce_svm.runtime.simd import filled, item, lanes, largest_tag, load, maximum, store, tagged

FLAT = 1e-12  # the least curvature of a step, as in LIBSVM


class Variables(NamedTuple):
    """The signed multipliers, their residuals and their bounds: each of shape (n,)."""

    coef: Array
    residual: Array
    lower: Array
    upper: Array

    def take(self, rows: Array) -> "Variables":
        return Variables(*(array[rows] for array in self))

    def free(self) -> Array:
        return np.flatnonzero((self.lower < self.coef) & (self.coef < self.upper))


@jit
def stripe_extremes(variables: Variables, barred: Array, stripes: int) -> tuple[Array, Array]:
    """In each stripe of rows, the highest riser and the lowest faller that are not `barred`.

    Returns their residuals and their rows, of shape (2, stripes). Row i lies in stripe i % stripes.
    """
    coef, residual, lower, upper = variables
    values, rows = np.empty((2, stripes)), np.empty((2, stripes), np.int64)
    high, low, riser, faller = values[0], values[1], rows[0], rows[1]
    for s in range(stripes):
        high[s], low[s], riser[s], faller[s] = -np.inf, np.inf, -1, -1
    for first in range(0, len(coef), stripes):
        count = min(stripes, len(coef) - first)
        for s in range(count):
            i = first + s
            better = (item(coef, i) < item(upper, i)) & (item(residual, i) > high[s])
            if better & (item(barred, i) == 0):
                high[s], riser[s] = item(residual, i), i
        for s in range(count):
            i = first + s
            better = (item(coef, i) > item(lower, i)) & (item(residual, i) < low[s])
            if better & (item(barred, i) == 0):
                low[s], faller[s] = item(residual, i), i
    return values, rows


@no_alloc
def extremes(variables: Variables) -> tuple[float, float]:
    """The highest residual that can rise, and the lowest that can fall."""
    coef, residual, lower, upper = variables
    top, bottom = -np.inf, np.inf
    for i in range(len(coef)):
        top = max(top, residual[i] if coef[i] < upper[i] else -np.inf)
        bottom = min(bottom, residual[i] if coef[i] > lower[i] else np.inf)
    return top, bottom


@jit
def choose_working_set(
    variables: Variables, previous: Array, size: int
) -> tuple[Array, float, float]:
    """The worst violators and half of the `previous` set, free rows first. Also `extremes`.

    Taking the worst of each stripe of rows needs no sort, and includes the worst of all.
    """
    coef, residual, lower, upper = variables
    taken, kept = np.zeros(len(coef), np.uint8), np.empty(size, np.int64)
    n_kept, top, bottom = 0, -np.inf, np.inf
    for want_free in (True, False):
        for i in previous:
            if n_kept < size // 2 and (lower[i] < coef[i] < upper[i]) == want_free:
                kept[n_kept], taken[i] = i, 1
                n_kept += 1
                top = max(top, residual[i] if coef[i] < upper[i] else -np.inf)
                bottom = min(bottom, residual[i] if coef[i] > lower[i] else np.inf)
    values, rows = stripe_extremes(variables, taken, (size - n_kept) // 2)
    chosen, count = np.empty(size, np.int64), 0
    for s in range(rows.shape[1]):
        top, bottom = max(top, values[0, s]), min(bottom, values[1, s])
        for pick in (rows[0, s], rows[1, s]):
            if pick >= 0 and not taken[pick]:
                chosen[count], taken[pick] = pick, 1
                count += 1
    for k in range(n_kept):
        chosen[count + k] = kept[k]
    return chosen[: count + n_kept], top, bottom


@summing
def free_summary(variables: Variables) -> tuple[float, float, float]:
    """The free variables' mean residual, the norm of `coef`, and how many are free."""
    coef, residual, lower, upper = variables
    total = count = squares = 0.0
    for i in range(len(coef)):
        free = (lower[i] < coef[i]) & (coef[i] < upper[i])
        total += residual[i] if free else 0.0
        count += free
        squares += coef[i] * coef[i]
    return total / count, np.sqrt(squares), count


@no_alloc
def mark_contenders(variables: Variables, low: float, high: float, out: Array) -> None:
    coef, residual, lower, upper = variables
    for i in range(len(coef)):
        rises = (coef[i] < upper[i]) & (residual[i] > low)
        out[i] = rises | ((coef[i] > lower[i]) & (residual[i] < high))


@inline
def barrier(square: Array) -> float:
    """What keeps a variable from being chosen. It is finite, since a tagged infinity is NaN."""
    return np.finfo(square.dtype).max / 4


@inline
def least_curvature(diagonal: Array) -> float:
    """`FLAT`, or that share of the kernel's values where they are all small."""
    largest = 0.0
    for value in diagonal:
        largest = max(largest, abs(value))
    return FLAT * min(largest, 1.0) if largest else FLAT


@jit
def open_set(
    square: Array, rows: Array, variables: Variables, nu: bool
) -> tuple[Variables, Array, float]:
    """A working set's copy of its variables, its vectors of shape (6, padded), and its gap.

    The vectors are the residuals, the diagonal, and barriers: against rising for each of two sides,
    then against falling. Unless `nu`, all variables are on the first side.
    """
    q = len(rows)
    padded = -(-q // lanes(square)) * lanes(square)
    memory = np.empty(6 * padded + lanes(square), square.dtype)
    skip = -np.intp(memory.ctypes.data) % 64 // memory.itemsize
    vectors = memory[skip : skip + 6 * padded].reshape(6, padded)
    own = Variables(np.empty(q), np.empty(q), np.empty(q), np.empty(q))
    for k, row in enumerate(rows):
        own.coef[k], own.residual[k] = variables.coef[row], variables.residual[row]
        own.lower[k], own.upper[k] = variables.lower[row], variables.upper[row]
    top, bottom = extremes(own)
    middle = (top + bottom) / 2  # residuals near zero keep their digits in float32
    for kind in range(6):
        for k in range(padded):
            vectors[kind, k] = 0 if kind < 2 else barrier(square)
    for k in range(q):
        side = int(nu and own.upper[k] <= 0)
        vectors[0, k], vectors[1, k] = own.residual[k] - middle, square[k, k]
        if own.coef[k] < own.upper[k]:
            vectors[2 + side, k] = 0
        if own.coef[k] > own.lower[k]:
            vectors[4 + side, k] = 0
    return own, vectors, top - bottom


@jit
def close_set(rows: Array, value: Array, coef: Array) -> tuple[Array, Array]:
    """Update `coef`, and return the rows that changed and their changes."""
    changed, changes, count = np.empty(len(rows), np.int64), np.empty(len(rows)), 0
    for k in range(len(rows)):
        if value[k] != coef[rows[k]]:
            changed[count], changes[count] = rows[k], value[k] - coef[rows[k]]
            coef[rows[k]] = value[k]
            count += 1
    return changed[:count], changes[:count]


@jit
def optimise(
    square: Array,
    rows: Array,
    variables: Variables,
    tol: float,
    reduction: float,
    max_steps: int,
    nu: bool,
) -> tuple[Array, Array, int]:
    """Second-order SMO (Fan, Chen and Lin, 2005) on `rows`, whose kernel values start `square`.

    Stops at a gap of `tol`, or `reduction` times the gap on entry. Updates `coef`, and returns
    the rows that changed, their changes and the number of steps. If `nu`, positive and negative
    variables take turns, and a step stays among them.
    """
    stride, width, barred = square.shape[1], lanes(square), barrier(square)
    (value, _, low, high), vectors, gap = open_set(square, rows, variables, nu)
    r, diagonal = vectors[0], vectors[1]
    goal, padded, flat = max(tol, reduction * gap), len(r), least_curvature(diagonal)

    steps, i, j, step, side, idle = 0, 0, 0, 0.0, 0, 0
    while steps < max_steps and gap > goal and idle <= nu:
        side ^= nu
        no_rise, no_fall = vectors[2 + side], vectors[4 + side]
        highest = filled(square, -barred)
        for k in range(0, padded, width):
            change = load(square, i * stride + k) - load(square, j * stride + k)
            updated = load(r, k) - change * step
            store(r, k, updated)
            highest = maximum(highest, tagged(updated - load(no_rise, k), k))
        i = min(largest_tag(highest), len(rows) - 1)  # the padding, if nothing can rise

        best = widest = filled(square, -barred)
        for k in range(0, padded, width):
            excess = maximum(item(r, i) - load(r, k) - load(no_fall, k), 0)
            cross = load(square, i * stride + k)
            curvature = maximum(item(diagonal, i) + load(diagonal, k) - 2 * cross, flat)
            best = maximum(best, tagged(excess * excess / curvature, k))
            widest = maximum(widest, tagged(excess, k))
        j, far = largest_tag(best), largest_tag(widest)
        if no_rise[i] or no_fall[far] or r[i] - r[far] <= goal:
            j, step, idle = i, 0.0, idle + 1
            continue
        if no_fall[j] or r[j] >= r[i]:  # the gains overflowed or underflowed
            j = far

        bend = np.float64(diagonal[i]) + diagonal[j] - 2 * np.float64(square[i, j])
        room_i, room_j = high[i] - value[i], value[j] - low[j]
        step = min((np.float64(r[i]) - r[j]) / max(bend, flat), room_i, room_j)
        value[i] = high[i] if step == room_i else value[i] + step
        value[j] = low[j] if step == room_j else value[j] - step
        for k in (i, j):
            no_rise[k] = 0 if value[k] < high[k] else barred
            no_fall[k] = 0 if value[k] > low[k] else barred
        steps, idle = steps + 1, 0

    changed, changes = close_set(rows, value, variables.coef)
    return changed, changes, steps
