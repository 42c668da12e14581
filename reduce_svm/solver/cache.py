"""Kept rows of the kernel matrix, for data so wide that reading a value beats computing it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.kernels.primitives import tile_into
from reduce_svm.runtime.jit import hot
from reduce_svm.runtime.simd import (
    accumulate,
    aligned_empty,
    filled,
    item,
    lanes,
    load,
    take_ticket,
)
from reduce_svm.runtime.threads import run_tickets
from reduce_svm.solver.gram import Gram

import os
_DEAR = float(os.environ.get("DEAR", 96))  # multiply-adds a kernel value, from which keeping it pays
_READ_COST = 25  # of a kept value, in multiply-adds
_OWN_SHARE = 0.75  # of the room; shrunk problems get the rest
_STRIP = 2048  # columns a ticket: their sums stay in the first-level cache
_RUN = 8


def with_cache(gram: Gram, room: float) -> Gram:
    return CachedGram(gram, room) if gram.points.cost >= _DEAR else gram


class CachedGram(Gram):
    """Keeps the row of each variable that moves, until `room` bytes are full.

    A shrunk problem copies its rows from its `parent`, in which it is at `positions`. The parent
    needs the whole row anyway, to update the rows that were left out.
    """

    def __init__(
        self,
        gram: Gram,
        room: float,
        parent: "CachedGram | None" = None,
        positions: Array | None = None,
    ) -> None:
        super().__init__(gram.X, gram.index, gram.points, gram.ceiling)
        self._parent, self._positions = parent, positions
        width, dtype = gram.points.padded, gram.points.space.dtype
        capacity = int(min(len(gram), _OWN_SHARE * room / (width * np.dtype(dtype).itemsize)))
        self._store = aligned_empty(capacity * width, dtype).reshape(capacity, width)
        self._slots, self._used = np.full(len(gram), -1), 0
        self._room_left = room - self._store.nbytes

    def take(self, rows: Array) -> Gram:
        return CachedGram(super().take(rows), self._room_left, self, rows)

    def square(self, rows: Array) -> Array:
        chosen = self.points.take(rows)
        out = aligned_empty(len(rows) * chosen.padded, self._store.dtype).reshape(len(rows), -1)
        places = np.arange(len(rows))
        missing = places[self._copy_rows(rows, rows, places, out)]
        tile_into(out, missing, chosen, chosen, missing)
        return out

    def product(self, columns: Array, values: Array, rows: Array | None = None) -> Array:
        self._keep(columns)
        slots = self._slots[columns]
        kept = slots >= 0
        total = sum_rows(self._store, slots[kept], values[kept])[: len(self)]
        total = total if rows is None else total[rows]
        return total if kept.all() else total + super().product(columns[~kept], values[~kept], rows)

    def _keep(self, rows: Array) -> None:
        """Store these rows, as far as there is room."""
        new = rows[self._slots[rows] < 0][: len(self._store) - self._used]
        if not len(new):
            return
        slots, missing = self._used + np.arange(len(new)), np.ones(len(new), bool)
        if self._parent is not None and self._positions is not None:
            self._parent._keep(self._positions[new])
            missing = self._parent._copy_rows(self._positions[new], self._positions, slots, self._store)
        if missing.any():
            tile_into(self._store, slots[missing], self.points, self.points, new[missing])
        self._slots[new], self._used = slots, self._used + len(new)

    def _copy_rows(self, rows: Array, columns: Array, places: Array, out: Array) -> Array:
        """Copy K[rows, columns] to these places of `out` where it is kept; a mask of the rest."""
        slots = self._slots[rows]
        missing = slots < 0
        arguments = (self._store, slots[~missing], columns, places[~missing], out)
        _run_loop(_gather, len(arguments[1]), 2 * _READ_COST * len(columns), arguments)
        if self._parent is not None and self._positions is not None and missing.any():
            above = (self._positions[rows[missing]], self._positions[columns])
            missing[missing] = self._parent._copy_rows(*above, places[missing], out)
        return missing


def sum_rows(matrix: Array, rows: Array, weights: Array) -> Array:
    """weights @ matrix[rows] in float64, for rows that are whole vectors wide."""
    out = np.zeros(matrix.shape[1])
    cost = _READ_COST * min(_STRIP, len(out)) * max(1, len(rows))
    _run_loop(_sum_rows, -(-len(out) // _STRIP), cost, (matrix, rows, weights, out))
    return out


def _run_loop(loop: Callable[..., None], count: int, cost: float, arguments: tuple[Array, ...]) -> None:
    run_tickets(count, cost, lambda: partial(loop, *arguments))


@hot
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


@hot
def _sum_rows(matrix: Array, rows: Array, weights: Array, out: Array, tickets: Array) -> None:
    for _ in range(tickets[1]):
        number = take_ticket(tickets)
        if number >= tickets[1]:
            break
        for run in range(0, len(rows), _RUN):
            for k in range(number * _STRIP, min((number + 1) * _STRIP, len(out)), lanes(matrix)):
                total = filled(matrix, 0)
                for s in range(run, min(run + _RUN, len(rows))):
                    total += load(matrix, item(rows, s) * len(out) + k) * item(weights, s)
                accumulate(out, k, total, 1)
