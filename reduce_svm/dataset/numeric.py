"""Steps that turn a block's features into checked floats with the right columns."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp
from pandas.api.types import is_numeric_dtype

from reduce_svm.arrays import Array, Matrix, is_table, read_only
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.runtime.jit import summing


def numeric(data: Dataset) -> Dataset:
    """Blocks of finite floats: C-ordered, or CSR without repeated entries."""
    return data.map(partial(_to_floats, data.feature_names))


def with_columns(data: Dataset, names: tuple[str, ...]) -> Dataset:
    """The data with only the columns `names`, in that order."""
    assert data.feature_names is not None
    if data.feature_names == names:
        return data
    position = {name: number for number, name in enumerate(data.feature_names)}
    if missing := [name for name in names if name not in position]:
        raise ValueError(
            f"The data lacks columns that the model was trained on: {missing[:10]}. Columns "
            "that are dropped, or read as ids, labels or weights, do not count."
        )
    picked = data.map(partial(pick_columns, np.array([position[name] for name in names])))
    return replace(picked, n_features=len(names), feature_names=names)


def rebased(data: Dataset, base: int, width: int | None) -> Dataset:
    """LIBSVM text with its first index as column 0, and `width` columns if that is known."""
    return replace(data.map(partial(_rebase, base, width)), n_features=width, index_base=base)


def locate(block: Block, position: int) -> str:
    """For a message: the source row and the file of the block's row at `position`."""
    row = f"row {block.rows[position]:,}" if len(block.rows) else "a row"
    return f"{row} of the data, in {block.origin}" if block.origin else row


def pick_columns(columns: Array, block: Block) -> Block:
    X = block.X.iloc if is_table(block.X) else block.X
    return replace(block, X=X[:, columns])


def _rebase(base: int, width: int | None, block: Block) -> Block:
    X = block.X
    if base and X.nnz and X.indices.min() == 0:
        raise ValueError(
            f"{block.origin} has the index 0, but its indices were to start at 1, as the "
            "training data's did or as zero_based says."
        )
    shape = (X.shape[0], max(1, X.shape[1] - base) if width is None else width)
    return replace(block, X=sp.csr_array((X.data, X.indices - base, X.indptr), shape))


def _to_floats(names: tuple[str, ...] | None, block: Block) -> Block:
    X: Matrix = _table_to_floats(block) if is_table(block.X) else block.X
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    dtype = np.float32 if np.can_cast(X.dtype, np.float32) else np.float64
    if not sp.issparse(X):
        X = np.ascontiguousarray(X, dtype)
    elif X.dtype != dtype or not X.has_canonical_format:
        X = X.astype(dtype, copy=True)
        X.sum_duplicates()
    if not _all_finite(read_only(X.data if sp.issparse(X) else X).reshape(-1)):
        _refuse_gap(names, block, X)
    return replace(block, X=X)


def _table_to_floats(block: Block) -> Array:
    table = block.X
    for name, dtype in table.dtypes.items():
        if dtype.kind == "c":
            raise ValueError(f"Complex data not supported, as in column {name!r}.")
        if is_numeric_dtype(dtype):
            continue
        try:
            if dtype.kind in "mM":
                raise TypeError("dates and durations have no one value as a number")
            table[name].astype(np.float64)
        except (TypeError, ValueError) as error:
            where = f" of {block.origin}" if block.origin else ""
            raise ValueError(
                f"Column {name!r}{where} is not numeric ({error}). Encode it, or drop it."
            ) from error
    single = all(dtype.kind == "f" and dtype.itemsize == 4 for dtype in table.dtypes)
    return table.to_numpy(np.float32 if single else np.float64, na_value=np.nan)


def _refuse_gap(names: tuple[str, ...] | None, block: Block, X: Matrix) -> None:
    entries = sp.coo_array(X)
    at = np.flatnonzero(~np.isfinite(entries.data))[0]
    what = "NaN" if np.isnan(entries.data[at]) else "infinity"
    column = int(entries.col[at]) if names is None else names[entries.col[at]]
    raise ValueError(
        f"Input X contains {what} in column {column!r}, {locate(block, entries.row[at])}. "
        "Fill in or drop such values first."
    )


@summing
def _all_finite(values: Array) -> bool:
    total = values.dtype.type(0)
    for i in range(len(values)):
        total += values[i] * values.dtype.type(0)
    return total == 0
