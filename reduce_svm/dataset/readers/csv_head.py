"""What the first lines of a CSV file say about it. Whatever they leave open is an error."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from reduce_svm.dataset.readers.columns import numbered
from reduce_svm.dataset.readers.files import File
from reduce_svm.dataset.readers.text import NUMBER, Text

GAPS = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
_NUMBER = re.compile(NUMBER, re.IGNORECASE)
_INTEGER = re.compile(r"[-+]?[0-9]+")
_ORNAMENTS = str.maketrans("", "", ",'()%$€£\N{MINUS SIGN}\N{NBSP}\N{NNBSP}")
# A column with this share of numbers is numbers with typing errors, not categories.
NUMERIC_SHARE = 0.8
_SNIFFED_LINES = 30
_SNIFFED_LINE_CHARACTERS = 2000


@dataclass(frozen=True)
class CsvOptions:
    """The user's word on how the files are written. None leaves it to the file."""

    delimiter: str | None
    header: bool | None
    skip_rows: int | None
    decimal: str | None
    encoding: str | None
    multiline: bool | None

    def __post_init__(self) -> None:
        if self.delimiter is not None and len(self.delimiter.encode()) != 1:
            raise ValueError(f"delimiter must be one ASCII character, not {self.delimiter!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if (self.skip_rows or 0) < 0:
            raise ValueError(f"skip_rows must not be negative, but is {self.skip_rows}.")


@dataclass(frozen=True)
class CsvHead:
    """`names` has "" for a column that is padding or a saved index; `types` follows it."""

    text: Text
    delimiter: str
    names: tuple[str, ...]
    types: tuple[Any, ...]
    has_header: bool
    start: int
    multiline: bool
    row_bytes: int  # 0 for a file without rows
    commas: dict[str, str]  # by name, a number of that column that has a comma

    def refuse_commas(self, used: Collection[str]) -> None:
        for name in filter(used.__contains__, self.commas):
            raise ValueError(
                f"{self.text.file}: column {name!r} has {self.commas[name]!r}. If that is a "
                "decimal comma, pass decimal=','. Thousands separators must be removed; "
                "as_text= keeps text."
            )


def records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[range, list[str]]]:
    """The rows that are not blank: the lines that each takes, from 0, and its trimmed cells."""
    reader, first = csv.reader(lines, delimiter=delimiter), 0
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield range(first, reader.line_num), cells
        first = reader.line_num


def ragged_error(place: str, found: int, expected: int, delimiter: str) -> ValueError:
    return ValueError(
        f"{place}: expected {expected} values separated by {delimiter!r}, but found {found}. "
        "Pass delimiter= for another separator, skip_rows= for lines above the table, or "
        "multiline=True for line breaks inside quotes."
    )


def read_head(file: File, options: CsvOptions, wanted: Collection[str]) -> CsvHead:
    """`wanted` are the column names that the user gave, which mark a row as the header."""
    text = Text.of(file, options.encoding)
    lines, start, complete = text.head(options.skip_rows or 0)
    delimiter = options.delimiter or _sniff_delimiter(lines)
    try:
        table = list(records(lines, delimiter))
    except csv.Error as error:
        raise ValueError(f"{file}: a quote is never closed, or this is no CSV: {error}") from error
    if not table:
        raise ValueError(f"{file} is empty: it has no rows.")
    multiline = any(len(span) > 1 for span, _ in table)
    table = table if complete or len(table) == 1 else table[:-1]  # the last may be cut off

    def offset(line: int) -> int:
        return start + len("".join(lines[:line]).encode())

    width = Counter(len(cells) for _, cells in reversed(table)).most_common(1)[0][0]
    (first_lines, first), *rest = table
    has_header = options.header
    if has_header is None:
        has_header = _is_header(first, [cells for _, cells in rest if len(cells) == width], wanted)
    if options.header is None and width > 1 and not (any(first[1:]) or _is_numeral(first[0])):
        raise ValueError(
            f"{text.locate(offset(first_lines.start))} fills only its first cell. If it is a "
            "title, pass skip_rows= with the number of lines above the table; else header=True or "
            "header=False."
        )
    for span, cells in [(first_lines, first), *rest]:
        if len(cells) != width:
            raise ragged_error(text.locate(offset(span.start)), len(cells), width, delimiter)
    if has_header is None:
        raise ValueError(
            f"{text.locate(offset(first_lines.start))}: cannot tell whether this line names the "
            "columns. Pass header=True or header=False, or skip_rows= for lines above the table."
        )

    rows = [cells for _, cells in rest] if has_header else [first, *(cells for _, cells in rest)]
    columns = list(zip(*rows, strict=True)) or [()] * width
    names = first if has_header else numbered(width)
    if not has_header and not any(columns[-1]):
        names[-1] = ""  # a delimiter ends each line
    for position, (name, column) in enumerate(zip(names, columns, strict=True)):
        if position and not name and any(column):
            raise ValueError(
                f"{text.locate(offset(first_lines.start))}: column {position} has no name. "
                "Name it, or pass skip_rows= or header=False if this line is not the header."
            )
    types = tuple(map(_column_type, columns))
    numeric = [
        column for column in zip(names, columns, types, strict=True) if column[2] == pa.float64()
    ]
    data_start = offset(first_lines.stop if has_header else first_lines.start)
    return CsvHead(
        text,
        delimiter,
        tuple(names),
        types,
        has_header,
        data_start,
        multiline if options.multiline is None else options.multiline,
        (offset(len(lines)) - data_start) // len(rows) if rows else 0,
        {name: cell for name, cells, _ in numeric for cell in reversed(cells) if "," in cell},
    )


def _sniff_delimiter(lines: Sequence[str]) -> str:
    from clevercsv import Detector

    filled = [line for line in lines if line.strip()][:_SNIFFED_LINES]
    sample = "".join(filled)[: _SNIFFED_LINES * _SNIFFED_LINE_CHARACTERS]
    # Spaces come last, because they also occur inside and around values.
    for candidates in (",;\t|", " "):
        dialect = Detector().detect(sample, delimiters=list(candidates)) if sample else None
        if dialect and dialect.delimiter:
            return dialect.delimiter
    return ","


def _is_header(first: list[str], body: list[list[str]], wanted: Collection[str]) -> bool | None:
    """A header has a wanted name, or text above numbers; a row has numbers there. Else None."""
    numerals = [cell for cell in first if _is_numeral(cell)]
    if any(cell in wanted and not _is_numeral(cell) for cell in first):
        return True
    if len(numerals) > 2 and numerals == numbered(len(numerals)):
        return None  # pandas writes such a header for columns without names
    above_values = [
        _column_type([cell])
        for cell, column in zip(first, zip(*body, strict=True), strict=False)
        if _column_type(column) not in (pa.string(), pa.null())
    ]
    if pa.string() in above_values or not (body or numerals):
        return None if numerals else True
    return False if numerals or above_values else None


def _is_numeral(cell: str) -> bool:
    """Whether it is meant as a number, even in a spelling that parsing will reject."""
    return _NUMBER.fullmatch(cell.translate(_ORNAMENTS).removesuffix("-")) is not None


def _column_type(cells: Iterable[str]) -> Any:
    counts = Counter(cells)
    values = counts.keys() - GAPS
    if not values:
        return pa.null()
    if all(value.lower() in ("true", "false") for value in values):
        return pa.bool_()
    numerals = set(filter(_is_numeral, values))
    if sum(counts[v] for v in numerals) < NUMERIC_SHARE * sum(counts[v] for v in values):
        return pa.string()
    return pa.int64() if all(map(_INTEGER.fullmatch, numerals)) else pa.float64()
