"""The local files that rows come from, and the guard that keeps any output off them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from dask.task_spec import DataNode, Task
from fsspec.core import OpenFile, split_protocol, url_to_fs
from fsspec.utils import glob_translate

from reduce_svm.archive import FilePath
from reduce_svm.arrays import is_a
from reduce_svm.urls import local_path

# Models and checkpoints. A search for data skips them, so they may be kept among it.
OWN_SUFFIXES = (".rsvm", ".rsvmc")
_POLARS_SCAN = re.compile(r"SCAN \[(.+?)(, \.\.\. \d+ other sources)?\]$", re.MULTILINE)
_LONGEST_LIST = 10_000  # in a Dask task; a longer one is data, and names no files


@dataclass(frozen=True)
class InputPath:
    """A file or a folder, or what a glob `pattern` finds in a folder."""

    root: Path
    pattern: str = ""
    is_model: bool = False  # a model file, which a later model may replace

    def covers(self, path: Path) -> bool:
        """Whether reading this source again would find a file at `path`, which has no links."""
        root = self.root.resolve()
        if not path.is_relative_to(root) or path.suffix in OWN_SUFFIXES:
            return False
        inner, pattern = path.relative_to(root), re.compile(glob_translate(self.pattern or "**"))
        return any(pattern.match(name.as_posix()) for name in (inner, *inner.parents[:-1]))

    def files(self) -> Iterator[Path]:
        for found in self.root.glob(self.pattern) if self.pattern else [self.root]:
            for file in found.rglob("*") if found.is_dir() else [found]:
                if file == self.root or file.suffix not in OWN_SUFFIXES:
                    yield file


def refuse_overwriting(output: FilePath | IO[bytes], sources: Iterable[InputPath]) -> None:
    """Raise if `output` is an input under any name, or would become a part of one."""
    sources = set(sources)
    written = _identity(output)
    if written and any(written == _identity(file) for s in sources for file in s.files()):
        name = output if isinstance(output, str | os.PathLike) else "The output"
        raise ValueError(f"{name} is one of the inputs. Choose another name for the output.")
    if isinstance(output, str | os.PathLike):
        path = local_path(output)
        places = {Path(os.path.realpath(path)), Path(os.path.realpath(path.parent), path.name)}
        for source in sources:
            if source.root.is_dir() and any(map(source.covers, places)):
                raise ValueError(
                    f"{output} would become a part of the input {source.root / source.pattern}. "
                    "Choose a place outside it for the output."
                )


def _identity(file: Any) -> tuple[int, int] | None:
    """The same for all names of a file, and None if there is no such file."""
    with suppress(OSError, AttributeError):
        found = (
            Path(file).stat() if isinstance(file, str | os.PathLike) else os.fstat(file.fileno())
        )
        return found.st_dev, found.st_ino
    return None


def named_sources(entries: Iterable[str]) -> tuple[InputPath, ...]:
    """The local ones among paths, patterns and URLs. An array in Zarr gives its whole store."""
    found = []
    for entry in entries:
        last = entry.rpartition("::")[2] if "://" in entry or "cache::" in entry else entry
        if split_protocol(last)[0] in (None, "file", "local"):
            path = Path(url_to_fs(last)[1])  # as the readers make it absolute
            path = next((p for p in path.parents if p.suffix.lower() == ".zarr"), path)
            root = next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
            found.append(InputPath(root, "" if root == path else path.relative_to(root).as_posix()))
    return tuple(found)


def mapped_sources(*arrays: Any) -> tuple[InputPath, ...]:
    """The files behind any of these that are memory maps, or views of one."""
    found = []
    for array in arrays:
        while isinstance(array, np.ndarray) and not getattr(array, "filename", None):
            array = array.base
        if isinstance(array, np.memmap):
            found.append(InputPath(Path(str(array.filename))))
    return tuple(found)


def scanned_sources(X: Any) -> tuple[InputPath, ...]:
    """What a lazy Polars table reads. Its plan names only the first of many files."""
    if not is_a(X, "polars.LazyFrame"):
        return ()
    found: list[InputPath] = []
    for names, more in _POLARS_SCAN.findall(X.explain(optimized=False)):
        listed = named_sources({names, *names.split(", ")})
        found += [InputPath(s.root.parent, f"*{s.root.suffix}") if more else s for s in listed]
    return tuple(found)


def graph_sources(graph: Mapping[Any, Any]) -> tuple[InputPath, ...]:
    """The files and Zarr stores that a Dask graph's tasks are given."""
    names: set[str] = set()
    found: set[InputPath] = set()
    waiting = list(graph.values())
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            names.add(value)
        elif isinstance(value, list | tuple | dict):
            if len(value) <= _LONGEST_LIST:
                waiting += value.values() if isinstance(value, dict) else value
        elif isinstance(value, Task):
            waiting += (value.func, value.args, value.kwargs)
        elif isinstance(value, DataNode):
            waiting.append(value.value)
        elif isinstance(value, partial):
            waiting += (value.args, value.keywords)
        elif isinstance(value, np.ndarray):
            found.update(mapped_sources(value))
        elif isinstance(value, os.PathLike):
            names.add(os.fspath(value))
        elif isinstance(value, OpenFile):
            names.add(value.path)
        elif is_a(value, "dask.dataframe.dask_expr.io.parquet.FragmentWrapper"):
            names.add(value.fragment.path)
        elif is_a(value, "zarr.Array"):
            store = getattr(value.store, "root", None) or getattr(value.store, "path", "")
            found.update(named_sources([str(store)] if store and Path(store).is_dir() else []))
    # Unlike `Path.is_file`, this takes any text.
    return (*found, *named_sources(filter(os.path.isfile, names)))
