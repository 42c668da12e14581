"""A span of a CSV file, parsed by PyArrow a chunk at a time."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import accumulate, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from reduce_svm.dataset.block import Block
from reduce_svm.readers.columns import whole_as_integers
from reduce_svm.readers.csv_head import ragged_error, records
from reduce_svm.readers.csv_quotes import whole_rows
from reduce_svm.readers.labels import CODE, GAPS, has_codes
from reduce_svm.readers.layout import TableLayout
from reduce_svm.readers.text import Text, TextChunk

_DISTINCT_TEXT = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True)
class CsvPiece:
    """`growth` is the bytes of a block for each byte of text.

    With `quoted_labels`, as R writes them, NA without quotes is a gap and "NA" a class.
    """

    text: Text
    start: int
    stop: int
    delimiter: str
    decimal: str
    quoted_labels: bool
    names: tuple[str, ...]
    verbatim: tuple[str, ...]
    growth: float
    layout: TableLayout

    def blocks(self, block_bytes: int) -> Iterator[Block]:
        chunks = self.text.chunks(int(block_bytes / self.growth), self.start, self.stop)
        for chunk in whole_rows(self.text, chunks, self.delimiter):
            cells, values = self._parse_clean(chunk) or self._parse_untidy(chunk)
            if len(next(iter(cells.values()))):
                ids = {name: cells[name] for name in self.layout.roles.ids if name in cells}
                locate = partial(self._locate, chunk)
                yield self.layout.block(cells | values, self.text.file, locate, ids)

    @cached_property
    def _keys(self) -> list[str]:
        """A distinct name for every column. Names are trimmed, so none starts with a space."""
        used = set(self.layout.roles.used)
        return [name if name in used else f" {j}" for j, name in enumerate(self.names)]

    @cached_property
    def _padding(self) -> list[str]:
        """Columns without a name, which must stay empty. The first may be a saved index."""
        return [key for key, name in zip(self._keys[1:], self.names[1:], strict=True) if not name]

    def _parse_clean(self, chunk: TextChunk) -> tuple[dict[str, Any], dict[str, Any]] | None:
        """The cells and their values, converted while parsing. None if that does not work."""
        kinds, spelling = dict(self.layout.type_of), self.layout.spelling
        target = str(self.layout.roles.target)
        # Arrow would read 01 as 1, and knows one set of gaps for all columns.
        if spelling and (kinds[target] == pa.int64() or spelling.missing):
            kinds[target] = pa.string() if self.quoted_labels else _DISTINCT_TEXT
        kinds |= dict.fromkeys(self.layout.roles.ids, pa.string())
        types = {key: kinds[key] for key in self._keys if key in kinds}
        with suppress(pa.ArrowInvalid):
            cells = self._parse(chunk, types | dict.fromkeys(self._padding, pa.null()))
            values = {name: self._convert(name, cells[name]) for name in types}
            if not _has_row_of_gaps(values.values()):  # only its text can tell if it is blank
                return cells, values
        return None

    def _parse_untidy(self, chunk: TextChunk) -> tuple[dict[str, Any], dict[str, Any]]:
        """Parse as text, then convert, which copes with blank rows and spaces, or finds a fault."""
        try:
            cells = self._parse(chunk, dict.fromkeys(self._keys, pa.string()))
        except pa.ArrowInvalid as error:
            for offset, row in self._rows(chunk):
                if len(row) != len(self.names):
                    place = self.text.locate(offset)
                    raise ragged_error(place, len(row), len(self.names), self.delimiter) from None
            raise self.text.file.damaged(error) from error
        trimmed = map(pc.utf8_trim_whitespace, cells.values())
        filled = reduce(pc.or_, (pc.not_equal(column, "") for column in trimmed))
        cells = {key: column.filter(filled) for key, column in cells.items()}
        values = {}
        for name, column in cells.items():
            try:
                values[name] = self._convert(name, column)
            except pa.ArrowInvalid:
                raise self._bad_value(chunk, name, column) from None
        return cells, values

    def _parse(self, chunk: TextChunk, types: Mapping[str, Any]) -> dict[str, Any]:
        cells, target = self._columns(chunk, types), str(self.layout.roles.target)
        if self.quoted_labels and pc.is_in(cells[target], pa.array(GAPS)).true_count:
            bare = {"strings_can_be_null": True, "quoted_strings_can_be_null": False}
            labels = self._columns(chunk, {target: pa.string()}, **bare)[target]
            spelled = pc.and_(labels.is_null(), pc.not_equal(cells[target], ""))
            cells[target] = pc.if_else(spelled, "?", cells[target])  # a blank row stays blank
        return cells

    def _columns(
        self, chunk: TextChunk, types: Mapping[str, Any], **options: bool
    ) -> dict[str, Any]:
        table = csv.read_csv(
            pa.BufferReader(chunk.data),
            csv.ReadOptions(use_threads=False, block_size=len(chunk.data), column_names=self._keys),
            csv.ParseOptions(delimiter=self.delimiter, invalid_row_handler=self._skip_if_blank),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[*GAPS, *(f" {gap}" for gap in GAPS)],
                decimal_point=self.decimal,
                **options,
            ),
        )
        table = table.combine_chunks()  # unlike a column's, this copies no single chunk
        return {name: table[name].chunk(0) for name in table.column_names}

    def _skip_if_blank(self, row: Any) -> str:
        return "error" if row.text.replace(self.delimiter, "").strip() else "skip"

    def _convert(self, name: str, cells: Any) -> Any:
        """Cells of text as the values of their column, with nulls for gaps."""
        if cells.type == _DISTINCT_TEXT:
            return self._convert(name, cells.dictionary).take(cells.indices)
        if cells.type != pa.string():
            return cells
        kind = self.layout.type_of.get(name, pa.string())
        cells = pc.utf8_trim_whitespace(cells)
        spelling = self.layout.spelling if name == self.layout.roles.target else None
        words = spelling.gaps if spelling else [""] if name in self.verbatim else GAPS
        cells = pc.if_else(pc.is_in(cells, pa.array(words)), None, cells)
        if name in self._padding and cells.null_count < len(cells):
            raise pa.ArrowInvalid
        if kind not in (pa.int64(), pa.float64()):
            return cells.cast(kind)
        if self.decimal == ",":  # then a point is no part of a number
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
        numbers = cells.cast(pa.float64())
        if kind == pa.float64():
            return numbers
        merges = spelling and spelling.merges_codes
        if not merges and pc.match_substring_regex(cells, CODE).true_count:
            raise pa.ArrowInvalid
        gaps = np.asarray(numbers.is_null(nan_is_null=True))
        return pa.array(whole_as_integers(np.where(gaps, 0, numbers)), mask=gaps)

    def _bad_value(self, chunk: TextChunk, name: str, cells: Any) -> ValueError:
        good, bad = 0, len(cells)
        while bad - good > 1:  # Arrow does not say which row it failed on
            middle = (good + bad) // 2
            try:
                self._convert(name, cells[good:middle])
                good = middle
            except pa.ArrowInvalid:
                bad = middle
        found = f"{self._locate(chunk, good)}: {cells[good].as_py()!r}"
        if name in self._padding:
            return ValueError(f"{found} is in a last or unnamed column that starts out empty.")
        boolean = self.layout.type_of[name] == pa.bool_()
        expected = "true or false" if boolean else f"a number with decimal={self.decimal!r}"
        if has_codes([cells[good].as_py().strip()]):
            expected = "a plain number like the labels above, and may be a class of its own"
        return ValueError(
            f"{found} in column {name!r} is not {expected}. "
            f"If the column is text, pass as_text=[{name!r}]."
        )

    def _rows(self, chunk: TextChunk) -> Iterator[tuple[int, list[str]]]:
        """Each row's offset and cells. Slow, so only for errors."""
        lines = self.text.lines(chunk)
        starts = list(accumulate((len(line.encode()) for line in lines), initial=chunk.start))
        return ((starts[span.start], row) for span, row in records(lines, self.delimiter))

    def _locate(self, chunk: TextChunk, row: int) -> str:
        offset, _ = next(islice(self._rows(chunk), row, None))
        return self.text.locate(offset)


def _has_row_of_gaps(columns: Collection[Any]) -> bool:
    possible = all(column.null_count for column in columns)
    return possible and reduce(pc.and_, map(pc.is_null, columns)).true_count > 0
