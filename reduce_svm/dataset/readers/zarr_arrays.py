"""Zarr arrays, which are read like .npy files."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from reduce_svm.arrays import Array
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.readers.columns import Request
from reduce_svm.dataset.readers.files import File, Paths, as_entries
from reduce_svm.dataset.readers.npy import FileArray, read_arrays


class ZarrArray(FileArray):
    @classmethod
    def of(cls, file: File) -> Self:
        array = _open(file)
        # Strings of any length become objects, as a table's labels are.
        dtype = np.dtype(object if array.dtype.kind == "T" else array.dtype.str)
        return cls(file, 0, array.shape, dtype, False)

    def open(self) -> AbstractContextManager[Any]:
        array = _open(self.file)
        if array.shape != self.shape:
            raise OSError(f"{self.file} has changed since it was opened. Call read() again.")
        return nullcontext(array)

    def rows(self, stream: Any, start: int, stop: int) -> Array:
        return np.asarray(stream[start:stop], self.dtype).reshape(stop - start, self.width)


def read_zarr(paths: Paths, request: Request, storage_options: Mapping[str, Any]) -> Dataset:
    def stored(entry: str) -> FileArray:
        system, path = url_to_fs(entry, **storage_options)  # makes a local path absolute
        where = path if isinstance(system, LocalFileSystem) else entry
        return ZarrArray.of(File(where, 0, "", storage_options=storage_options))

    def find(paths: Paths) -> list[FileArray]:
        return list(map(stored, as_entries(paths)))

    return read_arrays(find(paths), request, find)


def _open(file: File) -> Any:
    try:
        import zarr
    except ImportError as error:
        raise ImportError("Reading Zarr needs its package: pip install zarr") from error
    found = zarr.open(file.path, mode="r", storage_options=dict(file.storage_options) or None)
    if isinstance(found, zarr.Group):
        names = sorted(found.array_keys())
        raise ValueError(f"{file} is a group. Add the name of an array to the path: {names[:10]}.")
    return found
