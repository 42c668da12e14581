"""A block: some rows, with their labels, weights and source row numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from reduce_svm.arrays import Array, Matrix, matrix_bytes, stack_rows, take_rows


def _absent() -> Array:
    return np.empty(0)


@dataclass(frozen=True)
class Block:
    """Aligned rows. An array that the source does not have is empty.

    Attributes
    ----------
    X : matrix of shape (n, d)
        A reader may put a pandas table here; estimators see it as numbers.
    y : array of shape (n,)
        Labels; inside training, their positions in `classes_`.
    weight : array of shape (n,)
    rows : int64 array of shape (n,)
        Source row numbers, filled in by the pass that reads the block. -1 marks an invented row.
    target : array of shape (n,)
        Inside training, what the decision function aims at, where that is not the class's sign.
    origin : str
        The file that the rows came from, for error messages.
    ids : pandas table or None
        Columns that are no features, but are copied to the predictions.
    """

    X: Matrix
    y: Array = field(default_factory=_absent)
    weight: Array = field(default_factory=_absent)
    rows: Array = field(default_factory=_absent)
    target: Array = field(default_factory=_absent)
    origin: str = ""
    ids: Any = None

    def __len__(self) -> int:
        return self.X.shape[0]

    @property
    def nbytes(self) -> int:
        return matrix_bytes(self.X) + sum(column.nbytes for column in self._columns)

    @property
    def _columns(self) -> tuple[Array, Array, Array, Array]:
        return self.y, self.weight, self.rows, self.target

    @property
    def keys(self) -> Array:
        """Like `rows`, but distinct also where a row has a target in each of two classes."""
        return 2 * self.rows + self.y if len(self.target) else self.rows

    @property
    def n_source_rows(self) -> int:
        """Its length, with a row that has a target in each of two classes counted once."""
        return len(np.unique(self.rows)) if len(self.target) and self.y.any() else len(self)

    def in_source_order(self) -> Self:
        """Sorted by source row number, with invented rows last."""
        return self.take(np.lexsort((self.rows, self.rows < 0)))

    def find(self, keys: Array) -> tuple[Array, Array]:
        """The positions, here and in `keys`, of the keys that both have. Both must be sorted."""
        own = self.keys
        first, stop = np.searchsorted(keys, [own[0], own[-1] + 1])
        places = np.searchsorted(own, keys[first:stop])
        found = np.flatnonzero(own[places] == keys[first:stop])
        return places[found], first + found

    def take(self, index: Array | slice) -> Self:
        """The rows at these positions."""
        y, weight, rows, target = (a[index] if len(a) else a for a in self._columns)
        ids = None if self.ids is None else self.ids.iloc[index]
        return type(self)(take_rows(self.X, index), y, weight, rows, target, self.origin, ids)

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Self:
        filled = [block for block in blocks if len(block)] or blocks[:1]
        if len(filled) == 1:
            return filled[0]
        columns = zip(*(block._columns for block in filled), strict=True)
        y, weight, rows, target = map(np.concatenate, columns)
        return cls(stack_rows([block.X for block in filled]), y, weight, rows, target)
