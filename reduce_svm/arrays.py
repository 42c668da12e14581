"""Type names, and the few operations that treat dense and sparse matrices alike."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from reduce_svm.imports import is_a

Array: TypeAlias = NDArray[Any]
# A C-ordered float32 or float64 array, or a CSR array of either.
Matrix: TypeAlias = Any


def is_table(X: Any) -> bool:
    return is_a(X, "pandas.DataFrame")


def take_rows(X: Matrix, index: Array | slice) -> Matrix:
    if isinstance(X, np.ndarray) and not isinstance(index, slice):
        return X.take(index, axis=0)  # several times faster than X[index] on narrow rows
    return (X.iloc if hasattr(X, "iloc") else X)[index]


def stack_rows(matrices: Sequence[Matrix]) -> Matrix:
    if any(sp.issparse(X) for X in matrices):
        return sp.vstack([sp.csr_array(X) for X in matrices], format="csr")
    return np.concatenate(matrices)


def to_dense(X: Matrix) -> Array:
    return X.toarray() if sp.issparse(X) else X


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
