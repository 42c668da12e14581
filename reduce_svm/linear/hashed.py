"""Signed feature hashing (Weinberger et al., 2009)."""

from typing import Any

import numpy as np

from reduce_svm.arrays import Array, Matrix
from reduce_svm.checks import check_whole
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.hashing import mix
from reduce_svm.linear.chunk import Chunk
from reduce_svm.linear.features import FeatureMap, inner_features
from reduce_svm.runtime.jit import no_alloc

_MOST_BITS = 32


class Hashed(FeatureMap):
    """Sends each feature of another map to one of 2^bits weights, with a sign.

    Parameters
    ----------
    features : feature map, default=None
        None hashes the columns themselves.
    bits : int, default=20
    seed : int, default=0
        Chooses the hash, which is the same on every machine.
    """

    def __init__(self, features: FeatureMap | None = None, bits: int = 20, seed: int = 0) -> None:
        self.features = features
        self.bits = bits
        self.seed = seed

    @property
    def reads_strings(self) -> bool:
        return inner_features(self.features).reads_strings

    def dataset(self, X: Any, y: Any, weight: Any) -> Dataset:
        return inner_features(self.features).dataset(X, y, weight)

    def prepared(self, data: Dataset, width: int | None) -> Dataset:
        return inner_features(self.features).prepared(data, width)

    def _bind(self) -> int:
        self._seed = np.uint64(check_whole("seed", self.seed, 0) % 2**64)
        self._inner = inner_features(self.features).bound(self.width)
        return 1 << check_whole("bits", self.bits, most=_MOST_BITS)

    def entries(self, lengths: Any) -> Any:
        return self._inner.entries(lengths)

    def chunk(self, X: Matrix, examples: Array) -> Chunk:
        chunk = self._inner.chunk(X, examples)
        chunk = chunk._replace(columns=chunk.listed_columns())
        _hash(chunk.values.view(np.uint64), chunk.columns, self._seed, np.uint64(self.size - 1))
        return chunk


@no_alloc
def _hash(value_bits: Array, columns: Array, seed: np.uint64, mask: np.uint64) -> None:
    salt = mix(~seed)
    for k in range(len(columns)):
        code = mix(columns[k] + salt)
        columns[k] = code & mask
        value_bits[k] ^= code & np.uint64(1 << 63)
