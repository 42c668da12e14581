"""The checks on what a model file holds.

The compiled loops check no bounds, so nothing reaches them whose shape and type were not checked.
"""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from reduce_svm.archive import require
from reduce_svm.arrays import Array, Matrix


class Stored(dict[str, Any]):
    """One fitted step's values, as they were read."""

    def array(self, name: str, shape: tuple[int, ...], kinds: str = "f") -> Array:
        """Dense and C-ordered. Floats are finite, and in float64."""
        require(not sp.issparse(self[name]), f"{name} is sparse")
        values = self._shaped(name, shape, kinds)
        return np.ascontiguousarray(values, np.float64 if kinds == "f" else None)

    def matrix(self, name: str, shape: tuple[int, int]) -> Matrix:
        X = self._shaped(name, shape, "f")
        require(X.dtype in (np.float32, np.float64), f"{name} has the wrong type")
        if not sp.issparse(X):
            return np.ascontiguousarray(X)
        X.sum_duplicates()
        return X

    def number(self, name: str, least: float = -math.inf) -> float:
        require(math.isfinite(self[name]) and self[name] >= least, f"{name} is out of range")
        return float(self[name])

    def _shaped(self, name: str, shape: tuple[int, ...], kinds: str) -> Any:
        array = self[name]
        fits = getattr(array, "shape", None) == shape and array.dtype.kind in kinds
        require(fits, f"{name} has the wrong shape or type")
        values = array.data if sp.issparse(array) else array
        require(kinds != "f" or np.isfinite(values).all(), f"{name} is not finite")
        return array
