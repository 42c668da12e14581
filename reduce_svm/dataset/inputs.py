"""Any input as a dataset."""

from dataclasses import replace
from typing import Any

from dask import is_dask_collection

from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.in_memory import from_memory
from reduce_svm.dataset.sources import graph_sources, mapped_sources, scanned_sources
from reduce_svm.dataset.tables import as_pandas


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
        data, sources = from_memory(as_pandas(X), y, weight), mapped_sources(X, y, weight)
        sources += scanned_sources(X)
        return replace(data, sources=sources) if sources else data
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, rows and features; it has {X.ndim}.")
    from reduce_svm.dataset.dask_inputs import from_dask

    data = from_dask(X, y, weight)
    return replace(data, sources=graph_sources(data.graph) + mapped_sources(y, weight))
