"""Reading Parquet columns side by side, within a bound on memory.

Each column that is open holds a page and a dictionary, of a megabyte or so each. Where that is too
much, a few columns at a time go to a temporary file, from which whole rows are read back.
"""

from collections.abc import Iterator, Sequence
from typing import IO, Any

import pyarrow as pa

from reduce_svm.dataset.packing import packed
from reduce_svm.execution.copies import naming_scratch, scratch_file
from reduce_svm.runtime.threads import check_stop

BUFFER_BYTES = 64 << 10
# These writers end a page at this size, which they check after so many values. Others may write a
# column of a row group as one page.
_PAGING_WRITERS = ("parquet-cpp", "parquet-mr", "parquet-rs", "Polars")
_PAGE_BYTES, _PAGE_VALUES = 1 << 20, 1024
_READER_BYTES = 16 << 10
_FOOTER_GROWTH = 10  # once it is parsed


def page_bytes(chunk: Any, metadata: Any) -> int:
    """What reading one column of one row group holds."""
    size = page = chunk.total_uncompressed_size
    if (metadata.created_by or "").startswith(_PAGING_WRITERS):
        page = min(size, _PAGE_BYTES + _PAGE_VALUES * size // max(1, chunk.num_values))
    # Compressed, expanded, and as a dictionary.
    return _READER_BYTES + min(size, BUFFER_BYTES) + page * (2 + chunk.has_dictionary_page)


def footer_bytes(parquet: Any) -> int:
    return _FOOTER_GROWTH * parquet.metadata.serialized_size


def batches(
    parquet: Any, groups: Sequence[int], names: Sequence[str], batch_rows: int, room: float
) -> Iterator[dict[str, Any]]:
    """Arrow arrays by name, of at most `batch_rows` rows."""
    metadata, room = parquet.metadata, room - footer_bytes(parquet)
    sizes = dict.fromkeys(names, 0)
    for group in map(metadata.row_group, groups):
        for chunk in map(group.column, range(group.num_columns)):
            if (name := chunk.path_in_schema) in sizes:
                sizes[name] = max(sizes[name], page_bytes(chunk, metadata))
    parts = packed(sizes, room)
    if len(parts) == 1:
        for batch in parquet.iter_batches(batch_rows, groups, names, use_threads=False):
            yield dict(zip(batch.schema.names, batch.columns, strict=True))
        return
    for group in groups:
        with scratch_file() as file:
            spans = [_set_aside(parquet, group, part, batch_rows, file) for part in parts]
            for stripe in zip(*spans, strict=True):
                yield {name: values for span in stripe for name, values in _read(file, *span)}


def _set_aside(
    parquet: Any, group: int, names: list[str], batch_rows: int, file: IO[bytes]
) -> list[tuple[int, int]]:
    """Append these columns to the file, and return each batch's first byte and size."""
    spans = []
    for batch in parquet.iter_batches(batch_rows, [group], names, use_threads=False):
        check_stop()
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema.remove_metadata()) as writer:
            writer.write_batch(batch)
        with naming_scratch():
            spans.append((file.tell(), file.write(sink.getvalue())))
    return spans


def _read(file: IO[bytes], start: int, size: int) -> Iterator[tuple[str, Any]]:
    file.seek(start)
    batch = pa.ipc.open_stream(file.read(size)).read_next_batch()
    return zip(batch.schema.names, batch.columns, strict=True)
