"""The lazy form that every input takes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self, runtime_checkable

from reduce_svm.dataset.block import Block


@runtime_checkable
class Piece(Protocol):
    """What one task reads: a small, picklable recipe for consecutive rows."""

    def blocks(self, block_bytes: int) -> Iterator[Block]:
        """Stream the rows in order, in blocks of about `block_bytes` or less."""


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """Rows that are read only when a pass needs them. Made by `reduce_svm.read`.

    Attributes
    ----------
    pieces : tuple
        Each is a `Piece`, or a Dask task that makes one from the keys of `graph`.
    lengths : tuple of int, or None
        The rows of each piece, where they are known without reading it.
    n_features : int or None
        None for LIBSVM text, whose blocks are as wide as their largest index needs, and keep the
        file's own indices as column numbers until the whole set's base and width are settled.
    feature_names : tuple of str, or None
    labelled : bool
        Whether the blocks carry labels.
    text : bool
        Whether reading means parsing, so that a binary copy pays from the second pass on.
    index_base : int or None
        The first column's index in LIBSVM text, where it is known.
    steps : tuple of functions
        Applied to each block, in order, as it is read.
    """

    pieces: tuple[Any, ...]
    lengths: tuple[int, ...] | None
    n_features: int | None
    feature_names: tuple[str, ...] | None = None
    labelled: bool = False
    text: bool = False
    index_base: int | None = None
    graph: Mapping[Any, Any] = field(default_factory=dict)
    steps: tuple[Callable[[Block], Block], ...] = ()

    @property
    def n_rows(self) -> int | None:
        return None if self.lengths is None else sum(self.lengths)

    def map(self, step: Callable[[Block], Block]) -> Self:
        """Apply `step` to each block, lazily."""
        return replace(self, steps=(*self.steps, step))

    def __repr__(self) -> str:
        rows, features = ("?" if n is None else f"{n:,}" for n in (self.n_rows, self.n_features))
        labels = "labelled" if self.labelled else "no labels"
        return f"<Dataset: {rows} rows, {features} features, {labels}, {len(self.pieces)} pieces>"
