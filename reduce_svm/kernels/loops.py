"""The compiled loops behind every kernel value.

Targets lie in *panels*: one vector of rows, feature by feature. Sources come from `groups.py`, and
are broadcast. `_compare` sets one panel against a batch of sources; the tile and the weighted sum
differ only in what they do with the result.

Threads draw panel numbers from the counter `tickets[0]`, up to `tickets[1]`. That is a `for` loop,
since Numba fails to type a draw in the condition of a `while`.
"""

from typing import Any, NamedTuple

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.runtime.jit import inline, no_alloc, summing
from reduce_svm.runtime.simd import (
    accumulate,
    exp2,
    filled,
    item,
    lanes,
    load,
    maximum,
    minimum,
    store,
    take_ticket,
)

# The forms of `_apply_formula`, and of cuda/compare.cu in the same order. Those up to CLOSENESS are
# functions of a distance, and the others of a dot product.
GAUSSIAN, EPANECHNIKOV, CLOSENESS, POLYNOMIAL, SIGMOID = range(5)

GROUP = 6
# Sources at a time, whose values stay in the first-level cache. The loops write whole groups, or
# three sources at once, so it must be a multiple of both.
BATCH = 48
RUN = 8  # terms added in float32 before the float64 total; more would cost accuracy
_TWO_LOG2_E = 2 * np.log2(np.e)


class Formula(NamedTuple):
    form: int
    degree: int
    coef0: float


class Layout(NamedTuple):
    """A `Formula`, then the `Space`'s attributes of these names."""

    form: int
    degree: int
    coef0: float
    direct: bool
    group: int
    n_features: int


class RowArrays(NamedTuple):
    """The parts of a CSR matrix, or a flat dense one with `columns` and `starts` empty."""

    values: Array
    columns: Array
    starts: Array
    norm_terms: Array  # half of each squared norm; `grouped` makes it a sum's first term


class Workspace(NamedTuple):
    panels: Array
    slots: Array  # each column's place in a panel
    scratch: Array  # `BATCH` vectors


class Nearby(NamedTuple):
    """What finds the sources within reach of a panel. With `boxes` empty, all are."""

    boxes: Array  # shape (n_panels, 2, d): the lowest and highest corner of each panel of targets
    panels: Array  # of the sources
    box: Array  # shape (2, d): around all sources
    reach: float  # a squared distance
    positions: Array  # of the sources within reach, among the picks
    rows: Array  # and among all rows


@no_alloc
def pack_panels(X: Array, panels: Array) -> None:
    n, d = X.shape
    width = lanes(panels)
    for first in range(0, n, width):
        for k in range(d):
            offset = first * d + k * width
            store(panels, offset, filled(panels, 0))
            for lane in range(min(width, n - first)):
                panels[np.uintp(offset + lane)] = item(X, (first + lane) * d + k)


@inline
def _open_panel(targets: RowArrays, workspace: Workspace, first: int) -> int:
    """Spread a sparse panel over the columns that it uses. Dense panels are packed already.

    `slots` then maps a column to its vector in `panels`; vector 0 holds the other columns' zeros.
    Returns the count of vectors in use.
    """
    values, columns, starts, _ = targets
    panels, slots, _ = workspace
    width, used = lanes(values), 1
    for row in range(first, min(first + width, len(starts) - 1)):
        for entry in range(item(starts, row), item(starts, row + 1)):
            column = item(columns, entry)
            new = slots[column] == 0  # as arithmetic, since a branch would mispredict
            slot = slots[column] = slots[column] | (used & -np.intp(new))
            used += new
            panels[np.uintp(slot * width + row - first)] = item(values, entry)
    return used


@inline
def _close_panel(targets: RowArrays, workspace: Workspace, first: int, used: int) -> None:
    values, columns, starts, _ = targets
    panels, slots, _ = workspace
    if len(starts):
        for entry in range(starts[first], starts[min(first + lanes(values), len(starts) - 1)]):
            slots[item(columns, entry)] = 0
        for slot in range(used):
            store(panels, slot * lanes(panels), filled(panels, 0))


