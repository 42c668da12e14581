"""The `Device` that is a CUDA GPU. Nothing here waits for a result unless it is fetched."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.kernels.cuda.operands import Operands, operands, targets_at_once
from reduce_svm.kernels.cuda.points import GpuPoints
from reduce_svm.kernels.weights import SharedWeights
from reduce_svm.runtime import gpu
from reduce_svm.runtime.gpu import c_type, cupy, launch, multiprocessors

TILE_VALUES = 1 << 25

_VALUES = Path(__file__).with_name("values.cu")
_THREADS, _TARGETS = 256, 128  # as in compare.cu
_SOURCE_BYTES = 256  # one value for each source of a tile, in `tile` and `sums`
_WAVES = 8  # of blocks over the multiprocessors, so that the last, partial wave matters little
_PARTIAL_VALUES = 1 << 24

in_parts = gpu.in_parts


def put(array: Array) -> Any:
    return cupy().asarray(array)


def fetch(array: Any) -> Array:
    return array.get()


def arange(count: int) -> Any:
    return cupy().arange(count, dtype=np.int64)


def own_stream() -> Any:
    """An SMO loop occupies one multiprocessor, so the pairs of many threads can overlap.

    This stream waits for the default one, on which their shared rows were uploaded.
    """
    return cupy().cuda.Stream.ptds


def _tile_sources(points: GpuPoints) -> int:
    return _SOURCE_BYTES // points.values.dtype.itemsize


def _grid(targets: GpuPoints, n_source_tiles: int, n_outputs: int = 1) -> tuple[int, int]:
    """Tiles of targets, and the blocks among which each one's sources are split."""
    tiles = -(-len(targets) // _TARGETS)
    splits = -(-_WAVES * multiprocessors() // tiles)
    return tiles, max(1, min(splits, n_source_tiles, _PARTIAL_VALUES // (n_outputs * len(targets))))


def _launch(name: str, dtype: Any, grid: tuple[int, int], pairs: Operands, *rest: Any) -> None:
    instance = f"{name}<{c_type(dtype)}, {pairs.method}>"
    launch(_VALUES, instance, grid, _THREADS, *pairs.arguments, *rest)


def tile(targets: Any, sources: Any, picks: Any = None) -> Any:
    sources = sources if picks is None else sources.take(picks)
    n, m, dtype = len(targets), len(sources), targets.space.dtype
    out = cupy().empty((m, n), dtype)

    def fill(columns: slice) -> None:
        part = targets.take(columns)
        grid = _grid(part, -(-m // _tile_sources(part)))
        for pairs in operands(part, sources):
            _launch("tile", dtype, grid, pairs, out[pairs.batch], n, columns.start)

    in_parts(n, targets_at_once(targets, m), fill)
    return out


def _sums(
    name: str,
    targets: GpuPoints,
    sources: GpuPoints,
    n_outputs: int,
    weights_of: Callable[[slice], tuple[Any, ...]],
) -> Any:
    """Each block adds to its own partial sums, so no result depends on their timing."""
    n, m, parts = len(targets), len(sources), []
    source_tiles = -(-m // (_tile_sources(targets) * (2 if name == "sum" else 1)))

    def add(columns: slice) -> None:
        part = targets.take(columns)
        grid = _grid(part, source_tiles, n_outputs)
        partial = cupy().zeros((grid[1], n_outputs, len(part)), np.float64)
        for pairs in operands(part, sources):
            _launch(name, part.space.dtype, grid, pairs, *weights_of(pairs.batch), partial)
        parts.append(partial[0] if len(partial) == 1 else partial.sum(axis=0))

    in_parts(n, targets_at_once(targets, m), add)
    if len(parts) == 1:
        return parts[0]
    return cupy().concatenate([cupy().empty((n_outputs, 0), np.float64), *parts], axis=1)


def kernel_sum(targets: Any, sources: Any, picks: Any, weights: Any) -> Any:
    return _sums("sum", targets, sources.take(picks), 1, lambda batch: (weights[batch],))[0]


def kernel_sums(targets: Any, sources: Any, weights: SharedWeights) -> Any:
    dtype, width = targets.space.dtype, _tile_sources(targets)
    if dtype not in weights.on_gpu:
        single = weights.n_outputs == 1
        layout = weights.parts[:1] if single else _segments(weights, width, dtype)
        weights.on_gpu[dtype] = tuple(map(put, (weights.picks, *layout)))
    picks, first, *rest = weights.on_gpu[dtype]
    if weights.n_outputs == 1:
        return kernel_sum(targets, sources, picks, first)[None]

    def weights_of(batch: slice) -> tuple[Any, ...]:
        return first[batch.start // width :], *rest, weights.n_outputs

    return _sums("sums", targets, sources.take(picks), weights.n_outputs, weights_of)


def _segments(weights: SharedWeights, width: int, dtype: Any) -> tuple[Array, ...]:
    """The weights by tile of `width` sources, then by output: the arguments of `sums`."""
    factors, outputs, starts = weights.parts
    tiles, places = np.divmod(np.repeat(np.arange(len(weights.picks)), np.diff(starts)), width)
    keys = tiles * weights.n_outputs + outputs
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    leads, n_tiles = order[firsts], -(-len(weights.picks) // width)
    with np.errstate(over="ignore"):  # the caller finds the sums infinite, and turns to float64
        factors = factors[order].astype(dtype)
    return (
        np.searchsorted(tiles[leads], np.arange(n_tiles + 1)),
        outputs[leads],
        np.append(firsts, len(order)),
        places[order].astype(np.int32),
        factors,
    )
