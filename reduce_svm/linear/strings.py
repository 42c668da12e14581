"""Features of strings: their k-mers, anywhere or by position.

Over A letters, the k-mer at position p has the code sum_j s[p + j] A^j. Each order k has its own
run of features, and of orders up to D, order k has the weight 2 (D - k + 1) / (D (D + 1)).
"""

from itertools import accumulate
from typing import Any

import numpy as np

from reduce_svm.arrays import Array, Matrix
from reduce_svm.checks import check_choice, check_whole, refuse
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.hashing import GOLDEN
from reduce_svm.linear.chunk import Chunk, squared_norm
from reduce_svm.linear.features import FeatureMap
from reduce_svm.linear.letters import ANY_LENGTH, lettered, string_dataset
from reduce_svm.runtime.jit import no_alloc

_MOST_ORDERS = 100


class _KMers(FeatureMap):
    _by_position, reads_strings = False, True

    def __init__(self, order: int = 3, alphabet: str = "ACGT", normalize: bool = True) -> None:
        self.order = order
        self.alphabet = alphabet
        self.normalize = normalize

    def dataset(self, X: Any, y: Any, weight: Any) -> Dataset:
        return string_dataset(X, y, weight)

    def prepared(self, data: Dataset, width: int | None) -> Dataset:
        return lettered(data, self._checked_alphabet(), width if self._by_position else ANY_LENGTH)

    def _checked_alphabet(self) -> str:
        letters = self.alphabet
        if not (isinstance(letters, str) and letters.isascii() and len(letters) > 1):
            raise refuse("alphabet", letters, "a string of two or more ASCII letters")
        if len(set(letters)) < len(letters):
            raise refuse("alphabet", letters, "free of repeated letters")
        return letters

    def _order_weights(self, order: int) -> Array:
        return 2 * np.arange(order, 0, -1) / (order * (order + 1))

    def _bind(self) -> int:
        check_choice("normalize", self.normalize, (False, True))
        order = check_whole("order", self.order, most=_MOST_ORDERS)
        weights, positions = self._order_weights(order), self.width if self._by_position else 1
        self._orders = np.flatnonzero(weights)

        def ends(base: int) -> list[int]:
            return list(accumulate(positions * base**k * bool(w) for k, w in enumerate(weights, 1)))

        base = len(self._checked_alphabet())
        size = ends(base)[-1]
        # So many features can only be hashed. Their numbers wrap, and an odd base loses no letter.
        self._base = base if size < 2**64 else int(GOLDEN)
        self._offsets = np.array([0, *(end % 2**64 for end in ends(self._base))], np.uint64)
        if self.normalize and self._by_position:  # then all strings have the same norm
            weights /= weights @ np.maximum(self.width - np.arange(order), 0)
        self._scales = np.sqrt(weights)
        return size

    def entries(self, lengths: Any) -> Any:
        return lengths * len(self._orders)

    def chunk(self, X: Matrix, examples: Array) -> Chunk:
        strings = Chunk.of_rows(X, examples)
        lengths = np.diff(strings.starts)
        out = Chunk.empty(np.maximum(lengths[:, None] - self._orders, 0).sum(axis=1))
        layout = self._scales, self._offsets, np.uint64(self._base), self._by_position
        _list_kmers(strings, *layout, np.empty((2, lengths.max()), np.uint64), out)
        if self.normalize and not self._by_position:
            _normalise(out, out.norm_table())
        return out


class Spectrum(_KMers):
    """Counts each k-mer of exactly `order` letters, anywhere in a string of any length.

    Parameters
    ----------
    order : int, default=3
    alphabet : str, default="ACGT"
        Any other letter is an error.
    normalize : bool, default=True
        Scale each string's features to unit length.
    """

    def _order_weights(self, order: int) -> Array:
        return np.eye(order)[-1]


class WeightedSpectrum(_KMers):
    """The spectra of all orders up to `order`, the shorter weighing more. See `Spectrum`."""


class WeightedDegree(_KMers):
    """Like `WeightedSpectrum`, but k-mers match only in place. Strings have one length."""

    _by_position = True


@no_alloc
def _list_kmers(
    strings: Chunk,
    scales: Array,
    offsets: Array,
    base: np.uint64,
    by_position: bool,
    scratch: Array,
    out: Chunk,
) -> None:
    letters, codes = scratch[0], scratch[1]
    for i in range(len(strings.starts) - 1):
        string = strings.values[strings.starts[i] : strings.starts[i + 1]]
        for p in range(len(string)):
            letters[p], codes[p] = np.int64(string[p]), p * by_position
        at = out.starts[i]
        power = np.uint64(1)
        for k in range(min(len(scales), len(string))):
            # The position is the highest digit, so it moves up as a letter goes in below it.
            carry, last = power * (base - np.uint64(1)) * np.uint64(by_position), letters[k:]
            count = len(string) - k
            for p in range(count):
                codes[p] += last[p] * power + np.uint64(p) * carry
            power *= base
            if scales[k]:
                values, columns = out.values[at:], out.columns[at:]
                scale, offset = scales[k], offsets[k]
                for p in range(count):
                    values[p], columns[p] = scale, offset + codes[p]
                at += count


@no_alloc
def _normalise(chunk: Chunk, table: Array) -> None:
    for i in range(len(chunk.starts) - 1):
        scale = squared_norm(chunk, i, table) ** -0.5
        for k in range(chunk.starts[i], chunk.starts[i + 1]):
            chunk.values[k] *= scale
