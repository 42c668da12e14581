"""What one pass learns of each column, in bounded memory."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.encoding.cells import Cells, columns_of, iso_seconds

# Counting stops beyond this, since approximate counts would depend on the blocks.
MOST_WORDS = 100_000
DAY = 86_400


@dataclass(frozen=True)
class Moments:
    """`squares` is the sum of squared deviations. `plain` numbers are 0 or 1; times, midnight."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    low: float = np.inf
    high: float = -np.inf
    plain: bool = True

    @classmethod
    def of(cls, values: Array, times: bool) -> Self:
        values = values[~np.isnan(values)]
        if not len(values):
            return cls()
        plain = (values % DAY == 0) if times else (values == 0) | (values == 1)
        with np.errstate(over="ignore", invalid="ignore"):  # the code refuses the result
            mean, squares = values.mean(), values.var() * len(values)
        return cls(len(values), mean, squares, values.min(), values.max(), bool(plain.all()))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        filled = [part for part in parts if part.count]
        if not filled:
            return cls()
        count = sum(part.count for part in filled)
        mean = sum(part.mean * (part.count / count) for part in filled)
        squares = sum(part.squares + part.count * (part.mean - mean) ** 2 for part in filled)
        low, high = min(part.low for part in filled), max(part.high for part in filled)
        return cls(count, mean, squares, low, high, all(part.plain for part in filled))


@dataclass(frozen=True)
class Profile:
    """`cells` counts the rows of each kind, and `moments` covers numbers and dates, in text too.

    `words` is an Arrow table of each `word` and its `rows`, or None if there are too many.
    """

    cells: Counter[str]
    moments: Moments
    words: Any


_NO_WORDS = pa.schema({"word": pa.large_string(), "rows": pa.int64()}).empty_table()


def profile_block(names: tuple[str, ...] | None, block: Block) -> list[Profile]:
    return list(map(_profile, columns_of(block, names)))


def merge_profiles(parts: Sequence[list[Profile]]) -> list[Profile]:
    return [
        Profile(
            sum((part.cells for part in column), Counter[str]()),
            Moments.merge([part.moments for part in column]),
            _merge_words([part.words for part in column]),
        )
        for column in zip(*parts, strict=True)
    ]


def _profile(cells: Cells) -> Profile:
    if cells.kind == "text":
        rows = np.bincount(cells.values, minlength=len(cells.words) + 1)[:-1]
        filled, words = int(rows.sum()), _bounded(pa.table({"word": cells.words, "rows": rows}))
        moments = Moments.of(cells.by_word(iso_seconds(cells.words), np.nan), times=True)
    else:
        moments = Moments.of(cells.values, times=cells.kind == "date")
        filled, words = moments.count, _NO_WORDS
    kinds = Counter[str]({cells.kind: filled}) + Counter(empty=len(cells.values) - filled)
    return Profile(kinds, moments, words)


def _merge_words(tables: Sequence[Any]) -> Any:
    if any(table is None for table in tables):
        return None
    if not any(map(len, tables)):
        return _NO_WORDS
    totals = pa.concat_tables(tables).group_by("word", use_threads=False)
    return _bounded(totals.aggregate([("rows", "sum")]).rename_columns({"rows_sum": "rows"}))


def _bounded(words: Any) -> Any:
    return words.select(["word", "rows"]) if len(words) <= MOST_WORDS else None
