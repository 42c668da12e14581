"""CSV files: one plan for the set, from the heads of its files."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from reduce_svm.dataset.dataset import Dataset
from reduce_svm.readers.columns import Column, Request, Roles, find_columns
from reduce_svm.readers.csv_head import CsvHead, CsvOptions, read_head
from reduce_svm.readers.csv_piece import CsvPiece
from reduce_svm.readers.files import File
from reduce_svm.readers.labels import Spelling
from reduce_svm.readers.layout import TableLayout, plan_layout, table_dataset, with_folders


def read_csv(
    files: Sequence[File], request: Request, options: CsvOptions, as_text: Sequence[Column]
) -> Dataset:
    wanted = request.names | {name for name in as_text if isinstance(name, str)}
    heads = [read_head(file, options, wanted) for file in files]
    headers = [with_folders(list(filter(None, h.names)), h.text.file) for h in heads]
    roles = request.resolve(files, headers)
    verbatim = find_columns("as_text", as_text, files[0], headers[0], headers[0])
    types = _common_types(heads, roles) | dict.fromkeys(verbatim, pa.string())
    layout = plan_layout(roles, files, [types] * len(files))
    if roles.target in types:
        layout = _with_spelling(layout, heads, options.missing_labels, roles.target in verbatim)
    numbers = {name for name in roles.values if name not in verbatim}
    pieces, decimal = [], options.decimal or "."
    for head in filter(lambda head: head.row_bytes, heads):
        if options.decimal is None:
            head.refuse_commas(numbers)
        growth = max(8 * len(roles.used) / head.row_bytes, 1)
        dialect = head.delimiter, decimal, roles.target in head.quoted - set(verbatim)
        pieces += [
            CsvPiece(head.text, start, stop, *dialect, head.names, verbatim, growth, layout)
            for start, stop in head.text.spans(head.start, split=not head.multiline)
        ]
    if not pieces:
        raise ValueError(f"{files[0]} is empty: it has no rows below its header.")
    names = roles.features if heads[0].has_header else None
    return table_dataset(
        roles, pieces, label_gaps=True, lengths=None, feature_names=names, text=True
    )


def feature_columns(data: Dataset) -> tuple[str, ...]:
    """What `read`'s options call each feature of these CSV files, with or without a header."""
    return data.pieces[0].layout.roles.features


def _with_spelling(
    layout: TableLayout, heads: Sequence[CsvHead], missing: tuple[str, ...], verbatim: bool
) -> TableLayout:
    target = str(layout.roles.target)
    if layout.type_of[target] == pa.string():
        return replace(layout, spelling=Spelling("verbatim" if verbatim else "words", missing))
    if layout.type_of[target] == pa.int64() and any(target in head.coded for head in heads):
        return layout.with_labels(Spelling("codes", missing), pa.string())
    return replace(layout, spelling=Spelling("numbers", missing))


def _common_types(heads: Sequence[CsvHead], roles: Roles) -> dict[str, Any]:
    found: dict[str, set[Any]] = {}
    for head in heads:
        for name, kind in zip(head.names, head.types, strict=True):
            found.setdefault(name, set()).add(kind)
    types = {}
    for name, kinds in found.items():
        kinds.discard(pa.null())
        if kinds <= {pa.int64(), pa.float64()}:
            # Only labels stay integers, so a late decimal or gap in a feature costs nothing.
            whole = kinds == {pa.int64()} and name == roles.target
            types[name] = pa.int64() if whole else pa.float64()
        else:
            types[name] = kinds.pop() if len(kinds) == 1 else pa.string()
    return types
