"""The `Device` that is the CPU: on the allowed threads, and in slices that Ctrl-C can end."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import singledispatch
from typing import Any

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.kernels import loops
from reduce_svm.kernels.grid import Grid
from reduce_svm.kernels.groups import Sources
from reduce_svm.kernels.places import bounding_boxes
from reduce_svm.kernels.space import Points
from reduce_svm.kernels.weights import SharedWeights
from reduce_svm.runtime.simd import aligned_empty
from reduce_svm.runtime.threads import run_tickets

TILE_VALUES = 1 << 18  # stay in the cache
_GROUPED_VALUES = 1 << 20  # of a sum's sources at a time, since their groups are a copy
_COPIED_VALUES = 1 << 23  # the same for other copies of sources, where parts cost more time

put = fetch = np.asarray
own_stream = nullcontext


def arange(count: int) -> Array:
    return np.arange(count)


def in_parts(count: int, step: int, work: Callable[[slice], None]) -> None:
    for start in range(0, count, step):
        work(slice(start, min(start + step, count)))


def _run(
    loop: Callable[..., None],
    targets: Points,
    n_picks: int,
    arguments: Callable[[], tuple[Any, ...]],
) -> None:
    """`arguments` is called once for each thread."""

    def start() -> Callable[[Array], None]:
        rest = (targets.layout, targets.rows, targets.workspace(), *arguments())
        return lambda tickets: loop(tickets, *rest)

    cost = targets.lanes * max(1, n_picks) * targets.cost
    run_tickets(targets.padded // targets.lanes, cost, start)


@singledispatch
def add_sums(
    targets: Points,
    sources: Points,
    out: Array,
    chosen: Sources,
    weights: tuple[Array, Array, Array],
) -> None:
    """Add to `out`, of shape (outputs, `targets.padded`). `weights` is as in `loops.sum_loop`."""
    grouped, picks, order = chosen
    dtype, m = targets.space.dtype, len(picks)
    if len(out) == 1 and (grid := Grid.if_it_pays(targets, sources, picks)):
        grid.add_sum(out[0], targets, sources.take(picks), weights[0])
        return
    skips = targets.space.local and len(targets) > 4 * targets.lanes
    boxes, panels, around = (np.empty((0,) * ndim, dtype) for ndim in (3, 1, 2))
    if skips and m:
        own = sources.take(picks)
        boxes, panels, around = targets.boxes, own.panels, bounding_boxes(own.matrix, m)[0]
    reach = targets.space.kernel.reach(targets.space.negligible_bits(m))

    def arguments() -> tuple[Any, ...]:
        nearby = loops.Nearby(boxes, panels, around, reach, order.copy(), picks.copy())
        return grouped, picks, weights, out, nearby

    _run(loops.sum_loop, targets, m, arguments)


def empty_tile(targets: Points, n_rows: int) -> Array:
    flat = aligned_empty(n_rows * targets.padded, targets.space.dtype)
    return flat.reshape(n_rows, targets.padded)


@singledispatch
def tile_into(targets: Points, sources: Points, picks: Array, out: Array, places: Array) -> None:
    """Row `places[s]` of `out`, `targets.padded` wide, becomes k(sources[picks[s]], targets)."""

    def fill(part: slice) -> None:
        grouped, own, order = sources.as_sources(picks[part])
        arguments = (grouped, own, places[part][order], out)
        _run(loops.tile_loop, targets, len(own), lambda: arguments)

    in_parts(len(picks), _step(sources, _COPIED_VALUES), fill)


def _step(sources: Points, values: int) -> int:
    return max(loops.BATCH, int(values / sources.cost))


def tile(targets: Points, sources: Points, picks: Array | None = None) -> Array:
    picks = np.arange(len(sources)) if picks is None else picks
    out = empty_tile(targets, len(picks))
    tile_into(targets, sources, picks, out, np.arange(len(picks)))
    return out


def kernel_sum(targets: Points, sources: Points, picks: Array, weights: Array) -> Array:
    if targets.space.kernel.name == "linear" and not targets.space.sparse and len(picks) > 1:
        total, step = np.zeros(sources.matrix.shape[1]), _step(sources, _GROUPED_VALUES)
        for start in range(0, len(picks), step):
            rows = sources.matrix.take(picks[start : start + step], axis=0)
            total += np.einsum("s,sk->k", weights[start : start + step], rows)
        sources = Points(sources.space, total[None].astype(sources.space.dtype))
        picks, weights = np.zeros(1, np.int64), np.ones(1)
    out = np.zeros((1, targets.padded))

    def add(part: slice) -> None:
        own = picks[part]
        add_sums(targets, sources, out, sources.as_sources(own), (weights[part], own, own))

    values = _COPIED_VALUES if sources.space.direct else _GROUPED_VALUES
    in_parts(len(picks), _step(sources, values), add)
    return out[0, : len(targets)]


def kernel_sums(targets: Points, sources: Points, weights: SharedWeights) -> Array:
    out = aligned_empty(weights.n_outputs * targets.padded, np.float64)
    out = out.reshape(weights.n_outputs, targets.padded)
    out[:] = 0
    whole = len(weights.picks) == len(sources)  # as in a model, which may be asked for one row
    chosen = sources.all_as_sources if whole else sources.as_sources(weights.picks)
    add_sums(targets, sources, out, chosen, weights.parts)
    return out[:, : len(targets)]
