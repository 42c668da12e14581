"""One column of one block, as numbers, times or text, whatever type held it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.numeric import locate

_ISO_DATE = r"^\d{4}-\d\d-\d\d"
_MICROSECONDS = 1e6


@dataclass(frozen=True)
class Cells:
    """`values` are floats with NaN for gaps; times count seconds since 1970, in UTC.

    For text they are positions in `words`, an Arrow array, and a gap is one past its end.
    """

    name: Any
    block: Block
    kind: Literal["number", "date", "text", "empty"]
    values: Array
    words: Any = None

    def by_word(self, table: Array, gap: Any) -> Array:
        """Each row's entry in a table that follows `words`."""
        return np.append(table, gap)[self.values]

    def refuse(self, position: Any, problem: str) -> ValueError:
        value = self.values[position].item()
        value = self.words[value].as_py() if self.kind == "text" else value
        place = locate(self.block, position)
        return ValueError(f"Column {self.name!r} has {value!r} in {place}, {problem}")


def is_all_numbers(block: Block) -> bool:
    """Whether it is one array of numbers and gaps, which needs no look at each column."""
    X = block.X
    return isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and not np.isinf(X).any()


def columns_of(block: Block, names: tuple[str, ...] | None) -> Iterator[Cells]:
    X = block.X
    columns = (column for _, column in X.items()) if isinstance(X, pd.DataFrame) else X.T
    for position, column in enumerate(columns):
        name = position if names is None else names[position]
        cells = Cells(name, block, *_read(name, column))
        if cells.kind == "number" and (infinite := np.isinf(cells.values)).any():
            raise cells.refuse(infinite.argmax(), "and infinity cannot be scaled.")
        yield cells


def iso_seconds(words: Any) -> Array:
    """The time of each ISO 8601 date, and NaN for any other text."""
    seconds = np.full(len(words), np.nan)
    likely = pc.match_substring_regex(words, _ISO_DATE)
    if likely.true_count:
        texts = words.filter(likely).to_pandas()
        times = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        seconds[np.asarray(likely)] = _seconds(pa.array(times), pa.timestamp("us"))
    return seconds


def mixed_error(name: Any) -> TypeError:
    return TypeError(
        f"Column {name!r} cannot be encoded: each column of the argument must be all strings, "
        "all numbers or all dates. Convert it, or drop it."
    )


def _read(name: Any, column: Any) -> tuple[Any, ...]:
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in column {name!r}.")
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        numbers = np.ascontiguousarray(column, np.float64)
        return "empty" if np.isnan(numbers).all() else "number", numbers
    try:
        cells = pa.array(column, from_pandas=True)
        return _from_arrow(cells.combine_chunks() if hasattr(cells, "chunks") else cells)
    except (pa.ArrowException, OverflowError) as error:
        raise mixed_error(name) from error


def _from_arrow(cells: Any) -> tuple[Any, ...]:
    kind, types = cells.type, pa.types
    if cells.null_count == len(cells):
        return "empty", np.full(len(cells), np.nan)
    if types.is_timestamp(kind) or types.is_date(kind):
        return "date", _seconds(cells, pa.timestamp("us"))
    if types.is_duration(kind):
        return "number", _seconds(cells, pa.duration("us"))
    if types.is_time(kind):
        return "number", _seconds(cells, pa.time64("us"))
    if types.is_primitive(kind) or types.is_decimal(kind):
        return "number", _floats(cells)
    coded = cells.cast(pa.large_string()).dictionary_encode()
    return "text", coded.indices.fill_null(len(coded.dictionary)).to_numpy(), coded.dictionary


def _seconds(cells: Any, in_microseconds: Any) -> Array:
    return _floats(cells.cast(in_microseconds, safe=False).cast(pa.int64())) / _MICROSECONDS


def _floats(cells: Any) -> Array:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
