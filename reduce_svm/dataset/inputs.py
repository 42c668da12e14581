"""Arrays, tables and Dask collections as datasets."""

import math
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from dask import is_dask_collection
from dask.task_spec import Task, TaskRef
from sklearn.utils.validation import check_array, column_or_1d

from reduce_svm.arrays import Array, matrix_bytes
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.runtime.gpu import on_card, to_host

# Small enough to travel in a graph, and to keep several cores busy to the end.
_PIECE_BYTES = 8 << 20
_MOST_PIECES = 512
_SPLIT_ROWS = 20_000


@dataclass(frozen=True)
class HeldPiece:
    """Rows that are already in memory. Those on a card are fetched one block at a time."""

    block: Block

    def blocks(self, block_bytes: int) -> Iterator[Block]:
        step = max(1, int(block_bytes // _row_bytes(self.block.X)))
        for start in range(0, len(self.block), step):
            whole = step >= len(self.block)
            block = self.block if whole else self.block.take(slice(start, start + step))
            yield replace(block, X=to_host(block.X)) if on_card(block.X) else block


def is_lazy(X: Any) -> bool:
    return isinstance(X, Dataset) or is_dask_collection(X)


def as_dataset(X: Any, y: Any = None, weight: Any = None) -> Dataset:
    """Any supported input, with its rows paired with their labels and weights. Reads nothing."""
    if isinstance(X, Dataset):
        if y is not None or weight is not None:
            raise ValueError(
                "A Dataset carries its own labels and weights: name their columns with "
                "read(..., target=, weight=) and pass nothing beside it."
            )
        return X
    if not is_dask_collection(X):
        y, weight = (a.compute() if is_dask_collection(a) else a for a in (y, weight))
        return _from_memory(X, y, weight)
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, rows and features; it has {X.ndim}.")
    return _from_dask(X, y, weight)


def _row_bytes(X: Any) -> float:
    return 8 + (2 * matrix_bytes(X) / max(1, X.shape[0]) if sp.issparse(X) else 8 * X.shape[1])


def _names(X: Any) -> tuple[str, ...] | None:
    columns = tuple(getattr(X, "columns", ()))
    texts = Counter(name for name in columns if isinstance(name, str))
    if not texts:
        return None
    if texts.total() < len(columns):
        raise TypeError(
            "Column names must all be text, to be matched at prediction, or none of them. "
            "X.columns = X.columns.astype(str) converts them."
        )
    if repeated := [name for name, count in texts.items() if count > 1]:
        raise ValueError(f"Column names must be unique, but these are repeated: {repeated[:10]}.")
    return columns


def _labels(y: Any) -> Array:
    y = column_or_1d(np.asarray(to_host(y)), warn=True)
    return y if y.dtype.isnative else y.astype(y.dtype.newbyteorder("="))


def _weights(weight: Any, n_rows: int) -> Array:
    weight = np.asarray(to_host(weight))
    if weight.dtype.kind not in "biuf":
        try:
            weight = weight.astype(object).astype(np.float64)  # as objects, complex numbers fail
        except (TypeError, ValueError) as error:
            raise ValueError(f"sample_weight must hold real numbers ({error}).") from error
    return weight if weight.ndim else np.full(n_rows, weight, np.float64)


def _hold(X: Any, y: Any, weight: Any) -> HeldPiece:
    X = X if on_card(X) else to_host(X)
    if sp.issparse(X):
        X = sp.csr_array(X)
    elif not (isinstance(X, pd.DataFrame) or on_card(X)):
        X = np.asarray(X)
    columns: dict[str, Any] = {}
    for name, values in (("y", y), ("sample_weight", weight)):
        if values is None:
            continue
        values = _labels(values) if name == "y" else _weights(values, X.shape[0])
        if values.shape != X.shape[:1]:
            raise ValueError(
                f"Found input variables with inconsistent numbers of samples: X has {X.shape[0]} "
                f"rows, and {name} has the shape {values.shape}."
            )
        columns[name.removeprefix("sample_")] = values
    return HeldPiece(Block(X, **columns))


def _from_memory(X: Any, y: Any, weight: Any) -> Dataset:
    names = _names(X)
    # Blocks become floats one by one, so that a large input is never copied whole.
    array = type(X) is np.ndarray or on_card(X)
    plain = isinstance(X, pd.DataFrame) or (array and X.dtype.kind in "biuf")
    if not (plain and X.ndim == 2 and X.size):
        X = check_array(to_host(X), accept_sparse="csr", ensure_all_finite=False, input_name="X")
    return held(_hold(X, y, weight).block, names)


def held(whole: Block, names: tuple[str, ...] | None = None) -> Dataset:
    """Rows in memory, cut into pieces."""
    n = len(whole)
    count = min(math.ceil(n * _row_bytes(whole.X) / _PIECE_BYTES), n, _MOST_PIECES)
    count += count % 2 * (n >= _SPLIT_ROWS)
    edges = [n * part // count for part in range(count + 1)]
    parts = [whole] if count == 1 else [whole.take(slice(*ends)) for ends in pairwise(edges)]
    pieces, lengths = tuple(map(HeldPiece, parts)), tuple(map(len, parts))
    return Dataset(pieces, lengths, whole.X.shape[1], names, len(whole.y) > 0)


def _is_frame(collection: Any) -> bool:
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(collection, frames.DataFrame | frames.Series)


def _from_dask(X: Any, y: Any, weight: Any) -> Dataset:
    import dask.array as da

    names, n_features = _names(X), X.shape[1]
    y, weight = (
        a if a is None or is_dask_collection(a) else np.asarray(to_host(a)) for a in (y, weight)
    )
    given = {"y": y, "sample_weight": weight}
    beside = {name: a for name, a in given.items() if getattr(a, "ndim", 0)}
    if _is_frame(X) and all(_share_partitions(X, a) for a in beside.values()):
        # Not `assign`, which pairs rows by index. These partitions are pieces, despite `meta`.
        held = X.map_partitions(
            _hold, y, weight, meta=X._meta, enforce_metadata=False, align_dataframes=False
        )
        # Simplifying drops unused columns; optimising would fuse X's files and y's differently.
        parts = held.simplify().to_delayed(optimize_graph=False)
        pieces = tuple(TaskRef(part.key) for part in parts)
        return Dataset(pieces, None, n_features, names, y is not None, graph=dict(parts[0].dask))

    if _is_frame(X):
        parts, lengths = _partitions(X), None
    else:
        X = X.compute_chunk_sizes() if math.isnan(n_features) else X
        n_features, lengths = X.shape[1], None if math.isnan(X.shape[0]) else X.chunks[0]
        parts = list(X.rechunk({1: -1}).to_delayed().ravel())
    if beside and lengths is None:
        lengths = _lengths(parts)
    graph = dict(parts[0].dask)
    arguments = [[TaskRef(part.key), y, weight] for part in parts]
    for name, values in beside.items():
        if _is_frame(values):
            values = _with_lengths(values)
        column = values if is_dask_collection(values) else da.from_array(values, chunks=-1)
        column = column.copy().compute_chunk_sizes() if math.isnan(column.shape[0]) else column
        assert lengths is not None
        if len(column) != sum(lengths):
            raise ValueError(f"X has {sum(lengths):,} rows, but {name} has {len(column):,}.")
        chunks = column.rechunk((lengths, *column.shape[1:])).to_delayed().ravel()
        graph.update(chunks[0].dask)
        for argument, chunk in zip(arguments, chunks, strict=True):
            argument[1 if name == "y" else 2] = TaskRef(chunk.key)
    pieces = tuple(Task(None, _hold, *argument) for argument in arguments)
    return Dataset(pieces, lengths, n_features, names, y is not None, graph=graph)


def _share_partitions(X: Any, column: Any) -> bool:
    """Whether both derive partition by partition from one table."""
    from dask.dataframe.dask_expr._expr import are_co_aligned

    return _is_frame(column) and column.ndim == 1 and are_co_aligned(X.expr, column.expr)


def _partitions(frame: Any) -> list[Any]:
    # Optimising an Arrow reader would import this inside a `dask.config.set`, whose exit then
    # deletes the settings of `distributed`, and every later compute fails.
    import distributed  # noqa: F401

    return frame.to_delayed()


def _lengths(parts: list[Any]) -> tuple[int, ...]:
    import dask

    return dask.compute(*(part.shape[0] for part in parts))


def _with_lengths(frame: Any) -> Any:
    """A Dask array on the very partitions that were counted, which `to_dask_array` may re-fuse."""
    import dask
    import dask.array as da

    parts = _partitions(frame)
    chunks = [
        da.from_delayed(dask.delayed(np.asarray)(part), (length, *frame.shape[1:]), dtype=object)
        for part, length in zip(parts, _lengths(parts), strict=True)
    ]
    return da.concatenate(chunks)
