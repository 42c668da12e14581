"""A Gaussian sum on up to three features, at a cost that does not grow with the sources.

A Gaussian is the convolution of two narrower ones, g. On evenly spaced nodes t,

    k(x, z) = c * sum over t of g(x, t) g(z, t),

to within rounding, since the trapezoid rule's error on a Gaussian falls like exp(-1 / spacing^2).
So the sources are spread onto a grid once, and each target reads the grid. Both g and the grid are
products over the features, so a target needs only one exponential a node and axis. The error is
small beside the weights, not beside the sum: far from all sources, a sum has no digits left.
"""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.kernels import loops
from reduce_svm.kernels.groups import grouped
from reduce_svm.kernels.places import bounding_boxes
from reduce_svm.kernels.space import Points
from reduce_svm.runtime.blas import serial_blas
from reduce_svm.runtime.jit import inline, no_alloc
from reduce_svm.runtime.simd import (
    accumulate,
    aligned_empty,
    exp2,
    filled,
    item,
    lanes,
    load,
    maximum,
    store,
    take_ticket,
)
from reduce_svm.runtime.threads import check_stop, run_tickets

# In the direct loop's kernel values: a target's cost for each cell and for each node, a source's as
# a multiple of a target's, and the cost of any grid.
_CELL_COST, _NODE_COST, _SPREAD_COST, _SETUP_COST = 1 / 16, 1, 4, 1e6
_LEAST_GAIN, _LEAST_GAIN_IF_LOCAL = 1.3, 30  # there the direct loop skips most sources
_FEWEST_SOURCES = 48
_MOST_CELLS = 1 << 18
_CHUNK_VALUES = 1 << 17


