"""Finding files, and opening them so that every failure names the file."""

import lzma
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from glob import escape, has_magic
from itertools import takewhile
from pathlib import PurePosixPath
from typing import IO, Any, TypeAlias
from urllib.parse import unquote

from fsspec.compression import compr

from reduce_svm.dataset.sources import OWN_SUFFIXES
from reduce_svm.readers.locations import Location
from reduce_svm.urls import is_http, public

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

PIECE_BYTES = 64 << 20  # of decoded rows, for one task on a binary format
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
# What the file systems call a file's version.
_STAMP_KEYS = (
    *("mtime", "ETag", "LastModified", "last_modified", "Last-Modified", "created"),
    *("modify", "modificationTime", "CRC"),
)


@dataclass(frozen=True)
class File:
    """A file as `read` found it. `path` is for showing, and `name` is its file system's own.

    `partition` holds the name=value folders above it. `packed` means compressed in an archive.
    """

    path: str
    location: Location
    name: str = field(repr=False)  # it may hold a signature
    size: int = 0
    stamp: str = ""
    partition: tuple[tuple[str, str], ...] = ()
    packed: bool = False

    def __str__(self) -> str:
        return self.path

    @property
    def compression(self) -> str | None:
        return _COMPRESSIONS.get(self._base.suffix)

    @property
    def suffix(self) -> str:
        return (self._base.with_suffix("") if self.compression else self._base).suffix

    @property
    def _base(self) -> PurePosixPath:
        return PurePosixPath(self.location.bare(self.name).lower())

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The decompressed bytes, provided that the file stays as it was found."""
        with self.location.discreet():
            system, _ = self.location.system()
            self._check_unchanged(system)
            with system.open(self.name, "rb") as raw:
                try:
                    yield compr[self.compression](raw, mode="rb")
                except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
                    self._check_unchanged(system)
                    # Decompressors report bad content as an OSError without an error number.
                    if isinstance(error, OSError) and error.errno:
                        raise OSError(error.errno, f"Cannot read {self}: {error}") from error
                    raise self.damaged(error) from error
            self._check_unchanged(system)

    def damaged(self, reason: object) -> ValueError:
        return ValueError(f"{self} is damaged, cut short or in another format: {reason}")

    def _check_unchanged(self, system: Any) -> None:
        system.invalidate_cache(self.name)
        try:
            version = _version(system.info(self.name))
        except FileNotFoundError as error:
            raise FileNotFoundError(f"{self} is gone, or this machine cannot see it.") from error
        if version != (self.size, self.stamp):
            raise OSError(f"{self} has changed since it was opened. Call read() again.")


def as_entries(paths: Paths) -> list[str]:
    entries = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not entries:
        raise ValueError("The list of paths is empty.")
    return [os.fspath(entry) for entry in entries]


def find_files(paths: Paths, storage_options: Mapping[str, Any] | None = None) -> list[File]:
    """The files that `paths` name: in the order given, and each folder or glob in natural order."""
    matches = [_match(entry, storage_options or {}) for entry in as_entries(paths)]
    # Only folders below the one that all searches share are partitions.
    levels = zip(*(root for root, _ in matches), strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    files = [_partitioned(file, depth) for _, found in matches for file in found]
    if empty := [file for file in files if file.size == 0]:
        raise ValueError(f"{empty[0]} is empty.")
    return files


def _partitioned(file: File, depth: int) -> File:
    folders = (name.partition("=") for name in file.location.bare(file.name).split("/")[depth:-1])
    return replace(file, partition=tuple((unquote(k), unquote(v)) for k, eq, v in folders if eq))


def _match(entry: str, options: Mapping[str, Any]) -> tuple[list[str], list[File]]:
    """The parts of the folder where the search starts, and the files found."""
    location = Location.of(entry, options)
    with location.discreet():
        system, path = location.system()
        # A link with a query is one file, and asking for it tells why the server refuses.
        if (is_http(path) and "?" in path) or system.isfile(path):
            root, names = location.bare(path).split("/")[:-1], [path]
        else:
            root, names = _search(system, path) if entry else ([], [])
        if not names:
            looked_for = location.bare(path)
            raise FileNotFoundError(f"No file matches {public(entry)!r} (looked for {looked_for}).")
        return root, [_found(location, system, path, name) for name in names]


def _search(system: Any, path: str) -> tuple[list[str], list[str]]:
    parts = path.split("/") if path else []
    # The longest folder that exists is taken literally, whatever brackets its name has.
    least = 0 if not parts or has_magic(parts[0]) else 1  # an archive's paths have no common start
    folders = (n for n in range(len(parts), 1, -1) if system.isdir("/".join(parts[:n])))
    depth = next(folders, least)
    root, pattern = parts[:depth], parts[depth:]
    wanted = "/".join([*map(escape, root), *pattern])
    found = system.glob(wanted, detail=True) if any(pattern) else {path: {"type": "directory"}}
    names = {
        name
        for hit, info in found.items()
        for name in ([hit] if info["type"] == "file" else system.find(hit))  # FTP lists no file
        if not any(map(_is_hidden, name.split("/")[depth:])) and not name.endswith(OWN_SUFFIXES)
    }
    return root, sorted(names, key=_natural_key)


def _found(location: Location, system: Any, path: str, name: str) -> File:
    shown, info = location.shown(system, path, name), system.info(name)
    if info["size"] is None:
        raise OSError(f"The server does not tell the size of {shown}. Download it first.")
    packed = bool(info.get("compress_type")) or "tar" in system.protocol
    return File(shown, location, name, *_version(info), packed=packed)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _natural_key(name: str) -> tuple[list[Any], str]:
    runs = re.split(r"([0-9]+)", name)
    return [int(run) if i % 2 else run for i, run in enumerate(runs)], name


def _version(info: dict[str, Any]) -> tuple[int, str]:
    return info["size"], next((str(info[key]) for key in _STAMP_KEYS if key in info), "")
