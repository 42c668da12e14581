"""NumPy's .npy files, read by row ranges. A memory map would count against the memory limit."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from typing import IO, Any, Self

import numpy as np
import pandas as pd

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import BufferedPiece, Buffers, Dataset
from reduce_svm.dataset.sources import named_sources
from reduce_svm.readers.columns import Request, numbered
from reduce_svm.readers.files import PIECE_BYTES, File, Paths, as_entries, find_files

_NUMERIC_KINDS = "biuf"


@dataclass(frozen=True)
class FileArray:
    """Where an array lies in its file."""

    file: File
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    by_column: bool

    @classmethod
    def of(cls, file: File) -> Self:
        npy = np.lib.format
        with file.open() as stream:
            try:
                old = npy.read_magic(stream) == (1, 0)
                read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
                shape, by_column, dtype = read_header(stream)
            except ValueError as error:
                raise file.damaged(error) from error
            offset = stream.tell()
        if dtype.kind not in _NUMERIC_KINDS + "SU":
            raise ValueError(f"{file} holds {dtype} values. Save it as numbers, or labels as str.")
        if file.size < offset + math.prod(shape) * dtype.itemsize:
            raise file.damaged(f"{file.size:,} bytes cannot hold an array of shape {shape}")
        return cls(file, offset, shape, dtype, by_column)

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    @property
    def piece_rows(self) -> int:
        return max(PIECE_BYTES // (self.width * self.dtype.itemsize), 1)

    @property
    def buffer_bytes(self) -> Buffers:
        return Buffers()

    def open(self, room: float) -> AbstractContextManager[Any]:
        return self.file.open()

    def rows(self, stream: IO[bytes], start: int, stop: int) -> Array:
        """The rows from `start` to `stop`, of shape (stop - start, width)."""
        rows = np.empty((stop - start, self.width), self.dtype, "F" if self.by_column else "C")
        if self.by_column:
            runs = [(j * self.shape[0] + start, column) for j, column in enumerate(rows.T)]
        else:
            runs = [(start * self.width, rows.reshape(-1))]
        for first, run in runs:
            stream.seek(self.offset + first * self.dtype.itemsize)
            if stream.readinto(run.view(np.uint8)) != run.nbytes:  # type: ignore[attr-defined]
                raise EOFError("it ends before its last row")
        return rows


@dataclass(frozen=True)
class NpyPiece(BufferedPiece):
    """`target` and `weight` are each a column of `matrix`, an array of their own, or None."""

    matrix: FileArray
    start: int
    stop: int
    features: tuple[int, ...] | None
    target: int | FileArray | None
    weight: int | FileArray | None
    ids: tuple[int, ...]
    feature_dtype: np.dtype[Any]
    label_dtype: np.dtype[Any] | None

    def blocks(self, block_bytes: int) -> Iterator[Block]:
        step = max(block_bytes // (self.matrix.width * self.feature_dtype.itemsize + 8), 1)
        arrays = (a for a in (self.matrix, self.target, self.weight) if isinstance(a, FileArray))
        with ExitStack() as stack:
            streams = {array: stack.enter_context(array.open(self.room)) for array in arrays}
            for start in range(self.start, self.stop, step):
                stop = min(start + step, self.stop)
                parts = {array: array.rows(streams[array], start, stop) for array in streams}
                yield self._block(parts, start)

    def _block(self, parts: dict[FileArray, Array], start: int) -> Block:
        matrix = parts[self.matrix]

        def vector(source: int | FileArray, role: str) -> Array:
            values = parts[source][:, 0] if isinstance(source, FileArray) else matrix[:, source]
            if values.dtype.kind == "f" and (gaps := np.isnan(values)).any():
                file = (source if isinstance(source, FileArray) else self.matrix).file
                raise ValueError(f"{file}, row {start + gaps.argmax()}: the {role} is missing.")
            return values

        X = matrix if self.features is None else matrix.take(self.features, axis=1)
        block = Block(np.ascontiguousarray(X, self.feature_dtype), origin=self.matrix.file.path)
        if self.target is not None:
            block = replace(block, y=vector(self.target, "label").astype(self.label_dtype))
        if self.weight is not None:
            block = replace(block, weight=vector(self.weight, "weight").astype(np.float64))
        if self.ids:
            block = replace(block, ids=pd.DataFrame({str(j): matrix[:, j] for j in self.ids}))
        return block


def read_npy(files: Sequence[File], request: Request) -> Dataset:
    def find(paths: Paths) -> list[FileArray]:
        return list(map(FileArray.of, find_files(paths, files[0].location.options)))

    return read_arrays(list(map(FileArray.of, files)), request, find)


def read_arrays(
    arrays: list[FileArray], request: Request, find: Callable[[Paths], list[FileArray]]
) -> Dataset:
    """`find` opens the labels or weights that are arrays of their own."""
    label_files, weight_files = (
        find(source) if _is_path(source) else [] for source in (request.target, request.weight)
    )
    # One folder or glob may well cover the features and the labels.
    taken = {array.file.path for array in label_files + weight_files}
    matrices = [array for array in arrays if array.file.path not in taken] or arrays
    _check_matrices(matrices)
    width = matrices[0].width
    roles = replace(
        request,
        target=None if label_files else request.target,
        weight=None if weight_files else request.weight,
    ).resolve([matrices[0].file], [numbered(width)])
    features = None if list(roles.features) == numbered(width) else tuple(map(int, roles.features))
    ids = tuple(map(int, roles.ids))
    targets = _sources(matrices, label_files, roles.target)
    weights = _sources(matrices, weight_files, roles.weight)
    single = all(matrix.dtype.type is np.float32 for matrix in matrices)
    feature_dtype = np.dtype(np.float32 if single else np.float64)
    labelled = request.target is not None
    label_dtype = _label_dtype(targets if label_files else matrices) if labelled else None

    pieces = []
    for matrix, target, weight in zip(matrices, targets, weights, strict=True):
        step, buffers = matrix.piece_rows, matrix.buffer_bytes
        columns = features, target, weight, ids, feature_dtype, label_dtype
        for start in range(0, matrix.shape[0], step):
            stop = min(start + step, matrix.shape[0])
            pieces.append(NpyPiece(matrix, start, stop, *columns, buffers=buffers))
    if not pieces:
        raise ValueError(f"{matrices[0].file} is empty: it has no rows.")
    lengths = tuple(piece.stop - piece.start for piece in pieces)
    beside = filter(_is_path, (request.target, request.weight))
    sources = named_sources(entry for paths in beside for entry in as_entries(paths))
    return Dataset(tuple(pieces), lengths, len(roles.features), labelled=labelled, sources=sources)


def _is_path(source: Any) -> bool:
    is_number = isinstance(source, str) and source.isdecimal()
    return isinstance(source, str | os.PathLike | list | tuple) and not is_number


def _check_matrices(matrices: Sequence[FileArray]) -> None:
    first = matrices[0]
    for matrix in matrices:
        if len(matrix.shape) != 2 or matrix.dtype.kind not in _NUMERIC_KINDS:
            raise ValueError(
                f"{matrix.file} holds {matrix.dtype} values of shape {matrix.shape}, "
                "but features must be numbers of shape (rows, columns)."
            )
        if matrix.width != first.width:
            raise ValueError(
                f"{matrix.file} has {matrix.width} columns, but {first.file} has {first.width}."
            )


def _sources(
    matrices: Sequence[FileArray], vectors: list[FileArray], column: str | None
) -> list[Any]:
    """Where each matrix finds its labels, or its weights."""
    if not vectors:
        return [None if column is None else int(column)] * len(matrices)
    if len(vectors) != len(matrices):
        raise ValueError(
            f"{len(matrices)} feature files ({matrices[0].file}, ...) cannot be paired with "
            f"{len(vectors)} label or weight files ({vectors[0].file}, ...)."
        )
    for matrix, vector in zip(matrices, vectors, strict=True):
        if vector.shape not in (matrix.shape[:1], (matrix.shape[0], 1)):
            raise ValueError(
                f"{vector.file} has shape {vector.shape}, but must have one value for each of the "
                f"{matrix.shape[0]:,} rows of {matrix.file}."
            )
    return vectors


def _label_dtype(arrays: Sequence[FileArray]) -> np.dtype[Any]:
    numeric = {array.dtype.kind in _NUMERIC_KINDS: array.file for array in arrays}
    if len(numeric) > 1:
        raise ValueError(f"Labels are numbers in {numeric[True]}, but text in {numeric[False]}.")
    dtypes = {array.dtype for array in arrays}
    return np.result_type(*dtypes) if True in numeric else np.result_type("U1", *dtypes)
