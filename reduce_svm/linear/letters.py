"""Strings as datasets, and their blocks as matrices of letter numbers."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
from dask import is_dask_collection

from reduce_svm.arrays import Array, Matrix
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.inputs import as_dataset
from reduce_svm.dataset.numeric import locate
from reduce_svm.dataset.tables import as_pandas

ANY_LENGTH = 2**31 - 1  # the width of strings whose lengths may differ
_UNKNOWN = 255


def string_dataset(X: Any, y: Any, weight: Any) -> Dataset:
    """A sequence, array, series or table of strings, or a `Dataset`. Copies no text."""
    if isinstance(X, str | bytes) or sp.issparse(X):
        raise ValueError(f"X must hold one string for each row; it is a {type(X).__name__}.")
    X = as_pandas(X)
    if isinstance(X, Dataset | pd.DataFrame) or (is_dask_collection(X) and X.ndim == 2):
        return as_dataset(X, y, weight)
    if hasattr(X, "to_frame"):
        return as_dataset(X.to_frame(), y, weight)
    if is_dask_collection(X):
        return as_dataset(X[:, None], y, weight)
    X = X if isinstance(X, np.ndarray) else np.array(X, object)
    if not (X.size and X.shape[1:] in ((), (1,)) and X.ndim):
        raise ValueError(f"X must hold one string for each row; it has the shape {X.shape}.")
    if X.dtype.kind not in "US":
        return as_dataset(pd.DataFrame(X, dtype=object, copy=False), y, weight)
    raw = np.ascontiguousarray(X).reshape(-1, 1).view(np.uint8)
    return replace(as_dataset(raw, y, weight).map(partial(_view, X.dtype)), n_features=1)


def _view(dtype: Any, block: Block) -> Block:
    return replace(block, X=block.X.view(dtype))


def lettered(data: Dataset, alphabet: str, width: int | None) -> Dataset:
    """Blocks of uint8 positions in the alphabet: dense, or CSR if the `width` is `ANY_LENGTH`.

    With no width, each block's first string sets it.
    """
    if data.n_features != 1:
        raise ValueError(
            f"A string map reads one column, but the data has {data.n_features or 'several'}. "
            "Choose it, for files with read(..., columns=[name])."
        )
    numbers = np.full(256, _UNKNOWN, np.uint8)
    numbers[list(alphabet.encode())] = range(len(alphabet))
    return data.map(partial(_to_letters, alphabet, numbers.tobytes(), width))


def _to_letters(alphabet: str, numbers: bytes, width: int | None, block: Block) -> Block:
    strings = _strings(block)
    _, offsets, text = strings.buffers()
    starts = np.frombuffer(offsets, np.int64)[strings.offset :][: len(strings) + 1]
    text, starts = text[starts[0] : starts[-1]].to_pybytes(), starts - starts[0]
    letters = text.translate(numbers)
    if (at := letters.find(_UNKNOWN)) >= 0:
        row = int(np.searchsorted(starts, at, "right")) - 1
        raise ValueError(
            f"The letter {text[at : at + 4].decode(errors='replace')[0]!r} is not in the alphabet "
            f"{alphabet!r}: position {at - starts[row]} of {locate(block, row)}."
        )
    return replace(block, X=_matrix(np.frombuffer(letters, np.uint8), starts, width, block))


def _strings(block: Block) -> Any:
    column = block.X.iloc[:, 0] if isinstance(block.X, pd.DataFrame) else block.X[:, 0]
    try:
        strings = pa.array(column, from_pandas=True)
        strings = strings.combine_chunks() if isinstance(strings, pa.ChunkedArray) else strings
        strings = strings.cast(pa.large_binary())
        if not strings.null_count:
            return strings
    except pa.ArrowException:
        pass
    row, value = next((i, v) for i, v in enumerate(column) if not isinstance(v, str | bytes))
    raise ValueError(f"X must hold strings, but there is {value!r} in {locate(block, row)}.")


def _matrix(letters: Array, starts: Array, width: int | None, block: Block) -> Matrix:
    lengths = np.diff(starts)
    if width == ANY_LENGTH:
        index = sp.get_index_dtype(maxval=len(letters))
        positions = np.arange(len(letters), dtype=index)
        positions -= np.repeat(starts[:-1].astype(index), lengths)
        return sp.csr_array((letters, positions, starts.astype(index)), (len(block), width))
    wanted = int(lengths[0]) if width is None else width
    if not wanted:
        raise ValueError(f"The string in {locate(block, 0)} is empty.")
    if len(odd := np.flatnonzero(lengths != wanted)):
        raise ValueError(
            f"The weighted degree needs strings of one length, {wanted}, but there are "
            f"{lengths[odd[0]]} letters in {locate(block, odd[0])}."
        )
    return letters.reshape(-1, wanted)