@dataclass(frozen=True)
class Grid:
    """Each feature's nodes lie in `nodes[edges[k] : edges[k + 1]]`.

    Values of g stop falling at 2^-`bits`, which keeps products clear of denormal numbers.
    """

    nodes: Array
    edges: Array
    spacing: float
    bits: float

    @classmethod
    def if_it_pays(cls, targets: Points, sources: Points, picks: Array) -> Self | None:
        n, m, space = len(targets), len(picks), sources.space
        if not space.gridded or m < _FEWEST_SOURCES or n * m < 2 * _SETUP_COST:
            return None
        # Whole multiples of 1/64, so that the nodes are exact in any precision.
        digits = np.finfo(space.dtype).nmant + 2
        spacing = math.floor(64 * math.pi / (2 * math.log(2) * math.sqrt(digits))) / 64
        bits = space.negligible_bits(m)
        low, high = bounding_boxes(sources.matrix.take(picks, axis=0), m)[0].astype(np.float64)
        first = np.floor((low - math.sqrt(bits / 2)) / spacing)
        counts = np.ceil((high + math.sqrt(bits / 2)) / spacing) - first + 1
        if not np.maximum(counts, abs(first)).prod() <= _MOST_CELLS:  # also if it overflowed
            return None
        cost = (n + _SPREAD_COST * m) * (_CELL_COST * counts.prod() + _NODE_COST * counts.sum())
        if (cost + _SETUP_COST) * (_LEAST_GAIN_IF_LOCAL if space.local else _LEAST_GAIN) > n * m:
            return None
        nodes = spacing * np.concatenate(list(map(np.arange, first, first + counts)))
        edges = np.append(0, np.cumsum(counts)).astype(np.int64)
        return cls(nodes.astype(space.dtype), edges, spacing, bits + 8)

    def add_sum(self, out: Array, targets: Points, sources: Points, weights: Array) -> None:
        """`out` is float64, and `targets.padded` long."""
        dtype, n_nodes, d = targets.space.dtype, len(self.nodes), len(self.edges) - 1
        if not (unit := float(abs(weights).max())):
            return
        cells = self._spread(sources, weights / unit)
        cells[abs(cells) < 2**-self.bits] = 0
        # Along the last axis, reading the grid is a dot product with each of its lines.
        n_lines, width = cells.shape
        lines = Points(targets.space.of_dot_products, cells.astype(dtype))
        groups = grouped(lines.layout, lines.rows, np.arange(n_lines))
        # A line's nodes on the other two axes. Node `n_nodes` stands for an absent one, and is 1.
        crossings = np.full((2, n_lines), n_nodes)
        places = np.indices(np.diff(self.edges)[:-1].tolist()).reshape(d - 1, n_lines)
        crossings[: d - 1] = places + self.edges[: d - 1, None]
        scale = unit * (self.spacing * math.sqrt(4 * math.log(2) / math.pi)) ** d
        slots = np.arange(n_nodes - width, n_nodes, dtype=np.uint32)
        reading = (targets.panels, self.nodes, self.edges, self.bits, groups, crossings, scale, out)

        def start() -> Any:
            values = aligned_empty((n_nodes + 1) * targets.lanes, dtype)
            values[:] = 1
            workspace = loops.Workspace(
                values, slots, aligned_empty(loops.BATCH * targets.lanes, dtype)
            )
            return lambda tickets: _read(tickets, workspace, *reading)

        run_tickets(len(out) // targets.lanes, targets.lanes * (cells.size + 16 * n_nodes), start)

    def _spread(self, sources: Points, weights: Array) -> Array:
        """The sum of weight times g at each node, with a row for each line along the last axis."""
        counts, lanes, d = np.diff(self.edges), sources.lanes, len(self.edges) - 1
        cells = np.zeros((counts[:-1].prod(), counts[-1]))
        step = lanes * max(1, _CHUNK_VALUES // (lanes * max(len(cells), len(self.nodes))))
        with serial_blas():
            for first in range(0, len(sources), step):
                check_stop()
                panels = sources.panels[first * d : (first + step) * d]
                values = np.empty((len(self.nodes), len(panels) // d), panels.dtype)
                _tabulate(panels, self.nodes, self.edges, self.bits, values)
                own = weights[None, first : first + step]
                *others, last = np.split(values[:, : own.size].astype(float), self.edges[1:-1])
                cells += reduce(_each_with_each, others, own) @ last.T
        return cells


def _each_with_each(a: Array, b: Array) -> Array:
    return (a[:, None] * b).reshape(-1, b.shape[1])


@inline
def _node_values(
    panels: Array,
    first: int,
    nodes: Array,
    edges: Array,
    bits: float,
    out: Array,
    at: int,
    step: int,
) -> None:
    """g of the panel from row `first`, for each node, at every `step`-th element from `at`."""
    d = len(edges) - 1
    for k in range(d):
        x = load(panels, first * d + k * lanes(panels))
        for node in range(item(edges, k), item(edges, k + 1)):
            gap = x - item(nodes, node)
            store(out, at + node * step, exp2(maximum((gap * -2) * gap, -bits)))


@no_alloc
def _tabulate(panels: Array, nodes: Array, edges: Array, bits: float, out: Array) -> None:
    for first in range(0, out.shape[1], lanes(panels)):
        _node_values(panels, first, nodes, edges, bits, out, first, out.shape[1])


@no_alloc
def _read(
    tickets: Array,
    workspace: loops.Workspace,
    panels: Array,
    nodes: Array,
    edges: Array,
    bits: float,
    groups: loops.RowArrays,
    crossings: Array,
    scale: float,
    out: Array,
) -> None:
    values, _, scratch = workspace
    width, n_lines = lanes(panels), crossings.shape[1]
    tiny = filled(scratch, 2.0**-bits)  # sums start from this, and so are never denormal
    for _ in range(tickets[1]):
        number = take_ticket(tickets)
        if number >= tickets[1]:
            break
        _node_values(panels, number * width, nodes, edges, bits, values, np.intp(0), width)
        for start in range(0, n_lines, loops.BATCH):
            count, total = min(loops.BATCH, n_lines - start), tiny
            loops.group_dots(workspace, np.intp(0), tiny, groups, start, count)
            for s in range(count):
                a, b = item(crossings, start + s), item(crossings, n_lines + start + s)
                total += (
                    load(values, a * width) * load(values, b * width) * load(scratch, s * width)
                )
            accumulate(out, number * width, total, scale)
