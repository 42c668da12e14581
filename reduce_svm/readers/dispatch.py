"""`read`: tell the files' format, and hand them to its reader."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from reduce_svm.dataset.block import Block
from reduce_svm.dataset.sources import named_sources
from reduce_svm.readers.columns import Column, Columns, Request, as_columns
from reduce_svm.readers.csv_files import read_csv
from reduce_svm.readers.csv_head import CsvOptions
from reduce_svm.readers.files import File, Paths, as_entries, find_files
from reduce_svm.readers.libsvm import read_libsvm
from reduce_svm.readers.npy import read_npy
from reduce_svm.readers.parquet import read_parquet
from reduce_svm.readers.text import NUMBER, Text
from reduce_svm.readers.zarr_arrays import read_zarr
from reduce_svm.sampling.splitting import SplittableDataset, splittable
from reduce_svm.urls import public

_SUFFIXES = {
    "parquet": (".parquet", ".parq", ".pq"),
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
    "npy": (".npy",),
}
_CHOICES = {role.name for role in fields(Request)}
_CSV_OPTIONS = {"as_text", "trim_labels", *(option.name for option in fields(CsvOptions))}
_OPTIONS = {
    "parquet": _CHOICES | {"trim_labels"},
    "csv": _CHOICES | _CSV_OPTIONS,
    "tsv": _CHOICES | _CSV_OPTIONS,
    "libsvm": {"zero_based", "encoding"},
    "npy": _CHOICES,
    "zarr": _CHOICES,
}
_ANY_FORMAT = {"path", "format", "storage_options"}
_ZARR_PATH = re.compile(r"\.zarr(/|::|$)", re.IGNORECASE)
_LIBSVM_START = re.compile(rf"({NUMBER})\s+(qid|\d+):({NUMBER})(\s|$)", re.IGNORECASE)


def read(
    path: Paths,
    target: Column | Paths | None = None,
    *,
    weight: Column | Paths | None = None,
    columns: Columns = None,
    drop: Columns = None,
    ids: Columns = None,
    format: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    as_text: Columns = None,
    multiline: bool | None = None,
    zero_based: bool | None = None,
    trim_labels: str | None = None,
    missing_labels: str | Iterable[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> SplittableDataset:
    """Open Parquet, CSV, LIBSVM text, .npy or Zarr, looking only at metadata or first lines.

    Parameters
    ----------
    path : str, path or list of them
        Files, folders or glob patterns; local, or any URL that fsspec opens.
    target, weight : str or int, optional
        The column of labels, and of row weights: a name, or a number from 0 (-1 is the last).
        For .npy and Zarr, also the path of matching arrays. LIBSVM text carries its own labels.
    columns, drop : list of str or int, optional
        The features to keep, in this order, or to leave out. By default, all other columns.
    ids : list of str or int, optional
        Columns that are no features, but are copied to the predictions.
    format : {"parquet", "csv", "tsv", "libsvm", "npy", "zarr"}, optional
        By default from the suffix; failing that, LIBSVM text if it looks so, else CSV.
    delimiter, header, skip_rows, decimal : optional
        CSV: the character between values; whether the first row names the columns; how many lines
        come before the table; "." or ",". The error says so when a file needs one of them.
    encoding : str, optional
        Of text that is not UTF-8.
    as_text : list of str or int, optional
        CSV: columns that are text, even where a value looks like a number or a gap.
    multiline : bool, optional
        CSV: whether quoted values hold line breaks. By default, as in the first lines.
    zero_based : bool, optional
        LIBSVM text: whether indices start at 0. By default they do if the set has an index 0.
    trim_labels : str, optional
        Parquet and CSV: characters to remove from both ends of text labels, such as ".".
    missing_labels : list of str, optional
        CSV: further spellings of a missing label, such as "NULL" among labels that are words.
    storage_options : dict, optional
        For the fsspec file system of a URL, such as {"anon": True}.

    Returns
    -------
    Dataset

    Raises
    ------
    ValueError
        For bad content. Faults past a file's first lines are raised by the pass that meets them.
    OSError
        For a file that is missing, unreadable, or changed since this call.
    """
    given = {name for name, value in locals().items() if value is not None} - _ANY_FORMAT
    entries = as_entries(path)
    format = format or ("zarr" if _ZARR_PATH.search(public(entries[0])) else None)
    files = [] if format == "zarr" else find_files(entries, storage_options)
    format = format or _common_format(files, encoding)
    if format not in _OPTIONS:
        raise ValueError(f"format must be one of {', '.join(_OPTIONS)}, not {format!r}.")
    if unused := given - _OPTIONS[format]:
        names = ", ".join(f"{name}=" for name in sorted(unused))
        first = files[0] if files else public(entries[0])
        raise ValueError(f"{first} is read as {format}, which does not take {names}.")
    if format in ("parquet", "npy") and (packed := [file for file in files if file.compression]):
        raise ValueError(f"{packed[0]}: only text can be read compressed. Unpack it first.")
    request = Request(target, weight, as_columns(columns), as_columns(drop), as_columns(ids))

    if format == "zarr":
        data = read_zarr(entries, request, storage_options or {})
    elif format == "libsvm":
        data = read_libsvm(files, zero_based, encoding)
    elif format == "npy":
        data = read_npy(files, request)
    elif format == "parquet":
        data = read_parquet(files, request)
    else:
        delimiter = delimiter or ("\t" if format == "tsv" else None)
        missing = tuple(map(str, as_columns(missing_labels) or ()))
        options = CsvOptions(delimiter, header, skip_rows, decimal, encoding, multiline, missing)
        data = read_csv(files, request, options, as_columns(as_text) or ())
    if trim_labels:
        data = data.map(partial(_trim_labels, trim_labels))
    name = public(entries[0]) + (f" and {len(entries) - 1:,} more" if entries[1:] else "")
    return splittable(replace(data, sources=data.sources + named_sources(entries), name=name))


def _trim_labels(characters: str, block: Block) -> Block:
    if block.y.dtype != object:
        return block
    y, present = block.y.copy(), ~np.ma.getmaskarray(block.y)
    y[present] = np.strings.strip(np.asarray(y[present], np.dtypes.StringDType()), characters)
    return replace(block, y=y)


def _common_format(files: Iterable[File], encoding: str | None) -> str:
    examples = {_format(file, encoding): file for file in files}
    if len(examples) > 1:
        found = ", ".join(f"{file} is {format}" for format, file in examples.items())
        raise ValueError(f"The files differ in format: {found}. Narrow the path, or pass format=.")
    return next(iter(examples))


def _format(file: File, encoding: str | None) -> str:
    for format, suffixes in _SUFFIXES.items():
        if file.suffix in suffixes:
            return format
    lines = (line.partition("#")[0].strip() for line in Text.of(file, encoding).head().lines)
    first_with_features = next((line for line in lines if len(line.split()) > 1), "")
    return "libsvm" if _LIBSVM_START.match(first_with_features) else "csv"
