"""What the first lines of a CSV file say about it. Whatever they leave open is an error."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pyarrow as pa

from reduce_svm.readers.columns import numbered
from reduce_svm.readers.files import File
from reduce_svm.readers.labels import GAPS, has_codes
from reduce_svm.readers.text import NUMBER, Text

_NUMBER = re.compile(NUMBER, re.IGNORECASE)
_INTEGER = re.compile(r"[-+]?[0-9]+")
_ORNAMENTS = str.maketrans("", "", ",'()%$€£\N{MINUS SIGN}\N{NBSP}\N{NNBSP}")
# A column with this share of numbers is numbers with typing errors, not categories.
NUMERIC_SHARE = 0.8
_YEAR = re.compile(r"(18|19|20|21)[0-9][0-9]")
_MOST_YEARS_APART = 10
_FEWEST_ROWS_FOR_A_RANGE = 10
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
    missing_labels: tuple[str, ...]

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
    coded: set[str]  # the columns of whole numbers that have a code, such as 01
    quoted: set[str]  # the columns of text that is in quotes even where it needs none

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

    def locate(row: int) -> str:
        return text.locate(offset(spans[row].start))

    spans, rows = [span for span, _ in table], [cells for _, cells in table]
    has_header = _check_rows(rows, options.header, wanted, delimiter, locate)
    body = rows[1:] if has_header else rows
    columns = list(zip(*body, strict=True)) or [()] * len(rows[0])
    names = _names(rows[0] if has_header else None, columns, locate)
    types = tuple(map(_column_type, columns))
    body_start = offset(spans[0].stop if has_header else spans[0].start)
    described, raw = list(zip(names, columns, types, strict=True)), "".join(lines)
    return CsvHead(
        text=text,
        delimiter=delimiter,
        names=names,
        types=types,
        has_header=has_header,
        start=body_start,
        multiline=multiline if options.multiline is None else options.multiline,
        row_bytes=(offset(len(lines)) - body_start) // len(body) if body else 0,
        commas={
            name: cell
            for name, cells, kind in described
            if kind == pa.float64()
            for cell in reversed(cells)
            if "," in cell
        },
        coded={n for n, cells, kind in described if kind == pa.int64() and has_codes(set(cells))},
        quoted={n for n, cells, kind in described if kind == pa.string() and _quoted(cells, raw)},
    )


def _quoted(cells: Sequence[str], raw: str) -> bool:
    plain = (cell for cell in cells if cell not in GAPS and not set(cell) & set(',;|\t\n "'))
    word = next(plain, None)
    return word is not None and f'"{word}"' in raw


def _check_rows(
    rows: list[list[str]],
    header: bool | None,
    wanted: Collection[str],
    delimiter: str,
    locate: Callable[[int], str],
) -> bool:
    """Refuse a title, ragged rows and a doubtful first row. Returns whether that is a header."""
    first, width = rows[0], Counter(map(len, reversed(rows))).most_common(1)[0][0]
    if header is None and width > 1 and not (any(first[1:]) or _is_numeral(first[0])):
        raise ValueError(
            f"{locate(0)} fills only its first cell. If it is a title, pass skip_rows= with the "
            "number of lines above the table; else header=True or header=False."
        )
    for number, cells in enumerate(rows):
        if len(cells) != width:
            raise ragged_error(locate(number), len(cells), width, delimiter)
    header = _is_header(first, rows[1:], wanted) if header is None else header
    if header is None:
        raise ValueError(
            f"{locate(0)}: cannot tell whether this line names the columns. Pass header=True or "
            "header=False, or skip_rows= for lines above the table."
        )
    return header


def _names(
    header: list[str] | None, columns: Sequence[Sequence[str]], locate: Callable[[int], str]
) -> tuple[str, ...]:
    if header is None:
        *names, last = numbered(len(columns))
        return (*names, last if any(columns[-1]) else "")  # or a delimiter ends each line
    for position, (name, column) in enumerate(zip(header, columns, strict=True)):
        if position and not name and any(column):
            raise ValueError(
                f"{locate(0)}: column {position} has no name. "
                "Name it, or pass skip_rows= or header=False if this line is not the header."
            )
    return tuple(header)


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
    """Whether `first` is a header, going by a wanted name or text above numbers. None if unsure."""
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
        return (_is_header_of_numbers(first, body) or None) if numerals else True
    return _is_header_of_numbers(first, body) if numerals or above_values else None


def _is_header_of_numbers(first: list[str], body: list[list[str]]) -> bool | None:
    """Years above other values are a header. Any other series that stands out may be one."""
    columns = [
        (cell, [value for value in column if _NUMBER.fullmatch(value)])
        for cell, column in zip(first, zip(*body, strict=True), strict=False)
        if _NUMBER.fullmatch(cell)
    ]
    steps = {round(float(b) - float(a), 9) for (a, _), (b, _) in pairwise(columns)}
    if not steps or min(steps) <= 0 <= max(steps):
        return False
    if all(_YEAR.fullmatch(cell) for cell, _ in columns):
        if all(below and all(map(_YEAR.fullmatch, below)) for _, below in columns):
            return False
        regular = len(steps) == 1 and max(map(abs, steps)) <= _MOST_YEARS_APART
        return True if regular and any(_stands_out(*column) for column in columns) else None
    series = len(steps) == 1 and len(columns) > 2 and len(body) >= _FEWEST_ROWS_FOR_A_RANGE
    odd = sum(_stands_out(*column) for column in columns) if series else 0
    return None if odd > len(columns) / 2 else False


def _stands_out(cell: str, below: list[str]) -> bool:
    """Whether it is far outside the numbers below, or the only one without decimals."""
    if not below:
        return True
    low, high = min(map(float, below)), max(map(float, below))
    alone = _INTEGER.fullmatch(cell) and not any(map(_INTEGER.fullmatch, below))
    return bool(alone) or not low - (high - low) / 2 <= float(cell) <= high + (high - low) / 2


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
