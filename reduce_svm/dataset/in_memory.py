"""Rows that are in memory, as checked pieces of a dataset."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array, column_or_1d

from reduce_svm.arrays import Array, is_table, matrix_bytes
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import FEWEST_ROWS, Dataset
from reduce_svm.dataset.tables import as_array
from reduce_svm.runtime.gpu import on_gpu, to_host

# Small enough to travel in a graph, and to keep several cores busy to the end.
_PIECE_BYTES = 8 << 20
_MOST_PIECES = 512
_SPLIT_ROWS = 20_000


@dataclass(frozen=True)
class HeldPiece:
    """Rows that are already in memory. Those on a GPU are fetched one block at a time."""

    block: Block

    def blocks(self, block_bytes: int) -> Iterator[Block]:
        step = max(1, int(block_bytes // _row_bytes(self.block.X)))
        for start in range(0, len(self.block), step):
            whole = step >= len(self.block)
            block = self.block if whole else self.block.take(slice(start, start + step))
            yield replace(block, X=to_host(block.X)) if on_gpu(block.X) else block


def _row_bytes(X: Any) -> float:
    return 8 + (2 * matrix_bytes(X) / max(1, X.shape[0]) if sp.issparse(X) else 8 * X.shape[1])


def column_names(X: Any) -> tuple[str, ...] | None:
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
    y = as_array(to_host(y))
    if y.ndim != 1 or y.dtype.kind not in "biuf":  # the check is a tenth of a tiny fit
        y = column_or_1d(y, warn=True)
    return y if y.dtype.isnative else y.astype(y.dtype.newbyteorder("="))


def _weights(weight: Any, n_rows: int) -> Array:
    weight = as_array(to_host(weight))
    if weight.dtype.kind not in "biuf":
        try:
            weight = weight.astype(object).astype(np.float64)  # as objects, complex numbers fail
        except (TypeError, ValueError) as error:
            raise ValueError(f"sample_weight must hold real numbers ({error}).") from error
    return weight if weight.ndim else np.full(n_rows, weight, np.float64)


def hold(X: Any, y: Any, weight: Any) -> HeldPiece:
    """Pair `X` (n, d) with `y` and `weight` (n,). Both may be None, and `weight` one number."""
    X = X if on_gpu(X) else to_host(X)
    if sp.issparse(X):
        X = sp.csr_array(X)
    elif not (is_table(X) or on_gpu(X)):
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


def from_memory(X: Any, y: Any, weight: Any) -> Dataset:
    names = column_names(X)
    # Blocks become floats one by one, so that a large input is never copied whole.
    array = type(X) is np.ndarray or on_gpu(X)
    plain = is_table(X) or (array and X.dtype.kind in "biuf")
    if not (plain and X.ndim == 2 and X.size):
        X = check_array(to_host(X), accept_sparse="csr", ensure_all_finite=False, input_name="X")
    return held(hold(X, y, weight).block, names)


def held(whole: Block, names: tuple[str, ...] | None = None) -> Dataset:
    """Rows in memory, cut into pieces."""
    n = len(whole)
    count = min(
        math.ceil(n * _row_bytes(whole.X) / _PIECE_BYTES), -(-n // FEWEST_ROWS), _MOST_PIECES
    )
    if n >= _SPLIT_ROWS:
        count += count % 2  # so that two cores end together
    edges = [n * part // count for part in range(count + 1)]
    parts = [whole] if count == 1 else [whole.take(slice(*ends)) for ends in pairwise(edges)]
    pieces, lengths = tuple(map(HeldPiece, parts)), tuple(map(len, parts))
    return Dataset(pieces, lengths, whole.X.shape[1], names, len(whole.y) > 0)
