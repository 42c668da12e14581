"""The lazy form that every input takes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn, Protocol, Self

from reduce_svm.dataset.block import Block
from reduce_svm.dataset.sources import InputPath

FEWEST_ROWS = 128  # of a block, from which the work on its rows outweighs preparing for it


class Piece(Protocol):
    """What one task reads: a small, picklable recipe for consecutive rows."""

    def blocks(self, block_bytes: int) -> Iterator[Block]:
        """Stream the rows in order, in blocks of about `block_bytes` or less."""


class Buffers(NamedTuple):
    """The bytes, beside its blocks, without which a piece cannot be read, and that suit it best."""

    least: int = 0
    best: int = 0


@dataclass(frozen=True, kw_only=True)
class BufferedPiece:
    """A piece whose file is decoded in pages or chunks, which may take `room` bytes."""

    buffers: Buffers = field(default_factory=Buffers)
    room: float = 256 << 20


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """Rows that are read only when a pass needs them.

    Attributes
    ----------
    pieces : tuple
        Each is a `Piece`, or a Dask task that makes one from the keys of `graph`.
    lengths : tuple of int, or None
        The source rows of each piece, where they are known without reading it.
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
    table : bool
        Whether the files are tables, whose columns need not be numbers on one scale.
    n_unlabelled : int or None
        The source rows whose label is a gap. None until they are counted.
    n_kept : int or None
        The rows that `steps` leave, where they drop some. All of those have a label.
    row_bytes : int
        What a row grows to in `steps`, if they widen it. Blocks are cut to allow for that.
    sources : tuple of InputPath
        The local files and folders that the rows come from, as far as they are known.
    name : str
        What displays call the data, such as its path. It holds no password or signature.
    lease : object
        Keeps a binary copy of text on disk for as long as it lives.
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
    table: bool = False
    n_unlabelled: int | None = 0
    n_kept: int | None = None
    row_bytes: int = 0
    sources: tuple[InputPath, ...] = ()
    name: str = ""
    lease: object = None

    @property
    def n_rows(self) -> int | None:
        if self.n_kept is not None:
            return self.n_kept
        return None if self.lengths is None else sum(self.lengths)

    @property
    def is_counted(self) -> bool:
        return None not in (self.lengths, self.n_features, self.n_unlabelled)

    def map(self, step: Callable[[Block], Block]) -> Self:
        """Apply `step` to each block, lazily."""
        return replace(self, steps=(*self.steps, step))

    def widened(self, row_bytes: int) -> Self:
        """The same rows, in blocks short enough for each row to grow to `row_bytes`."""
        return replace(self, row_bytes=row_bytes) if row_bytes > self.row_bytes else self

    @property
    def buffer_bytes(self) -> Buffers:
        """The largest that any of its pieces has."""
        found = (piece.buffers for piece in self.pieces if isinstance(piece, BufferedPiece))
        return Buffers(*map(max, zip(*found, strict=True)))

    def with_room(self, room: float) -> Self:
        """The same rows, with `room` bytes for each piece that has buffers."""
        pieces = (replace(p, room=room) if isinstance(p, BufferedPiece) else p for p in self.pieces)
        return replace(self, pieces=tuple(pieces))

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        """NumPy would wrap the object, and other libraries then fail with no hint of the cause."""
        raise TypeError(
            "A Dataset is lazy, and only reduce_svm's own estimators read it. To scale it, use "
            "TableEncoder, and to search for parameters, PathSearchCV."
        )

    def __repr__(self) -> str:
        rows, features = ("?" if n is None else f"{n:,}" for n in (self.n_rows, self.n_features))
        labels = "labelled" if self.labelled else "no labels"
        return f"<Dataset: {rows} rows, {features} features, {labels}, {len(self.pieces)} pieces>"