@inline
def _dense_closeness(
    panels: Array, offset: int, values: Array, picks: Array, d: int, out: Array
) -> None:
    """-|x - z|^2 from differences, three sources at a time. A fourth would spill registers."""
    width, last = lanes(out), len(picks) - 1
    for s in range(0, len(picks), 3):
        z0, z1 = item(picks, s) * d, item(picks, min(s + 1, last)) * d
        z2 = item(picks, min(s + 2, last)) * d
        a0 = a1 = a2 = filled(out, 0)
        for k in range(d):
            x = load(panels, offset + k * width)
            d0, d1 = x - item(values, z0 + k), x - item(values, z1 + k)
            d2 = x - item(values, z2 + k)
            a0, a1, a2 = a0 - d0 * d0, a1 - d1 * d1, a2 - d2 * d2
        store(out, s * width, a0)
        store(out, (s + 1) * width, a1)
        store(out, (s + 2) * width, a2)


@inline
def group_dots(
    workspace: Workspace, offset: int, base: Any, groups: RowArrays, start: int, count: int
) -> None:
    """The panel's dot products with `count` sources. Six at a time keep the multipliers full."""
    values, columns, firsts, offsets = groups
    panel, slots, out = workspace
    width = lanes(out)
    for s in range(0, count, GROUP):
        at, group = start + s, (start + s) // GROUP
        a0, a1 = base + item(offsets, at), base + item(offsets, at + 1)
        a2, a3 = base + item(offsets, at + 2), base + item(offsets, at + 3)
        a4, a5 = base + item(offsets, at + 4), base + item(offsets, at + 5)
        for entry in range(item(firsts, group), item(firsts, group + 1)):
            x, z = load(panel, offset + slots[item(columns, entry)] * width), entry * GROUP
            a0, a1 = a0 + x * item(values, z), a1 + x * item(values, z + 1)
            a2, a3 = a2 + x * item(values, z + 2), a3 + x * item(values, z + 3)
            a4, a5 = a4 + x * item(values, z + 4), a5 + x * item(values, z + 5)
        store(out, s * width, a0)
        store(out, (s + 1) * width, a1)
        store(out, (s + 2) * width, a2)
        store(out, (s + 3) * width, a3)
        store(out, (s + 4) * width, a4)
        store(out, (s + 5) * width, a5)


@inline
def _single_dots(
    workspace: Workspace, base: Any, groups: RowArrays, start: int, count: int
) -> None:
    """`group_dots` for rows that share too few columns to be grouped."""
    values, columns, firsts, offsets = groups
    panel, slots, out = workspace
    width = lanes(out)
    for s in range(count):
        first, stop = item(firsts, start + s), item(firsts, start + s + 1)
        even, odd = base + item(offsets, start + s), filled(out, 0)
        if (stop - first) & 1:
            odd = load(panel, slots[item(columns, first)] * width) * item(values, first)
            first += 1
        for at in range(first, stop, 2):
            even += load(panel, slots[item(columns, at)] * width) * item(values, at)
            odd += load(panel, slots[item(columns, at + 1)] * width) * item(values, at + 1)
        store(out, s * width, even + odd)


@inline
def _compare(
    layout: Layout,
    targets: RowArrays,
    workspace: Workspace,
    first: int,
    sources: RowArrays,
    start: int,
    batch: Array,
) -> None:
    """Vector s of the scratch becomes the panel's closeness to, or dot with, a source.

    That is row `batch[s]` for direct differences, and else the grouped row `start + s`.
    """
    d, out = layout.n_features, workspace.scratch
    if layout.direct:
        _dense_closeness(workspace.panels, first * d, sources.values, batch, d, out)
        return
    base = load(targets.norm_terms, first) * -2 if layout.form <= CLOSENESS else filled(out, 0)
    if layout.group == 1:
        _single_dots(workspace, base, sources, start, len(batch))
    else:
        offset = 0 if len(targets.starts) else first * d
        group_dots(workspace, offset, base, sources, start, len(batch))


@inline
def _apply_formula(layout: Layout, scratch: Array, count: int) -> None:
    """Turn the scratch, which holds -|x - z|^2 or x.z, into kernel values.

    The features are scaled, so gamma does not appear. Each form has a loop free of branches.
    """
    form, degree, coef0 = layout.form, layout.degree, layout.coef0
    vectors = range(0, count * lanes(scratch), lanes(scratch))
    if form == GAUSSIAN:  # 2^-|x - z|^2
        for at in vectors:
            store(scratch, at, exp2(load(scratch, at)))
    elif form == EPANECHNIKOV:  # max(0, 1 - |x - z|^2)
        for at in vectors:
            store(scratch, at, maximum(load(scratch, at) + 1, 0))
    elif form == SIGMOID:  # tanh(x.z + coef0)
        for at in vectors:
            growth = exp2(minimum((load(scratch, at) + coef0) * _TWO_LOG2_E, 64))
            store(scratch, at, (growth - 1) / (growth + 1))
    elif form == POLYNOMIAL:  # (x.z + coef0)^degree
        for at in vectors:
            value, power, bits = load(scratch, at) + coef0, filled(scratch, 1), degree
            while bits:
                if bits & 1:
                    power *= value
                value *= value
                bits >>= 1
            store(scratch, at, power)


