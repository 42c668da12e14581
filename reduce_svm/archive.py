"""The versioned, atomic, pickle-free file under models and checkpoints.

It is an uncompressed zip file. `manifest.json` holds the kind, the version and the tree, and each
array is a .npy member. In the tree, every JSON object has one key, which says what it stands for.
"""

import errno
import io
import json
import math
import os
import shutil
import zipfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.lib import format as npy

from reduce_svm.arrays import Array
from reduce_svm.scratch import Scratch, scratch_name
from reduce_svm.urls import local_path

FilePath: TypeAlias = str | os.PathLike[str]

_MANIFEST = "manifest.json"
_NPY_VERSION = (2, 0)


def write_archive(
    path: FilePath, kind: str, version: int, tree: Any, private: bool = False
) -> None:
    """Store dicts, lists, scalars, NumPy arrays and CSR arrays.

    Tuples come back as lists. So do generators, whose items are written one at a time.
    """
    with replacing(path, private) as file, zipfile.ZipFile(file, "w") as archive:
        manifest = {"kind": kind, "version": version, "tree": _encode(tree, archive)}
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))


def read_archive(path: FilePath, kind: str, newest_version: int) -> tuple[int, Any]:
    """The version and the tree. Takes memory in proportion to the file, and runs nothing in it."""
    with local_path(path).open("rb") as file:
        with refusing_damage(path, kind):
            reader = _ArchiveReader(file)
            manifest = json.load(reader.open(_MANIFEST)[0])
            found, version = manifest["kind"], manifest["version"]
            require(type(version) is int and version > 0, "it has no version")
        if found != kind:
            raise ValueError(f"{path} is a {found!r} file, not a {kind!r} file.")
        if version > newest_version:
            raise ValueError(
                f"{path} has format version {version}, and this release reads up to version "
                f"{newest_version}. Upgrade reduce-svm."
            )
        with refusing_damage(path, kind):
            return version, reader.decode(manifest["tree"])


@contextmanager
def refusing_damage(path: FilePath, kind: str) -> Iterator[None]:
    """Report whatever goes wrong in interpreting a file as one `ValueError` that names it."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # zipfile, json and NumPy raise a dozen types between them
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged, cut short or not a {kind} file: {reason}") from error


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


@contextmanager
def replacing(path: FilePath, private: bool = False) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once the block succeeds, and else leaves no trace.

    Only its owner can read a `private` file. Any other keeps the mode of the one that it replaces.
    """
    draft = _Draft(path, private)
    try:
        file = io.BufferedWriter(draft)
        yield file
        file.flush()
        draft.publish()
    finally:
        draft.discard()


def check_writable(path: FilePath) -> None:
    """Raise now what `replacing` would raise on opening."""
    _Draft(path).discard()


class _Draft(io.FileIO):
    """In a hidden folder beside `path`. Its own errors, and no others, are reported as `path`'s."""

    def __init__(self, path: FilePath, private: bool = False) -> None:
        self._path, self._target = os.fspath(path), Path(os.path.realpath(local_path(path)))
        with self._naming_errors():
            # Renaming would destroy a device or a pipe, and would override a write protection.
            if self._target.exists() and not self._target.is_file():
                raise OSError(errno.EINVAL, "Not a regular file")
            if self._target.exists() and not os.access(self._target, os.W_OK):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
            self._scratch = Scratch(self._target.parent / f".{scratch_name()}")
            self._hidden = self._scratch.path / "partial"
            self._hidden.touch(0o600 if private else 0o666)
            super().__init__(self._hidden, "w")
        if not private:
            with suppress(OSError):  # there is no earlier file, or the file system has no modes
                shutil.copymode(self._target, self._hidden)

    def write(self, data: Any) -> int:
        with self._naming_errors():
            return super().write(data)

    def publish(self) -> None:
        with self._naming_errors():
            os.fsync(self.fileno())
            self.close()
            self._hidden.replace(self._target)

    def discard(self) -> None:
        with suppress(OSError):
            self.close()
        self._scratch.remove()

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(error.errno, error.strerror, self._path) from error


