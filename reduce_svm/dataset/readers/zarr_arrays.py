"""Zarr arrays, which are read like .npy files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self
from urllib.parse import parse_qsl

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.readers.columns import Request
from reduce_svm.dataset.readers.files import File, Paths, as_entries
from reduce_svm.dataset.readers.locations import Location
from reduce_svm.dataset.readers.npy import FileArray, read_arrays
from reduce_svm.urls import is_http, split_link


class ZarrArray(FileArray):
    @classmethod
    def of(cls, file: File) -> Self:
        with file.location.discreet():
            array = _open(file)
        # Strings of any length become objects, as a table's labels are.
        dtype = np.dtype(object if array.dtype.kind == "T" else array.dtype.str)
        return cls(file, 0, array.shape, dtype, False)

    @contextmanager
    def open(self) -> Iterator[Any]:
        with self.file.location.discreet():
            array = _open(self.file)
            if array.shape != self.shape:
                raise OSError(f"{self.file} has changed since it was opened. Call read() again.")
            yield array

    def rows(self, stream: Any, start: int, stop: int) -> Array:
        return np.asarray(stream[start:stop], self.dtype).reshape(stop - start, self.width)


def read_zarr(paths: Paths, request: Request, storage_options: Mapping[str, Any]) -> Dataset:
    def stored(entry: str) -> FileArray:
        location = Location.of(entry, storage_options)
        return ZarrArray.of(File(repr(location), location, location.url))

    def find(paths: Paths) -> list[FileArray]:
        return list(map(stored, as_entries(paths)))

    return read_arrays(find(paths), request, find)


def _open(file: File) -> Any:
    try:
        import zarr
    except ImportError as error:
        raise ImportError("Reading Zarr needs its package: pip install zarr") from error
    url, options = file.name, file.location.system_options()
    if is_http(url) and (query := split_link(url)[2]):
        # Zarr adds each chunk's name to the path, so the query goes beside it.
        url = url.removesuffix(query)
        options["params"] = parse_qsl(query[1:], keep_blank_values=True)
    found = zarr.open(url, mode="r", storage_options=options or None)
    if isinstance(found, zarr.Group):
        names = sorted(found.array_keys())
        raise ValueError(f"{file} is a group. Add the name of an array to the path: {names[:10]}.")
    return found
