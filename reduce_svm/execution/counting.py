"""The pass that counts rows of unknown number, and keeps parsed text as a binary copy."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import scipy.sparse as sp

from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.numeric import rebased
from reduce_svm.dataset.unlabelled import count_unlabelled
from reduce_svm.execution.copies import CopiedPiece
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.passes import map_pieces


class _BlockSize(NamedTuple):
    rows: int
    width: int
    unlabelled: int
    has_index_zero: bool


def _measure(blocks: Iterator[Block]) -> list[_BlockSize]:
    return [
        _BlockSize(
            len(b), b.X.shape[1], count_unlabelled(b), sp.issparse(b.X) and not b.X.indices.all()
        )
        for b in blocks
    ]


def counted(engine: Engine, data: Dataset, copy: bool = True) -> Dataset:
    """The same rows, with their number and width known. Takes a pass only if they are not."""
    if data.is_counted:
        return data
    if data.text and copy:
        folder = engine.scratch_folder()
        copies = (CopiedPiece(p, folder, i, engine.block_bytes) for i, p in enumerate(data.pieces))
        data = replace(data, pieces=tuple(copies))
    by_piece = map_pieces(engine, replace(data, steps=(), row_bytes=0), "count", _measure)
    sizes = [size for blocks in by_piece for size in blocks]
    if not sizes:
        raise ValueError("The data has no rows.")

    parts: list[tuple[object, int]] = []
    for piece, blocks in zip(data.pieces, by_piece, strict=True):
        rows = [size.rows for size in blocks]
        if rows:
            parts += piece.cut(rows) if isinstance(piece, CopiedPiece) else [(piece, sum(rows))]
    pieces, lengths = zip(*parts, strict=True)
    data = replace(data, pieces=pieces, lengths=lengths, text=False)
    if data.n_unlabelled is None:
        data = replace(data, n_unlabelled=sum(size.unlabelled for size in sizes))
    if data.n_features is not None:
        return data
    base = data.index_base
    if base is None:
        base = 0 if any(size.has_index_zero for size in sizes) else 1
    return rebased(data, base, max(1, max(size.width for size in sizes) - base))
