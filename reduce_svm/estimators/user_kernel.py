"""Callable and precomputed kernels, for data in memory.

The stages see each row as its position alone, and the kernel turns positions into values.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Number
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array

from reduce_svm.arrays import Array, Matrix, take_rows
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.in_memory import held
from reduce_svm.dataset.inputs import as_dataset, is_lazy
from reduce_svm.dataset.tables import as_pandas
from reduce_svm.kernels.user import PRECOMPUTED, UserKernel, look_up, positions
from reduce_svm.pipeline.settings import Settings
from reduce_svm.solver.model import PairwiseModel


def is_user_kernel(kernel: Any) -> bool:
    return callable(kernel) or (isinstance(kernel, str) and kernel == "precomputed")


def refuse_user_kernel(model: PairwiseModel, target: str) -> None:
    if not model.kernel.built_in:
        raise ValueError(f"{target} cannot hold a callable or precomputed kernel.")


@dataclass(frozen=True)
class UserKernelRows:
    """`function` is None if `X` is the kernel matrix. `source` tells the features."""

    X: Matrix
    function: Callable[[Matrix, Matrix], Any] | None
    source: Dataset

    @classmethod
    def of(cls, kernel: Any, X: Any) -> Self:
        if is_lazy(X):
            raise ValueError("A callable or precomputed kernel needs its data in memory.")
        X = as_pandas(X)
        if callable(kernel) and _holds_objects(X):
            objects = _as_objects(X)
            return cls(objects, partial(_on_lists, kernel), held(Block(objects)))
        sparse = "csr" if callable(kernel) else False
        rows = check_array(X, sparse, dtype=[np.float64, np.float32], order="C", input_name="X")
        if not callable(kernel) and rows.shape[0] != rows.shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix, not {rows.shape}.")
        rows = sp.csr_array(rows) if sp.issparse(rows) else rows
        return cls(rows, kernel if callable(kernel) else None, as_dataset(X))

    @property
    def positions(self) -> Array:
        return np.arange(self.X.shape[0], dtype=np.float64)[:, None]

    def settings(self, settings: Settings) -> Settings:
        if settings.checkpoint or settings.device == "cuda":
            raise ValueError("A callable or precomputed kernel takes no checkpoint, and no GPU.")
        function = (
            partial(_at, self.function, self.X) if self.function else partial(look_up, self.X)
        )
        kernel = UserKernel.probed(function, self.positions)
        return replace(settings, kernel=kernel, gamma=0.0, device="cpu")

    def published(self, model: PairwiseModel) -> PairwiseModel:
        """The model of positions as one of new rows."""
        if self.function is None:
            return replace(model, kernel=PRECOMPUTED)
        support = replace(model.support, X=take_rows(self.X, model.support.rows))
        return replace(model, kernel=UserKernel(function=self.function), support=support)


def _holds_objects(X: Any) -> bool:
    """Such as strings or graphs, which only the user's function understands."""
    listed = isinstance(X, list | tuple) or (getattr(X, "ndim", 0) == 1 and not sp.issparse(X))
    if not (listed and isinstance(next(iter(X), 0), list | tuple | np.ndarray | Number)):
        return listed
    try:
        return np.asarray(X).dtype.kind not in "biufc"
    except ValueError:  # items of unequal length
        return True


def with_objects(X: Any, y: Any, weight: Any) -> Dataset:
    if is_lazy(X):
        raise ValueError("This model's kernel takes a list of items, which must be in memory.")
    objects = _as_objects(as_pandas(X))
    return as_dataset(np.zeros(objects.shape), y, weight).map(partial(_fill_in, objects))


def _fill_in(objects: Array, block: Block) -> Block:
    return replace(block, X=objects[block.rows])


def _as_objects(X: Any) -> Array:
    if isinstance(X, str) or not len(X):
        raise ValueError("X must be a list of at least one item.")
    return np.fromiter(X, object, len(X))[:, None]


def _on_lists(function: Callable[[Any, Any], Any], A: Array, B: Array) -> Any:
    return function(A[:, 0].tolist(), B[:, 0].tolist())


def _at(function: Callable[[Matrix, Matrix], Any], X: Matrix, A: Array, B: Array) -> Any:
    return function(take_rows(X, positions(A)), take_rows(X, positions(B)))
