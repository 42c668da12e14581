"""The pass that counts rows of unknown number, and keeps parsed text as a binary copy."""

import pickle
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import scipy.sparse as sp

from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset, Piece
from reduce_svm.dataset.engine import Engine, temporary_root
from reduce_svm.dataset.numeric import rebased
from reduce_svm.dataset.passes import map_pieces

_BLOCKS_A_PIECE = 4


@dataclass(frozen=True)
class CopiedPiece:
    """Some blocks of a text piece, from their copy. A machine without the copy makes its own."""

    source: Piece
    folder: str
    number: int
    block_bytes: int
    first: int = 0
    stop: int | None = None

    def blocks(self, block_bytes: int) -> Iterator[Block]:
        position = self.first
        while self.stop is not None and position < self.stop and self._path(position).exists():
            with self._path(position).open("rb") as file:
                block = pickle.load(file)  # our own file, in a folder that only its owner can open
            yield block
            position += 1
        if position != self.stop:
            yield from islice(self._parse(), position, self.stop)

    def _path(self, position: int) -> Path:
        return temporary_root() / self.folder / f"{self.number}-{position}.block"

    def _parse(self) -> Iterator[Block]:
        for position, block in enumerate(filter(len, self.source.blocks(self.block_bytes))):
            path = self._path(position)
            # Only the engine makes the folder, so that a late task leaves nothing behind.
            if path.parent.exists() and not path.exists():
                _write(path, block)
            yield block


def _write(path: Path, block: Block) -> None:
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        with partial.open("wb") as file:
            pickle.dump(block, file, protocol=5)
        partial.replace(path)
    except OSError as error:
        hint = "Dask's temporary-directory setting chooses the place of this binary copy"
        raise OSError(error.errno, f"{error.strerror}. {hint}", str(path)) from error


def _measure(blocks: Iterator[Block]) -> list[tuple[int, int, bool]]:
    """Each block's rows, columns, and whether it is sparse with entries in column 0."""
    return [
        (len(block), block.X.shape[1], sp.issparse(block.X) and not block.X.indices.all())
        for block in blocks
    ]


def counted(engine: Engine, data: Dataset, copy: bool = True) -> Dataset:
    """The same rows, with their number and width known. Takes a pass only if they are not."""
    if data.lengths is not None and data.n_features is not None:
        return data
    if data.text and copy:
        folder = engine.scratch_folder()
        copies = (CopiedPiece(p, folder, i, engine.block_bytes) for i, p in enumerate(data.pieces))
        data = replace(data, pieces=tuple(copies))
    sizes = map_pieces(engine, replace(data, steps=()), "count", _measure)
    if not any(sizes):
        raise ValueError("The data has no rows.")

    pieces, lengths = [], []
    for piece, blocks in zip(data.pieces, sizes, strict=True):
        # The copy can be cut where its source cannot, as in one huge compressed file.
        step = _BLOCKS_A_PIECE if isinstance(piece, CopiedPiece) else max(1, len(blocks))
        for first in range(0, len(blocks), step):
            stop = min(first + step, len(blocks))
            cut = (
                replace(piece, first=first, stop=stop) if isinstance(piece, CopiedPiece) else piece
            )
            pieces.append(cut)
            lengths.append(sum(rows for rows, _, _ in blocks[first:stop]))
    data = replace(data, pieces=tuple(pieces), lengths=tuple(lengths), text=False)
    if data.n_features is not None:
        return data
    _, widths, has_zero = zip(*(block for blocks in sizes for block in blocks), strict=True)
    base = int(not any(has_zero)) if data.index_base is None else data.index_base
    return rebased(data, base, max(1, max(widths) - base))
