"""Type names, and the few operations that treat dense and sparse matrices alike."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A C-ordered float32 or float64 array, or a CSR array of either.
Matrix: TypeAlias = Any

_FEW_COLUMNS = 1 << 16
_DENSE_VALUES = 1 << 21


def is_a(value: Any, class_path: str) -> bool:
    """`isinstance` that imports nothing: a class that nobody has loaded has no instances."""
    module, _, name = class_path.rpartition(".")
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_table(X: Any) -> bool:
    return is_a(X, "pandas.DataFrame")


def take_rows(X: Matrix, index: Array | slice) -> Matrix:
    if isinstance(X, np.ndarray) and not isinstance(index, slice):
        return X.take(index, axis=0)  # several times faster than X[index] on narrow rows
    return (X.iloc if hasattr(X, "iloc") else X)[index]


def positions_by_code(codes: Array) -> Iterator[tuple[int, Array]]:
    """Each value that occurs in `codes`, whole numbers from 0 of shape (n,), and its positions."""
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    ends = np.cumsum(counts)
    for code in np.flatnonzero(counts).tolist():
        yield code, order[ends[code] - counts[code] : ends[code]]


def stack_rows(matrices: Sequence[Matrix]) -> Matrix:
    if any(sp.issparse(X) for X in matrices):
        return sp.vstack([sp.csr_array(X) for X in matrices], format="csr")
    return np.concatenate(matrices)


def to_dense(X: Matrix) -> Array:
    return X.toarray() if sp.issparse(X) else X


def dense_parts(X: Matrix) -> Iterator[tuple[slice, Array]]:
    """Dense rows whole, and sparse rows made dense a few at a time."""
    n, d = X.shape
    step = max(1, _DENSE_VALUES // d if sp.issparse(X) else n)
    for start in range(0, max(1, n), step):
        rows = slice(start, start + step)
        yield rows, to_dense(X if n <= step else X[rows])


def has_idle_columns(X: Matrix) -> bool:
    """Whether a vector of all its columns would be large, and longer than its stored values."""
    return sp.issparse(X) and X.shape[1] > max(_FEW_COLUMNS, X.nnz)


def renumbered(X: Matrix, columns: Array) -> Matrix:
    """Sparse rows with the sorted `columns` numbered from 0, and then one column for all others.

    The entries of that last column are not added up, so that each row keeps its squared norm.
    """
    places, others = np.searchsorted(columns, X.indices), len(columns)
    places[np.append(columns, -1)[places] != X.indices] = others
    index = sp.get_index_dtype(maxval=max(others, X.nnz))
    parts = (X.data, places.astype(index), X.indptr.astype(index, copy=False))
    return sp.csr_array(parts, (X.shape[0], others + 1))


def take_columns(X: Matrix, columns: Array) -> Matrix:
    """`X[:, columns]` for sorted `columns`, without SciPy's vector of all columns."""
    return renumbered(X, columns)[:, :-1] if has_idle_columns(X) else X[:, columns]


def combine_rows(weights: Any, X: Matrix) -> Matrix:
    """`weights.T @ X`, which is CSR if both are sparse."""
    if not (has_idle_columns(X) and X.nnz):
        sums = weights.T @ X
        return sp.csr_array(sums) if sp.issparse(sums) else sums
    columns = np.unique(X.indices)
    sums = sp.csr_array(weights.T @ take_columns(X, columns))
    sums.sort_indices()
    return sp.csr_array(
        (sums.data, columns[sums.indices], sums.indptr), (sums.shape[0], X.shape[1])
    )


def squared_norms(X: Matrix) -> Array:
    if sp.issparse(X):
        return X.astype(np.float64).power(2).sum(axis=1)
    return np.einsum("ij,ij->i", X, X, dtype=np.float64)


def matrix_bytes(X: Matrix) -> int:
    if sp.issparse(X):
        return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    return X.nbytes


def value_cost(X: Matrix) -> float:
    """The multiply-adds of one kernel value between such rows, roughly."""
    return 8 + (X.nnz / max(1, X.shape[0]) if sp.issparse(X) else X.shape[1])


def read_only(array: Array) -> Array:
    """A C-ordered view, so that one compiled version serves writable and read-only arrays."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
