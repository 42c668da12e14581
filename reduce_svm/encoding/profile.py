"""What the passes over a table learn of each column, in bounded memory."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.encoding.cells import Cells, columns_of, is_all_numbers, iso_seconds
from reduce_svm.encoding.words import NO_WORDS, Vocabulary, counted_words
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.passes import fold

DAY = 86_400
_KINDS = ("number", "date", "text", "empty")


class ColumnSummary(NamedTuple):
    """`squares` is the sum of squared deviations. `plain` numbers are 0 or 1; times, midnight."""

    size: float
    mean: float
    squares: float
    low: float
    high: float
    plain: float


@dataclass(frozen=True)
class Profile:
    """`cells` counts the rows of each kind, and `moments` covers numbers and dates, in text too.

    `words` is an Arrow table of each `word` and its `rows`, or None if there are too many.
    """

    cells: Counter[str]
    moments: ColumnSummary
    words: Any


@dataclass(frozen=True)
class Profiles:
    """The profiles of all d columns, side by side.

    Attributes
    ----------
    cells : int array of shape (4, d)
        The rows of each of `_KINDS`.
    moments : array of shape (6, d)
        The fields of `ColumnSummary`.
    """

    cells: Array
    moments: Array
    vocabulary: Vocabulary

    @classmethod
    def of(cls, engine: Engine, data: Dataset, word_bytes: float) -> "Profiles":
        """Profile the data in one pass. Columns whose words outgrow `word_bytes` are put off."""
        summarise = partial(_of_block, data.feature_names, word_bytes)
        return fold(engine, data, "encode", summarise, partial(_merge, word_bytes))

    @property
    def text_rows(self) -> Array:
        return self.cells[_KINDS.index("text")]

    def column(self, j: int) -> Profile:
        cells = +Counter(dict(zip(_KINDS, self.cells[:, j].tolist(), strict=True)))
        words = self.vocabulary.words.get(j, NO_WORDS)
        return Profile(cells, ColumnSummary(*self.moments[:, j].tolist()), words)


def _of_block(names: tuple[str, ...] | None, word_bytes: float, block: Block) -> Profiles:
    cells, words = np.zeros((len(_KINDS), block.X.shape[1]), np.int64), {}
    if is_all_numbers(block):
        moments = _moments(block.X.T, times=False)
        cells[_KINDS.index("number")] = moments[0]
    else:
        moments = np.empty((len(ColumnSummary._fields), block.X.shape[1]))
        for j, column in enumerate(columns_of(block, names)):
            moments[:, j] = _moments(_numbers(column), column.kind != "number")
            filled = moments[0, j]
            if column.kind == "text":
                words[j] = counted_words(column)
                filled = np.count_nonzero(column.values < len(column.words))
            cells[_KINDS.index(column.kind), j] = filled
    cells[_KINDS.index("empty")] = len(block) - cells.sum(axis=0)
    return Profiles(cells, moments, Vocabulary(words).within(word_bytes))


def _numbers(cells: Cells) -> Array:
    if cells.kind != "text":
        return cells.values
    seconds = iso_seconds(cells.words)
    return np.full(1, np.nan) if np.isnan(seconds).all() else cells.by_word(seconds, np.nan)


@np.errstate(over="ignore", invalid="ignore")  # the code refuses the result
def _moments(X: Array, times: bool) -> Array:
    """The `ColumnSummary` along the last axis, without the gaps."""
    X = np.array(X, np.float64, order="C")
    gaps, low, high = np.isnan(X), np.fmin.reduce(X, axis=-1), np.fmax.reduce(X, axis=-1)
    plain = (X % DAY == 0) if times else (X == 0) | (X == 1)
    size = X.shape[-1] - gaps.sum(axis=-1)
    X[gaps] = 0
    mean = X.sum(axis=-1) / np.maximum(size, 1)
    X -= mean[..., None]
    X[gaps] = 0
    return np.array(
        [size, mean, np.square(X, out=X).sum(axis=-1), low, high, (plain | gaps).all(axis=-1)]
    )


@np.errstate(over="ignore", invalid="ignore")
def _merge(word_bytes: float, parts: Sequence[Profiles]) -> Profiles:
    sizes, means, squares, low, high, plain = np.stack([part.moments for part in parts], axis=1)
    size = sizes.sum(axis=0)
    mean = (means * (sizes / np.maximum(size, 1))).sum(axis=0)
    squares = (squares + np.where(sizes > 0, sizes * (means - mean) ** 2, 0)).sum(axis=0)
    moments = np.array(
        [size, mean, squares, np.fmin.reduce(low), np.fmax.reduce(high), plain.all(axis=0)]
    )
    vocabulary = Vocabulary.merge([part.vocabulary for part in parts]).within(word_bytes)
    return Profiles(np.sum([part.cells for part in parts], axis=0), moments, vocabulary)
