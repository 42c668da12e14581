"""The pass that counts rows of unknown number, and keeps parsed text as a binary copy."""

from collections.abc import Iterator
from dataclasses import replace

import scipy.sparse as sp

from reduce_svm.dataset.block import Block
from reduce_svm.dataset.copies import CopiedPiece
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.engine import Engine
from reduce_svm.dataset.numeric import rebased
from reduce_svm.dataset.passes import map_pieces
from reduce_svm.dataset.unlabelled import count_unlabelled


def _measure(blocks: Iterator[Block]) -> list[tuple[int, int, bool, int]]:
    """Each block's rows, columns, whether it is sparse and uses column 0, and unlabelled rows."""
    return [
        (len(b), b.X.shape[1], sp.issparse(b.X) and not b.X.indices.all(), count_unlabelled(b))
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
    sizes = map_pieces(engine, replace(data, steps=(), row_bytes=0), "count", _measure)
    if not any(sizes):
        raise ValueError("The data has no rows.")

    parts: list[tuple[object, int]] = []
    for piece, blocks in zip(data.pieces, sizes, strict=True):
        rows = [count for count, *_ in blocks]
        if rows:
            parts += piece.cut(rows) if isinstance(piece, CopiedPiece) else [(piece, sum(rows))]
    pieces, lengths = zip(*parts, strict=True)
    _, widths, has_zero, gaps = zip(*(block for blocks in sizes for block in blocks), strict=True)
    unlabelled = sum(gaps) if data.n_unlabelled is None else data.n_unlabelled
    data = replace(data, pieces=pieces, lengths=lengths, text=False, n_unlabelled=unlabelled)
    if data.n_features is not None:
        return data
    base = int(not any(has_zero)) if data.index_base is None else data.index_base
    return rebased(data, base, max(1, max(widths) - base))