@summing
def _boxes_apart(a: Array, b: Array) -> float:
    total = zero = a.dtype.type(0)
    for k in range(a.shape[1]):
        gap = max(a[0, k] - b[1, k], b[0, k] - a[1, k], zero)
        total += gap * gap
    return total


@inline
def _keep_nearby(nearby: Nearby, number: int, picks: Array, scratch: Array) -> int:
    """List the picks within reach of a panel's bounding box, and count them."""
    boxes, panels, box, reach, positions, rows = nearby
    width, d, count = lanes(scratch), boxes.shape[2], 0
    if _boxes_apart(boxes[number], box) >= reach:
        return 0
    for first in range(0, len(picks), width):
        distance = filled(scratch, 0)
        for k in range(d):
            z = load(panels, first * d + k * width)
            low, high = item(boxes, 2 * number * d + k), item(boxes, (2 * number + 1) * d + k)
            outside = z - minimum(maximum(z, low), high)
            distance += outside * outside
        store(scratch, 0, distance)
        for s in range(first, min(first + width, len(picks))):
            positions[np.uintp(count)], rows[np.uintp(count)] = s, item(picks, s)
            count += item(scratch, s - first) < reach
    return count


@no_alloc
def tile_loop(
    tickets: Array,
    layout: Layout,
    targets: RowArrays,
    workspace: Workspace,
    sources: RowArrays,
    picks: Array,
    places: Array,
    out: Array,
) -> None:
    """Row `places[s]` of `out` becomes the kernel of source `picks[s]` with every target."""
    for _ in range(tickets[1]):
        number = take_ticket(tickets)
        if number >= tickets[1]:
            break
        first = number * lanes(out)
        used = _open_panel(targets, workspace, first)
        for start in range(0, len(picks), BATCH):
            batch = picks[start : start + BATCH]
            _compare(layout, targets, workspace, first, sources, start, batch)
            _apply_formula(layout, workspace.scratch, len(batch))
            for s in range(len(batch)):
                offset = item(places, start + s) * out.shape[1] + first
                store(out, offset, load(workspace.scratch, s * lanes(out)))
        _close_panel(targets, workspace, first, used)


@no_alloc
def sum_loop(
    tickets: Array,
    layout: Layout,
    targets: RowArrays,
    workspace: Workspace,
    sources: RowArrays,
    picks: Array,
    weights: tuple[Array, Array, Array],
    out: Array,
    nearby: Nearby,
) -> None:
    """Add weighted kernel values to `out`, float64 of shape (outputs, padded targets).

    `weights` is CSR with a row for each pick, so that one kernel value serves many outputs. With
    one output, only its values are read.
    """
    factors, outputs, starts = weights
    scratch, positions, rows = workspace.scratch, nearby.positions, nearby.rows
    for _ in range(tickets[1]):
        number = take_ticket(tickets)
        if number >= tickets[1]:
            break
        first = number * lanes(scratch)
        used = _open_panel(targets, workspace, first)
        count = _keep_nearby(nearby, number, picks, scratch) if len(nearby.boxes) else len(picks)
        for start in range(0, count, BATCH):
            batch = rows[start : min(start + BATCH, count)]
            _compare(layout, targets, workspace, first, sources, start, batch)
            _apply_formula(layout, scratch, len(batch))
            if len(out) == 1:
                for run in range(0, len(batch), RUN):
                    total = filled(scratch, 0)
                    for s in range(run, min(run + RUN, len(batch))):
                        factor = item(factors, item(positions, start + s))
                        total += load(scratch, s * lanes(scratch)) * factor
                    accumulate(out, first, total, 1)
                continue
            for s in range(len(batch)):
                values, position = load(scratch, s * lanes(scratch)), item(positions, start + s)
                for entry in range(item(starts, position), item(starts, position + 1)):
                    offset = item(outputs, entry) * out.shape[1] + first
                    accumulate(out, offset, values, item(factors, entry))
        _close_panel(targets, workspace, first, used)
