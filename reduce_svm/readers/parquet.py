"""Parquet files, in runs of row groups."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import BufferedPiece, Buffers, Dataset
from reduce_svm.dataset.packing import packed
from reduce_svm.readers.columns import Request
from reduce_svm.readers.files import PIECE_BYTES, File
from reduce_svm.readers.layout import (
    TableLayout,
    has_gap_folder,
    is_numeric,
    plan_layout,
    table_dataset,
    with_folders,
)
from reduce_svm.readers.parquet_pages import BUFFER_BYTES, batches, footer_bytes, page_bytes

_TEXT_BYTES = 32  # a guess, since the metadata counts text before its dictionary is expanded


@dataclass(frozen=True)
class ParquetPiece(BufferedPiece):
    file: File
    groups: tuple[int, ...]
    first_row: int
    row_bytes: int
    layout: TableLayout

    def blocks(self, block_bytes: int) -> Iterator[Block]:
        with _open(self.file) as parquet:
            stored = parquet.schema_arrow.names
            present = set(stored)
            # With only folder names in use, any one column serves to count the rows.
            names = [name for name in self.layout.roles.used if name in present] or stored[:1]
            batch_rows = max(block_bytes // self.row_bytes, 1)
            row = self.first_row
            for columns in batches(parquet, self.groups, names, batch_rows, self.room):
                block = self.layout.block(columns, self.file, partial(self._locate, row))
                row += len(block)
                yield block

    def _locate(self, first: int, row: int) -> str:
        return f"{self.file}, row {first + row}"


class _Metadata(NamedTuple):
    file: File
    schema: Any
    group_rows: list[int]
    stored_bytes: int
    complete: set[str]  # the columns that surely have no gap
    footer_bytes: int
    page_bytes: dict[str, int]
    text_bytes: dict[str, int]  # of a value, where the statistics show one

    def may_have_gaps(self, name: str | None) -> bool:
        return name not in self.complete if name in self.schema.names else has_gap_folder(self.file)


def read_parquet(files: Sequence[File], request: Request) -> Dataset:
    described = list(map(_describe, files))
    headers = [_header(found.file, found.schema, request) for found in described]
    roles = request.resolve(files, headers)
    types = [{field.name: field.type for field in found.schema} for found in described]
    layout = plan_layout(roles, files, types)
    decoded_bytes = _TEXT_BYTES * len(roles.ids) + sum(
        4 if kind == pa.float32() else 8 if is_numeric(kind) else _TEXT_BYTES
        for kind in layout.types
    )
    pieces, lengths = [], []
    for found, header in zip(described, headers, strict=True):
        used_bytes = found.stored_bytes * len(roles.used) // len(header)
        long_text = sum(max(0, found.text_bytes.get(name, 0) - _TEXT_BYTES) for name in roles.used)
        row_bytes = max(decoded_bytes + long_text, used_bytes // max(sum(found.group_rows), 1))
        pages, first_row = [found.page_bytes.get(name, 0) for name in roles.used], 0
        buffers = Buffers(found.footer_bytes + max(pages), found.footer_bytes + sum(pages))
        filled = {group: rows for group, rows in enumerate(found.group_rows) if rows}
        for run in map(tuple, packed(filled, PIECE_BYTES // row_bytes)):
            piece = ParquetPiece(found.file, run, first_row, row_bytes, layout, buffers=buffers)
            pieces.append(piece)
            lengths.append(sum(filled[group] for group in run))
            first_row += lengths[-1]
    if not pieces:
        raise ValueError(f"{files[0]} is empty: it has no rows.")
    label_gaps = any(found.may_have_gaps(roles.target) for found in described)
    return table_dataset(
        roles, pieces, label_gaps, lengths=tuple(lengths), feature_names=roles.features
    )


@contextmanager
def _open(file: File) -> Iterator[Any]:
    with file.open() as stream:
        try:
            # By default, whole row groups are loaded, however large they are.
            yield pq.ParquetFile(stream, buffer_size=BUFFER_BYTES, pre_buffer=False)
        except pa.ArrowInvalid as error:
            raise file.damaged(error) from error


def _describe(file: File) -> _Metadata:
    with _open(file) as parquet:
        schema = parquet.schema_arrow
        groups = list(map(parquet.metadata.row_group, range(parquet.num_row_groups)))
        # The statistics count nulls, but not NaN.
        complete = {field.name for field in schema if not pa.types.is_floating(field.type)}
        pages, texts = Counter[str](), Counter[str]()
        for group in groups:
            for chunk in map(group.column, range(group.num_columns)):
                name, found = chunk.path_in_schema, chunk.statistics
                pages[name] = max(pages[name], page_bytes(chunk, parquet.metadata))
                if getattr(found, "null_count", None) != 0:
                    complete.discard(name)
                if chunk.physical_type == "BYTE_ARRAY" and getattr(found, "has_min_max", False):
                    texts[name] = max(texts[name], len(found.min_raw), len(found.max_raw))
        rows, size = [g.num_rows for g in groups], sum(g.total_byte_size for g in groups)
        return _Metadata(file, schema, rows, size, complete, footer_bytes(parquet), pages, texts)


def _header(file: File, schema: Any, request: Request) -> list[str]:
    """The column names. A pandas index is among them only if it was asked for by name."""
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    hidden = {name for name in index if isinstance(name, str)} - request.names
    return with_folders([name for name in schema.names if name not in hidden], file)
