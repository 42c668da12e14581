"""Finding files, and opening them so that every failure names the file."""

import lzma
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from glob import escape
from itertools import takewhile
from pathlib import PurePosixPath
from typing import IO, Any, TypeAlias
from urllib.parse import unquote

from fsspec.compression import compr
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
# What the file systems call a file's version.
_STAMP_KEYS = ("mtime", "ETag", "LastModified", "last_modified", "Last-Modified", "created")


@dataclass(frozen=True)
class File:
    """A file as `read` found it. `partition` holds the name=value folders above it."""

    path: str
    size: int
    stamp: str
    partition: tuple[tuple[str, str], ...] = ()
    # They may hold credentials, so they are never shown.
    storage_options: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def __str__(self) -> str:
        return self.path

    @property
    def compression(self) -> str | None:
        return _COMPRESSIONS.get(PurePosixPath(self.path.lower()).suffix)

    @property
    def suffix(self) -> str:
        name = PurePosixPath(self.path.lower())
        return (name.with_suffix("") if self.compression else name).suffix

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The decompressed bytes, provided that the file stays as it was found."""
        system, path = url_to_fs(self.path, **self.storage_options)
        self._check_unchanged(system, path)
        with system.open(path, "rb") as raw:
            try:
                yield compr[self.compression](raw, mode="rb")
            except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
                self._check_unchanged(system, path)
                # Decompressors report bad content as an OSError without an error number.
                if isinstance(error, OSError) and error.errno:
                    raise OSError(error.errno, f"Cannot read {self}: {error}") from error
                raise self.damaged(error) from error
        self._check_unchanged(system, path)

    def damaged(self, reason: object) -> ValueError:
        return ValueError(f"{self} is damaged, cut short or in another format: {reason}")

    def _check_unchanged(self, system: Any, path: str) -> None:
        system.invalidate_cache(path)
        try:
            version = _version(system.info(path))
        except FileNotFoundError:
            raise FileNotFoundError(f"{self} is gone, or this machine cannot see it.") from None
        if version != (self.size, self.stamp):
            raise OSError(f"{self} has changed since it was opened. Call read() again.")


def as_entries(paths: Paths) -> list[str]:
    entries = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not entries:
        raise ValueError("The list of paths is empty.")
    return [os.fspath(entry) for entry in entries]


def find_files(paths: Paths, storage_options: Mapping[str, Any] | None = None) -> list[File]:
    """The files that `paths` name: in the order given, and each folder or glob in natural order."""
    options = storage_options or {}
    matches = [_match(entry, options) for entry in as_entries(paths)]
    # Only folders below the one that all searches share are partitions.
    levels = zip(*(root for _, root, _ in matches), strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    files = []
    for system, _, names in matches:
        for name in names:
            path = name if isinstance(system, LocalFileSystem) else system.unstrip_protocol(name)
            folders = (folder.partition("=") for folder in name.split("/")[depth:-1])
            partition = tuple((unquote(key), unquote(value)) for key, eq, value in folders if eq)
            files.append(File(path, *_version(system.info(name)), partition, options))
    if empty := [file for file in files if file.size == 0]:
        raise ValueError(f"{empty[0]} is empty.")
    return files


def _match(entry: str, options: Mapping[str, Any]) -> tuple[Any, list[str], list[str]]:
    """The file system, the parts of the folder where the search starts, and the files found."""
    system, path = url_to_fs(entry, **options)  # makes a local path absolute
    parts = path.split("/")
    if system.isfile(path):
        return system, parts[:-1], [path]
    # The longest folder that exists is taken literally, whatever brackets its name has.
    depth = next((n for n in range(len(parts), 1, -1) if system.isdir("/".join(parts[:n]))), 1)
    root, pattern = parts[:depth], "/".join(parts[depth:])
    found = system.glob(f"{escape('/'.join(root))}/{pattern}") if pattern else [path]
    names = {
        name
        for hit in found
        for name in system.find(hit)
        if not any(map(_is_hidden, name.split("/")[depth:]))
    }
    if not names or not entry:
        raise FileNotFoundError(f"No file matches {entry!r} (looked for {path}).")
    return system, root, sorted(names, key=_natural_key)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _natural_key(name: str) -> tuple[list[Any], str]:
    runs = re.split(r"([0-9]+)", name)
    return [int(run) if i % 2 else run for i, run in enumerate(runs)], name


def _version(info: dict[str, Any]) -> tuple[int, str]:
    return info["size"], next((str(info[key]) for key in _STAMP_KEYS if key in info), "")
