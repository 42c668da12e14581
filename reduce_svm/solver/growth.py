"""A small problem's descent, in compiled code, on one working set that only grows.

Each round adds the worst violators and keeps their rows of the kernel matrix. Most other rows are
never computed, and none is computed twice.
"""

import math

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.kernels import loops
from reduce_svm.kernels.cpu import empty_tile, tile_into
from reduce_svm.kernels.groups import grouped
from reduce_svm.runtime.jit import jit, no_alloc
from reduce_svm.runtime.simd import item, lanes
from reduce_svm.runtime.threads import check_stop
from reduce_svm.solver import cache, smo
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.limits import Limits
from reduce_svm.solver.smo import Variables

_FEWEST_STRIPES, _GROWTH = 24, 6  # a round adds up to two rows a stripe: a third of the set
_SHARED_TILE = 1.5e7  # multiply-adds from which a tile is worth other threads
_SLICE_STEPS = 30_000


def largest_set(gram: Gram, room: float) -> int:
    """The largest set whose rows, square and outgrown square fit in `room` bytes."""
    n, values = gram.points.padded, room / np.dtype(gram.space.dtype).itemsize
    return int(min((math.sqrt(n * n + 8 * values) - n) / 4, len(gram)))


def grow(
    gram: Gram, variables: Variables, tol: float, rounding: float, most_rows: int, limits: Limits
) -> int:
    """Descend until the set is full, time is up or the steps are many. Returns their count."""
    points, dtype = gram.points, gram.space.dtype
    rows, taken = np.empty(most_rows, np.int64), np.zeros(len(gram), np.uint8)
    store, square = empty_tile(points, most_rows), np.empty((0, 0), dtype)
    own_rows = _SHARED_TILE / (len(gram) * points.cost) if gram.space.kernel.built_in else 0.0
    values = (points.layout, points.rows, points.workspace(), own_rows)
    known = count = steps = 0
    while True:
        check_stop()
        state = (rows, taken, store, square, known, count, steps)
        stops = (tol, rounding, 0 if limits.overdue else _SLICE_STEPS)
        square, known, count, steps = rounds(variables, *state, *values, *stops)
        if count == known:
            return steps
        tile_into(points, points, rows[known:count], store, np.arange(known, count))


@jit
def rounds(
    variables: Variables,
    rows: Array,
    taken: Array,
    store: Array,
    square: Array,
    known: int,
    count: int,
    steps: int,
    layout: loops.Layout,
    points: loops.RowArrays,
    workspace: loops.Workspace,
    own_rows: float,
    tol: float,
    rounding: float,
    most_steps: int,
) -> tuple[Array, int, int, int]:
    """Rounds of SMO and growth. Returns `square`, `known`, `count` and `steps` as they then are.

    The set is `rows[:count]`, which `taken`, of shape (n,), marks. `store` holds their rows of the
    kernel matrix, and `square` the values among the first `known` of them. It returns early where
    a round adds more than `own_rows`, for the caller to compute those on several threads.
    """
    sums = np.empty(store.shape[1])
    tickets, places = np.empty(2, np.int64), np.arange(len(rows))
    while True:
        if count:
            square = _extended(square, store, rows, known, count)
            # Once few rows join, the set is nearly final, and worth solving to the end.
            reduction = 0.05 if 20 * (count - known) > count else 1e-3
            known, limits = count, (0.9 * tol, reduction, 20 * count + 1000, False)
            changed, changes, more = smo.optimise(square, rows[:count], variables, *limits)
            steps += more
            if more == 0:
                return square, known, count, steps
            _subtract_rows(store, rows, changed, changes, sums, variables.residual, tickets)
        centre, norm, n_free = smo.free_summary(variables)
        top, bottom = smo.extremes(variables)
        if not top - bottom > max(tol, rounding * norm) or steps > most_steps:
            return square, known, count, steps
        centre = centre if n_free else (top + bottom) / 2
        band = 0.02 * (top - bottom)
        stripes = max(_FEWEST_STRIPES, count // _GROWTH)
        values, picks = smo.stripe_extremes(variables, taken, stripes)
        for s in range(stripes):
            rises = values[0, s] >= min(top, centre + band)
            falls = values[1, s] <= max(bottom, centre - band)
            for pick, violates in ((picks[0, s], rises), (picks[1, s], falls)):
                if violates and pick >= 0 and not taken[pick]:
                    if count == len(rows):
                        return square, known, known, steps
                    rows[count], taken[pick] = pick, 1
                    count += 1
        if count - known > own_rows or not count:  # NaN residuals leave none
            return square, known, count, steps
        tickets[0], tickets[1] = 0, store.shape[1] // lanes(store)
        if count > known:
            new = rows[known:count]
            sources = grouped(layout, points, new)
            loops.tile_loop(
                tickets, layout, points, workspace, sources, new, places[known:count], store
            )


@jit
def _extended(square: Array, store: Array, rows: Array, known: int, count: int) -> Array:
    """`square` for `count` rows. Old rows have left the cache, so they are extended by symmetry."""
    width = lanes(store)
    if count > len(square):
        size = -(-min(max(3 * count, 256), len(rows)) // width) * width
        size += width * (size % 256 == 0)  # columns a power of two apart would share cache lines
        larger = np.empty((size, size), store.dtype)
        for a in range(known):
            for b in range(known):
                larger[a, b] = square[a, b]
        square = larger
    for a in range(known, count):
        row = square[a]
        for b in range(count):
            row[b] = item(store, a * store.shape[1] + item(rows, b))
    for a in range(count):
        row = square[a]
        for b in range(known, count if a < known else 0):
            row[np.uintp(b)] = item(square, b * len(square) + a)
        for b in range(count, -(-count // width) * width):
            row[np.uintp(b)] = 0
    return square


@no_alloc
def _subtract_rows(
    store: Array,
    rows: Array,
    changed: Array,
    changes: Array,
    sums: Array,
    residual: Array,
    tickets: Array,
) -> None:
    place = 0
    for k in range(len(changed)):  # which come in the set's order
        while rows[place] != changed[k]:
            place += 1
        changed[k] = place
    for i in range(len(sums)):
        sums[i] = 0
    tickets[0], tickets[1] = 0, -(-len(sums) // cache.STRIP)
    cache.sum_loop(store, changed, changes, sums, tickets)
    for i in range(len(residual)):
        residual[i] -= sums[i]
