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

    parts: list[tuple[object, int]] = []
    for piece, blocks in zip(data.pieces, sizes, strict=True):
        rows = [count for count, _, _ in blocks]
        if rows:
            parts += piece.cut(rows) if isinstance(piece, CopiedPiece) else [(piece, sum(rows))]
    pieces, lengths = zip(*parts, strict=True)
    data = replace(data, pieces=pieces, lengths=lengths, text=False)
    if data.n_features is not None:
        return data
    _, widths, has_zero = zip(*(block for blocks in sizes for block in blocks), strict=True)
    base = int(not any(has_zero)) if data.index_base is None else data.index_base
    return rebased(data, base, max(1, max(widths) - base))
