"""Writing a stream of Arrow tables as one Parquet or CSV file."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

Writer = Callable[[Any, Any, Iterable[Any]], int]

_FORMULA = r"^(\s*[=+\-@]|[\t\r\n])"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def writer_for(path: Path) -> Writer:
    """A function of a binary file, the schema and the tables, which returns the rows written."""
    match path.suffix.lower():
        case ".parquet" | ".parq" | ".pq":
            return write_parquet
        case ".csv":
            return write_csv
        case ".tsv":
            return partial(write_csv, delimiter="\t")
    raise ValueError(f"{path}: the name must end in .parquet, .csv or .tsv, to tell the format.")


def write_parquet(file: IO[bytes], schema: Any, tables: Iterable[Any]) -> int:
    schema = pa.schema({field.name: _plain(field.type) for field in schema})
    n_rows = 0
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for table in tables:
            try:
                table = table.cast(schema)
            except pa.ArrowException as error:
                raise ValueError(f"The id columns differ in type between files: {error}") from None
            writer.write_table(table)
            n_rows += len(table)
    return n_rows


def write_csv(file: IO[bytes], schema: Any, tables: Iterable[Any], delimiter: str = ",") -> int:
    names, n_rows = _inert(pa.array(schema.names), file.isatty()).to_pylist(), 0
    for table in tables:
        columns = [_inert(column, file.isatty()) for column in table.columns]
        options = pyarrow.csv.WriteOptions(include_header=not n_rows, delimiter=delimiter)
        pyarrow.csv.write_csv(pa.table(columns, names), file, options)
        n_rows += len(table)
    return n_rows


def _plain(kind: Any) -> Any:
    """Each block would have a dictionary of its own."""
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _inert(column: Any, for_terminal: bool) -> Any:
    """Text that a spreadsheet would take for a formula gets the apostrophe that marks text."""
    kind = _plain(column.type)
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return column.cast(kind)
    text = column.cast(pa.string())
    if for_terminal:
        text = pc.replace_substring_regex(text, r"\p{Cc}", "\ufffd")
    risky, number = (pc.match_substring_regex(text, pattern) for pattern in (_FORMULA, _NUMBER))
    return pc.if_else(pc.and_not(risky, number), pc.utf8_replace_slice(text, 0, 0, "'"), text)
