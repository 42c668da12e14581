"""Tables and series of Polars, Arrow and any other library that Narwhals knows, as pandas'."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
from dask import is_dask_collection

from reduce_svm.arrays import is_table
from reduce_svm.dataset.dataset import Dataset

_MOST_COPIED_CELLS = 1 << 18


def as_pandas(X: Any) -> Any:
    """Another library's table or series as pandas', without copying numbers. Else `X` itself."""
    if (table := _wrapped(X)) is None:
        return X
    if not hasattr(table, "columns"):
        return _converted(table.to_frame()).iloc[:, 0]
    if index := [name for name in table.columns if name.startswith("__index_level_")]:
        table = table.drop(index)  # Arrow's copy of a pandas index
    small = 0 < len(table) * len(table.columns) <= _MOST_COPIED_CELLS
    # Pandas is slow to start on each Arrow column, which a prediction for a few rows would feel.
    if small and all(kind.is_float() or kind.is_integer() for kind in table.schema.dtypes()):
        return pd.DataFrame(table.to_numpy(), columns=pd.Index(table.columns, object), copy=False)
    return _converted(table)


def as_array(values: Any) -> Any:
    """Labels or weights as an array, with None or NaN for their gaps."""
    if not _is_own(values) and isinstance(nw.from_native(values, pass_through=True), nw.LazyFrame):
        raise TypeError(
            "Labels and weights cannot be a lazy table, whose rows need not come in the order of "
            "X's. Collect the table once, and take both from it."
        )
    return np.asarray(as_pandas(values))


def is_any_table(X: Any) -> bool:
    """Whether `X` is a table of any library, lazy or not. Reads nothing."""
    if _is_own(X):
        return is_table(X)
    found: Any = nw.from_native(X, pass_through=True)
    return hasattr(found, "columns") or isinstance(X, pa.RecordBatchReader)


def collected(X: Any) -> Any:
    """A lazy table or an Arrow stream as a table in memory, and anything else as it is."""
    table = _wrapped(X)
    return X if table is None else table.to_native()


def table_like(X: Any, rows: Any, names: Any) -> Any:
    """An array of shape (n, d) as a table of the same library as `X`, if that is a table."""
    if is_table(X):
        return type(X)(rows, columns=X.columns)
    if (table := _wrapped(X)) is None:
        return rows
    columns = dict(zip(names, rows.T, strict=True))
    return nw.from_dict(columns, backend=table.implementation).to_native()


def series_like(y: Any, labels: Any) -> Any:
    """`labels`, of shape (n,), as a series like `y` if that is one. All must occur in `y`."""
    if isinstance(y, pd.Series):
        return type(y)(labels, name=y.name, dtype=y.dtype)
    if (series := _wrapped(y)) is None or hasattr(series, "columns"):
        return labels
    known, first = np.unique(as_array(y), return_index=True)
    return series[first[np.searchsorted(known, labels)]].to_native()


def _is_own(X: Any) -> bool:
    """Whether the package reads it without Narwhals."""
    plain = isinstance(X, np.ndarray | list | tuple | Dataset | pd.DataFrame | pd.Series | None)
    return plain or sp.issparse(X) or is_dask_collection(X)


def _wrapped(X: Any) -> Any:
    """Narwhals' table or series in memory, or None."""
    if _is_own(X):
        return None
    if isinstance(X, pa.Array):
        X = pa.chunked_array([X])
    found = nw.from_native(X, pass_through=True, allow_series=True)
    if isinstance(found, nw.LazyFrame):
        return found.collect()
    if isinstance(found, nw.DataFrame | nw.Series):
        return found
    return nw.from_arrow(X, backend="pyarrow") if hasattr(X, "__arrow_c_stream__") else None


def _converted(table: Any) -> Any:
    def kept_in_arrow(kind: Any) -> Any:
        return None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind)

    return table.to_arrow().to_pandas(
        use_threads=False, ignore_metadata=True, types_mapper=kept_in_arrow
    )
