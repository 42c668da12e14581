"""Dask arrays and dataframes as datasets, with each partition's rows paired with their labels."""

import math
from collections.abc import Mapping
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask import is_dask_collection
from dask.task_spec import Task, TaskRef

from reduce_svm.arrays import is_a
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.in_memory import column_names, hold
from reduce_svm.dataset.tables import as_array
from reduce_svm.runtime.gpu import to_host


def from_dask(X: Any, y: Any, weight: Any) -> Dataset:
    """Pair a Dask collection with its labels. Computes only unknown lengths that this needs."""
    y, weight = (
        a if a is None or is_dask_collection(a) else as_array(to_host(a)) for a in (y, weight)
    )
    given = {"y": y, "sample_weight": weight}
    columns = {name: values for name, values in given.items() if getattr(values, "ndim", 0)}
    if _is_frame(X) and all(_share_partitions(X, column) for column in columns.values()):
        return _paired_by_partition(X, y, weight)
    return _paired_by_position(X, given, columns)


def _paired_by_partition(X: Any, y: Any, weight: Any) -> Dataset:
    names = column_names(X)
    # Not `assign`, which pairs rows by index. These partitions are pieces, despite `meta`.
    held = X.map_partitions(
        hold, y, weight, meta=X._meta, enforce_metadata=False, align_dataframes=False
    )
    # Simplifying drops unused columns; optimising would fuse X's files and y's differently.
    parts = held.simplify().to_delayed(optimize_graph=False)
    pieces = tuple(TaskRef(part.key) for part in parts)
    return Dataset(pieces, None, X.shape[1], names, y is not None, graph=dict(parts[0].dask))


def _paired_by_position(X: Any, given: Mapping[str, Any], columns: Mapping[str, Any]) -> Dataset:
    """`columns` are those of `given` that have a value for each row."""
    names = column_names(X)
    if _is_frame(X):
        parts, lengths = _partitions(X), None
    else:
        X = X.compute_chunk_sizes() if math.isnan(X.shape[1]) else X
        lengths = None if math.isnan(X.shape[0]) else X.chunks[0]
        parts = list(X.rechunk({1: -1}).to_delayed().ravel())
    graph = dict(parts[0].dask)
    beside = {name: [value] * len(parts) for name, value in given.items()}
    for name, column in columns.items():
        lengths = lengths or _lengths(parts)
        chunks = _cut_like(lengths, name, column)
        graph.update(chunks[0].dask)
        beside[name] = [TaskRef(chunk.key) for chunk in chunks]
    pieces = tuple(
        Task(None, hold, TaskRef(part.key), y, weight)
        for part, y, weight in zip(parts, beside["y"], beside["sample_weight"], strict=True)
    )
    return Dataset(pieces, lengths, X.shape[1], names, given["y"] is not None, graph=graph)


def _cut_like(lengths: tuple[int, ...], name: str, column: Any) -> Any:
    """The column as delayed chunks of these lengths."""
    if _is_frame(column):
        column = _with_lengths(column)
    elif not is_dask_collection(column):
        column = da.from_array(column, chunks=-1)
    elif math.isnan(column.shape[0]):
        column = column.copy().compute_chunk_sizes()
    if len(column) != sum(lengths):
        raise ValueError(f"X has {sum(lengths):,} rows, but {name} has {len(column):,}.")
    return column.rechunk((lengths, *column.shape[1:])).to_delayed().ravel()


def _is_frame(collection: Any) -> bool:
    return any(is_a(collection, f"dask.dataframe.{kind}") for kind in ("DataFrame", "Series"))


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
    return dask.compute(*(part.shape[0] for part in parts))


def _with_lengths(frame: Any) -> Any:
    """A Dask array on the very partitions that were counted, which `to_dask_array` may re-fuse."""
    parts = _partitions(frame)
    chunks = [
        da.from_delayed(dask.delayed(np.asarray)(part), (length, *frame.shape[1:]), dtype=object)
        for part, length in zip(parts, _lengths(parts), strict=True)
    ]
    return da.concatenate(chunks)
