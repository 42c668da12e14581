"""Zarr arrays, which are read like .npy files."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import IO, Any, Self
from urllib.parse import parse_qsl

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.dataset import Buffers, Dataset
from reduce_svm.execution.copies import naming_scratch, scratch_file
from reduce_svm.readers.columns import Request
from reduce_svm.readers.files import PIECE_BYTES, File, Paths, as_entries
from reduce_svm.readers.locations import Location
from reduce_svm.readers.npy import FileArray, read_arrays
from reduce_svm.urls import is_http, split_link

_CHUNK_COPIES = 3  # as stored, as unpacked, and on its way between the two
_KEPT_COPIES, _LARGEST_KEPT = 6, 32 << 20  # freed, but kept by the allocator for Zarr's threads
_CHUNKS_AT_ONCE = 10  # Zarr's default


@dataclass(frozen=True)
class ZarrArray(FileArray):
    chunks: tuple[int, ...]

    @classmethod
    def of(cls, file: File) -> Self:
        with file.location.discreet():
            array = _open(file)
        # Strings of any length become objects, as a table's labels are.
        dtype = np.dtype(object if array.dtype.kind == "T" else array.dtype.str)
        return cls(file, 0, array.shape, dtype, False, array.chunks)

    @property
    def buffer_bytes(self) -> Buffers:
        chunk = math.prod(self.chunks) * self.dtype.itemsize
        count = math.prod(-(-n // step) for n, step in zip(self.shape, self.chunks, strict=True))
        stripe = min(math.prod(self.chunks[:1]) * self.width * self.dtype.itemsize, PIECE_BYTES)
        least = _CHUNK_COPIES * chunk + _KEPT_COPIES * min(chunk, _LARGEST_KEPT)
        more = _CHUNK_COPIES * chunk * (min(count, _CHUNKS_AT_ONCE) - 1) + stripe
        return Buffers(least, least + more)

    @contextmanager
    def open(self, room: float) -> Iterator[Any]:
        with self.file.location.discreet():
            array = _open(self.file)
            if array.shape != self.shape:
                raise OSError(f"{self.file} has changed since it was opened. Call read() again.")
            if len(self.shape) == 1 or self.dtype.hasobject or self.buffer_bytes.best <= room:
                yield _ChunkReader(array, self)
                return
            with scratch_file() as file:
                yield _FrugalReader(array, self, file)

    def rows(self, stream: Any, start: int, stop: int) -> Array:
        return stream.rows(start, stop).reshape(stop - start, self.width)


class _ChunkReader:
    """Reads a piece's worth of rows ahead, since a chunk is unpacked whole for any of its rows."""

    def __init__(self, array: Any, stored: ZarrArray) -> None:
        self._array, self._dtype, self._ahead = array, stored.dtype, stored.piece_rows
        self._start = self._stop = 0

    def rows(self, start: int, stop: int) -> Array:
        if not self._start <= start <= stop <= self._stop:
            step, n = self._array.chunks[0], self._array.shape[0]
            end = min(start + self._ahead, -(-stop // step) * step, n)
            self._start, self._stop = start, max(stop, end)
            self._fetch()
        return self._take(start - self._start, stop - self._start)

    def _fetch(self) -> None:
        self._held = np.empty(0)  # first, so that two are never held
        self._held = np.asarray(self._array[self._start : self._stop], self._dtype)

    def _take(self, start: int, stop: int) -> Array:
        return self._held[start:stop].copy()


class _FrugalReader(_ChunkReader):
    """Unpacks one chunk of a matrix at a time, and keeps its rows in a temporary `file`."""

    def __init__(self, array: Any, stored: ZarrArray, file: IO[bytes]) -> None:
        super().__init__(array, stored)
        self._file, self._columns = file, _cuts(0, array.shape[1], array.chunks[1])

    def _fetch(self) -> None:
        self._file.seek(0)
        for columns in self._columns:
            for rows in _cuts(self._start, self._stop, self._array.chunks[0]):
                values = np.ascontiguousarray(self._array[rows, columns], self._dtype)
                with naming_scratch():
                    self._file.write(values.data)

    def _take(self, start: int, stop: int) -> Array:
        out = np.empty((stop - start, self._array.shape[1]), self._dtype)
        size = self._dtype.itemsize
        for columns in self._columns:
            width = columns.stop - columns.start
            self._file.seek(size * (columns.start * (self._stop - self._start) + start * width))
            values = np.frombuffer(self._file.read(size * len(out) * width), self._dtype)
            out[:, columns] = values.reshape(-1, width)
        return out


def _cuts(start: int, stop: int, step: int) -> list[slice]:
    """The parts of a range that lie in one chunk each."""
    inner = range(start - start % step + step, stop, step)
    return [slice(*pair) for pair in pairwise([start, *inner, stop])]


def read_zarr(paths: Paths, request: Request, storage_options: Mapping[str, Any]) -> Dataset:
    def find(paths: Paths) -> list[FileArray]:
        places = (Location.of(entry, storage_options) for entry in as_entries(paths))
        return [ZarrArray.of(File(repr(place), place, place.url)) for place in places]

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
    if "::" in url:  # some releases of fsspec raise KeyError for a file that an archive lacks
        missing = (FileNotFoundError, IsADirectoryError, NotADirectoryError, KeyError)
        found = zarr.open(zarr.storage.FsspecStore.from_url(url, options, True, missing), mode="r")
    else:
        found = zarr.open(url, mode="r", storage_options=options or None)
    if isinstance(found, zarr.Group):
        names = sorted(found.array_keys())
        raise ValueError(f"{file} is a group. Add the name of an array to the path: {names[:10]}.")
    return found
