"""The operands of the kernels in `values.cu`: the rows, or their stored dot products."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reduce_svm.kernels.cuda.points import GpuPoints
from reduce_svm.runtime.gpu import WARP, c_type, cupy, launch

_SPARSE = Path(__file__).with_name("sparse.cu")
_PANEL = 128  # as in sparse.cu; also a whole number of tiles of sources
_BLAS_WIDTH = 64  # features from which cuBLAS repays storing its products
_BATCH = 2048  # sources whose dots are stored at a time
_DOTS_BYTES = _TABLE_BYTES = 256 << 20
_LAUNCH_WORK = 2e12  # multiply-adds: a fraction of a second, so that Ctrl-C is heard


class Operands(NamedTuple):
    """The targets against the sources `batch`, as `OPERANDS` of compare.cu."""

    method: str
    batch: slice
    arguments: tuple[Any, ...]


def _method(points: GpuPoints) -> str:
    if points.space.direct:
        return "DIFFERENCES"
    return "STORED" if points.space.sparse or points.n_features >= _BLAS_WIDTH else "DOTS"


def targets_at_once(targets: GpuPoints, n_sources: int) -> int:
    most = int(_LAUNCH_WORK / (max(1, n_sources) * targets.cost))
    if _method(targets) != "STORED":
        return most
    stored = min(n_sources, _BATCH) + (_PANEL if targets.space.sparse else targets.n_features)
    return min(most, _DOTS_BYTES // (stored * targets.values.dtype.itemsize))


def operands(targets: GpuPoints, sources: GpuPoints) -> Iterator[Operands]:
    method, sparse, m = _method(targets), targets.space.sparse, len(sources)
    step = max(1, m) if method != "STORED" else _sparse_batch(sources) if sparse else _BATCH
    matrix = targets.matrix() if method == "STORED" and not sparse else None
    for start in range(0, m, step):
        batch = slice(start, min(start + step, m))
        part = sources.take(batch)
        if sparse:
            dots = _sparse_dots(targets, part)
            stored = (dots, 1, dots.shape[1])
        elif matrix is not None:
            stored = (cupy().ascontiguousarray(part.matrix() @ matrix.T), len(targets), 1)
        else:
            stored = (targets.values, 0, 0)  # never read
        rows = (*_rows(targets), *_rows(part), targets.n_features)
        yield Operands(method, batch, (*rows, *stored, *targets.space.formula))


def _rows(points: GpuPoints) -> tuple[Any, ...]:
    return points.values, points.half_norms, points.index, len(points)


def _table_lines(sources: GpuPoints) -> int:
    return 1 + min(sources.n_features, min(_PANEL, len(sources)) * sources.fullest)


def _sparse_batch(sources: GpuPoints) -> int:
    table = _table_lines(sources) * _PANEL * sources.values.dtype.itemsize
    return min(_BATCH, _PANEL * max(1, _TABLE_BYTES // (table + 4 * sources.n_features)))


def _sparse_dots(targets: GpuPoints, sources: GpuPoints) -> Any:
    """Shape (targets, sources rounded up to whole panels)."""
    cp, dtype, n, m, d = cupy(), targets.space.dtype, len(targets), len(sources), targets.n_features
    panels, lines, real = -(-m // _PANEL), _table_lines(sources), c_type(dtype)
    slots, used = cp.zeros((panels, d), np.int32), cp.zeros(panels, np.int32)
    table, dots = cp.zeros((panels, lines, _PANEL), dtype), cp.empty((n, panels * _PANEL), dtype)
    rows = (sources.columns, sources.starts, sources.index)
    launch(_SPARSE, "claim_slots", (m,), WARP, *rows, d, slots, used)
    launch(_SPARSE, f"spread<{real}>", (m,), WARP, sources.values, *rows, d, slots, lines, table)
    arguments = (targets.values, targets.columns, targets.starts, targets.index, n, d, slots, lines)
    launch(_SPARSE, f"sparse_dots<{real}>", (-(-n // 8), panels), 8 * WARP, *arguments, table, dots)
    return dots
