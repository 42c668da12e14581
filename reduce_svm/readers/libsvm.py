"""LIBSVM text: a label, then index:value pairs, a row a line."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import Array, Matrix
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.readers import libsvm_parser as parser
from reduce_svm.readers.columns import whole_as_integers
from reduce_svm.readers.files import File
from reduce_svm.readers.text import Text, TextChunk

_GROWTH = 3  # the shortest pair, "1:1 ", takes 12 bytes once parsed


def read_libsvm(files: Sequence[File], zero_based: bool | None, encoding: str | None) -> Dataset:
    index_base = None if zero_based is None else int(not zero_based)
    texts = [Text.of(file, encoding) for file in files]
    starts, whole_labels = [], True
    for text in texts:
        head = text.head()
        rows = [row for line in head.lines if (row := line.partition("#")[0].split(maxsplit=1))]
        if head.complete and not rows:
            raise ValueError(f"{text.file} is empty: it has no rows.")
        starts.append(head.start)
        whole_labels &= not any(_is_fraction(row[0]) for row in rows)
    pieces = tuple(
        LibsvmPiece(text, *span, index_base or 0, whole_labels)
        for text, start in zip(texts, starts, strict=True)
        for span in text.spans(start)
    )
    return Dataset(pieces, None, None, labelled=True, text=True, index_base=index_base)


@dataclass(frozen=True)
class LibsvmPiece:
    text: Text
    start: int
    stop: int
    lowest_index: int
    whole_labels: bool

    def blocks(self, block_bytes: int) -> Iterator[Block]:
        for chunk in self.text.chunks(block_bytes // _GROWTH, self.start, self.stop):
            X, y = self._parse(chunk)
            if len(y):
                y = whole_as_integers(y) if self.whole_labels else y
                yield Block(X, y, origin=self.text.file.path)

    def _parse(self, chunk: TextChunk) -> tuple[Matrix, Array]:
        data = chunk.data if chunk.data.endswith(b"\n") else chunk.data + b"\n"
        text = np.frombuffer(data, np.uint8)
        max_rows, max_pairs = parser.capacity(text)
        labels, row_starts = np.empty(max_rows), np.empty(max_rows, np.int64)
        indptr, indices = np.empty(max_rows + 1, np.int32), np.empty(max_pairs, np.int32)
        values = np.empty(max_pairs)
        doubts = np.empty((max_rows + max_pairs, 3), np.int64)  # takes memory only where written
        status, at, n_rows, n_doubts = parser.parse(
            text, self.lowest_index, labels, row_starts, indptr, indices, values, doubts
        )
        for slot, start, end in doubts[:n_doubts].tolist():
            number = _to_number(data[start:end])
            if slot >= 0 and number is not None:
                values[slot] = number
            elif number is not None and math.isfinite(number):
                labels[~slot] = number
            else:
                role = "value" if slot >= 0 else "label"
                raise self._fault(chunk, start, f"the {role} {_token(data, start)} is not a number")
        if status == parser.BROKEN_PAIR:
            raise self._fault(chunk, at, f"{_token(data, at)} is not an index:value pair")
        if status == parser.INDEX_OUT_OF_RANGE:
            allowed = f"{self.lowest_index} to {parser.MAX_INDEX}"
            raise self._fault(chunk, at, f"the index of {_token(data, at)} is outside {allowed}")

        indices, values = indices[: indptr[n_rows]], values[: indptr[n_rows]]
        shape = n_rows, int(indices.max(initial=-1)) + 1
        X = sp.csr_array((values, indices, indptr[: n_rows + 1]), shape=shape)
        if not X.has_canonical_format:
            X.sort_indices()
            rows = np.repeat(np.arange(n_rows), np.diff(X.indptr))
            for pair in np.flatnonzero((np.diff(X.indices) == 0) & (np.diff(rows) == 0)):
                at = int(row_starts[rows[pair]])
                raise self._fault(chunk, at, f"index {X.indices[pair]} is repeated")
            X.has_canonical_format = True
        return X, labels[:n_rows]

    def _fault(self, chunk: TextChunk, at: int, problem: str) -> ValueError:
        return ValueError(f"{self.text.locate(chunk.start + at)}: {problem}.")


def _to_number(token: bytes | str) -> float | None:
    try:
        return float(token)
    except ValueError:
        return None


def _is_fraction(label: str) -> bool:
    return not (_to_number(label) or 0.0).is_integer()


def _token(data: bytes, at: int) -> str:
    return repr(data[at : at + 40].split(b"\n")[0].split(b" ")[0].strip().decode(errors="replace"))