def _encode(value: Any, archive: zipfile.ZipFile) -> Any:
    match value:
        case np.bool_() | np.integer() | np.floating():
            return _encode(float(value) if value.dtype.kind == "f" else value.item(), archive)
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | int() | float() | str():
            return value
        case bytes():
            return {"bytes": value.hex()}
        case list() | tuple() | Generator():
            return [_encode(item, archive) for item in value]
        case dict() if not any(isinstance(key, tuple) for key in value):
            return {"dict": _encode(list(value.items()), archive)}
        case np.ndarray() if not value.dtype.hasobject:
            name = f"{len(archive.filelist)}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                npy.write_array(member, value, _NPY_VERSION, allow_pickle=False)
            return {"array": name}
        case np.ndarray() if all(isinstance(item, str) for item in value.flat):
            return {"text": [value.dtype.kind, value.shape, value.ravel().tolist()]}
        case sp.csr_array() | sp.csr_matrix():
            return {"csr": _encode([value.shape, value.data, value.indices, value.indptr], archive)}
    raise TypeError(f"A {type(value).__name__} such as this cannot be stored: {value!r:.80}")


class _ArchiveReader:
    def __init__(self, file: IO[bytes]) -> None:
        self._archive = zipfile.ZipFile(file)
        members = self._archive.infolist()
        stored = all(member.compress_type == zipfile.ZIP_STORED for member in members)
        require(stored, "it is compressed")
        declared = sum(max(member.file_size, member.compress_size) for member in members)
        require(declared <= os.fstat(file.fileno()).st_size, "it declares more than it holds")
        self._unread = {member.filename: member for member in members}

    def open(self, name: str) -> tuple[IO[bytes], int]:
        """A member and its size. Each opens once, so that a small file cannot fill the memory."""
        member = self._unread.pop(name)
        return self._archive.open(member), member.file_size

    def decode(self, node: Any) -> Any:
        match node:
            case list():
                return [self.decode(item) for item in node]
            case {"float": str(text)}:
                return float(text)
            case {"bytes": str(digits)}:
                return bytes.fromhex(digits)
            case {"dict": list(pairs)}:
                return dict(self.decode(pairs))
            case {"array": str(name)}:
                return self._array(name)
            case {"text": ["O" | "T" as kind, shape, items]}:
                require(all(isinstance(item, str) for item in items), "a text array holds no text")
                return np.array(items, kind).reshape(shape)
            case {"csr": list(parts)}:
                return _checked_csr(*self.decode(parts))
        require(not isinstance(node, dict), "it holds an unknown kind of value")
        return node

    def _array(self, name: str) -> Array:
        member, size = self.open(name)
        require(npy.read_magic(member) == _NPY_VERSION, f"{name} has an unknown layout")
        shape, _, dtype = npy.read_array_header_2_0(member)
        fits = dtype.itemsize and math.prod(shape) * dtype.itemsize == size - member.tell()
        require(fits, f"{name} does not have the size that it declares")
        member.seek(0)
        array = npy.read_array(member, allow_pickle=False)
        return array.astype(dtype.newbyteorder("="), copy=False)


def _checked_csr(shape: list[int], values: Array, indices: Array, starts: Array) -> Any:
    """SciPy's compiled code trusts the indices, and its own full check skips some of this."""
    n_rows, n_columns = shape
    require(
        indices.dtype.kind == starts.dtype.kind == "i"
        and starts.shape == (n_rows + 1,)
        and (starts[1:] >= starts[:-1]).all()
        and starts[0] == 0
        and starts[-1] <= len(indices)
        and ((indices >= 0) & (indices < n_columns)).all(),
        "a sparse matrix has indices out of range",
    )
    return sp.csr_array((values, indices, starts), (n_rows, n_columns))
