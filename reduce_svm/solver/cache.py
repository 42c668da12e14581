"""Kept rows of the kernel matrix, for data so wide that reading a value beats computing it."""

from functools import partial

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.kernels.cpu import empty_tile, tile_into
from reduce_svm.kernels.loops import RUN
from reduce_svm.runtime.jit import no_alloc
from reduce_svm.runtime.simd import accumulate, filled, item, lanes, load, take_ticket
from reduce_svm.runtime.threads import run_tickets
from reduce_svm.solver.gram import Gram

_READ_COST = 25  # of a kept value, in multiply-adds
STRIP = 2048  # columns a ticket: their sums stay in the first-level cache


class CachedGram(Gram):
    """Keeps the row of each variable that moves, while `room` lasts.

    The rows of the `likely` ones are computed at once, which is faster than a few at a time.
    """

    def __init__(self, gram: Gram, room: float, likely: Array) -> None:
        super().__init__(gram.X, gram.index, gram.points, gram.ceiling)
        self._store = empty_tile(gram.points, gram.rows_within(room))
        self._slots, self._used = np.full(len(gram), -1), 0
        self._keep(likely)

    def _keep(self, rows: Array) -> None:
        if len(new := rows[self._slots[rows] < 0][: len(self._store) - self._used]):
            self._slots[new] = self._used + np.arange(len(new))
            self._used += len(new)
            tile_into(self.points, self.points, new, self._store, self._slots[new])

    def square(self, rows: Array) -> Array:
        chosen, slots = self.points.take(rows), self._slots[rows]
        kept, missing = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        out = empty_tile(chosen, len(rows))
        gather = partial(_gather, self._store, slots[kept], rows, kept, out)
        run_tickets(len(kept), _READ_COST * len(self), lambda: gather)
        if len(missing):
            tile_into(chosen, chosen, missing, out, missing)
        return out

    def product(self, columns: Array, values: Array, rows: Array | None = None) -> Array:
        self._keep(columns)
        kept = self._slots[columns] >= 0
        total = sum_rows(self._store, self._slots[columns[kept]], values[kept])[: len(self)]
        if not kept.all():
            total += super().product(columns[~kept], values[~kept])
        return total if rows is None else total[rows]


def sum_rows(matrix: Array, rows: Array, weights: Array) -> Array:
    """weights @ matrix[rows] in float64, for rows that are whole vectors wide."""
    out = np.zeros(matrix.shape[1])
    cost = _READ_COST * min(STRIP, len(out)) * max(1, len(rows))
    run_tickets(-(-len(out) // STRIP), cost, lambda: partial(sum_loop, matrix, rows, weights, out))
    return out


@no_alloc
def _gather(
    store: Array, slots: Array, columns: Array, places: Array, out: Array, tickets: Array
) -> None:
    for _ in range(tickets[1]):
        number = take_ticket(tickets)
        if number >= tickets[1]:
            break
        start, row = slots[number] * store.shape[1], out[places[number]]
        for k in range(len(columns)):
            row[k] = item(store, start + columns[k])
        for k in range(len(columns), len(row)):
            row[k] = 0


@no_alloc
def sum_loop(matrix: Array, rows: Array, weights: Array, out: Array, tickets: Array) -> None:
    for _ in range(tickets[1]):
        number = take_ticket(tickets)
        if number >= tickets[1]:
            break
        for run in range(0, len(rows), RUN):
            for k in range(number * STRIP, min((number + 1) * STRIP, len(out)), lanes(matrix)):
                total = filled(matrix, 0)
                for s in range(run, min(run + RUN, len(rows))):
                    total += load(matrix, item(rows, s) * len(out) + k) * item(weights, s)
                accumulate(out, k, total, 1)
