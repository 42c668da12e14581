"""Exact counts of the words in columns of text, a few columns at a time if they are many."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.numeric import pick_columns
from reduce_svm.dataset.packing import packed
from reduce_svm.encoding.cells import Cells, columns_of
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.passes import stream

# Counting stops beyond this, since approximate counts would depend on the blocks.
MOST_WORDS = 100_000
NO_WORDS = pa.schema({"word": pa.large_string(), "rows": pa.int64()}).empty_table()
HELD_COPIES, MERGED_COPIES = 1.5, 8  # of a column's counts: waiting, and being added up


@dataclass(frozen=True)
class Vocabulary:
    """The words of a table's columns of text. Both dicts are keyed by the column's position.

    Attributes
    ----------
    words : dict
        An Arrow table of each `word` and its `rows`, or None if there are too many.
    put_off : dict
        For the columns whose counts were dropped to save memory, the bytes of one.
    """

    words: dict[int, Any]
    put_off: dict[int, float] = field(default_factory=dict)

    def within(self, room: float) -> Self:
        """With the largest tables put off, until the others fit."""
        sizes = {j: table.nbytes for j, table in self.words.items() if table is not None}
        words, put_off, total = dict(self.words), dict(self.put_off), sum(sizes.values())
        for j in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if total > room:
                put_off[j], total = sizes[j] / len(words.pop(j)), total - sizes[j]
        return replace(self, words=words, put_off=put_off)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        words, put_off = {}, {}
        for j in {j for part in parts for j in (*part.words, *part.put_off)}:
            tables = [part.words[j] for part in parts if j in part.words]
            sizes = [part.put_off[j] for part in parts if j in part.put_off]
            if sizes and all(table is not None for table in tables):
                put_off[j] = max(sizes)
            else:
                words[j] = _added_up(tables)
        return cls(words, put_off)

    def most_bytes(self, text_rows: Array) -> dict[int, float]:
        """What the counts of each column that was put off can grow to."""
        return {j: size * min(MOST_WORDS, text_rows[j]) for j, size in sorted(self.put_off.items())}


def counted_words(cells: Cells) -> Any:
    rows = np.bincount(cells.values, minlength=len(cells.words) + 1)[:-1]
    return _bounded(pa.table({"word": cells.words, "rows": rows}))


def count_in_turns(
    engine: Engine, data: Dataset, sizes: Mapping[int, float], room: float
) -> Iterator[tuple[int, Any]]:
    """Count the words of the columns that `sizes` has bytes for, as many a pass as fit `room`."""
    for columns in packed(sizes, room / HELD_COPIES):
        waiting: dict[int, list[Any]] = {j: [NO_WORDS] for j in columns}
        held = dict.fromkeys(columns, 0.0)
        for found in stream(engine, data, "encode", partial(_count_columns, columns)):
            for j, table in found.items():
                if j not in waiting:
                    continue
                waiting[j].append(table)
                held[j] += np.inf if table is None else table.nbytes
                if held[j] > sizes[j] * (HELD_COPIES - 1):
                    waiting[j], held[j] = [_added_up(waiting[j])], 0
                    if waiting[j][0] is None:
                        yield j, waiting.pop(j)[0]
            if not waiting:
                break  # ids show themselves in the first rows
        while waiting:
            j, tables = waiting.popitem()
            yield j, _added_up(tables)


def _count_columns(columns: list[int], block: Block) -> dict[int, Any]:
    pairs = zip(columns, columns_of(pick_columns(np.array(columns), block), None), strict=True)
    return {j: counted_words(cells) for j, cells in pairs if cells.kind == "text"}


def _added_up(tables: Sequence[Any]) -> Any:
    if any(table is None for table in tables):
        return None
    totals = pa.concat_tables(tables).group_by("word", use_threads=False)
    return _bounded(totals.aggregate([("rows", "sum")]).rename_columns({"rows_sum": "rows"}))


def _bounded(words: Any) -> Any:
    return words.select(["word", "rows"]) if len(words) <= MOST_WORDS else None
